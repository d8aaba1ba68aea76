"""Every interface, on small and large inputs, and `measure` beside the paper's design and the U-Net."""

import argparse
import io
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, redirect_stdout
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from benchmarks import supervised
from benchmarks.common import ROOT, held_out_rng, print_table, seconds
from benchmarks.processes import run
from benchmarks.scans import MM_PER_PX, beat, folder_of_stills, jpeg_loop, video
from benchmarks.segmenters import UNet
from carotid_marl import measure, parallel_env
from carotid_marl.cli.main import main as command
from carotid_marl.data.crop import CENTRE_SET, COLUMN_SETS
from carotid_marl.data.examples import CropSettings, simulated_example, stack
from carotid_marl.data.simulator.ranges import SimSettings
from carotid_marl.data.simulator.scene import Scene
from carotid_marl.env.definition import EnvDefinition
from carotid_marl.policies.agents import build_network, place
from carotid_marl.policies.memory import keep_freed_memory
from carotid_marl.policies.model import for_inference
from carotid_marl.policies.precision import half_precision, has_bfloat16
from carotid_marl.policies.q_network import PolicySettings
from carotid_marl.scans.discover import discover
from carotid_marl.scans.options import ScanOptions
from carotid_marl.scans.reader import open_scan
from carotid_marl.scans.scan import Frame, grey
from carotid_marl.study.edits import VerdictChange
from carotid_marl.study.folder import Results
from carotid_marl.study.publish import publish
from carotid_marl.study.review.desk import Desk
from carotid_marl.tracing.threads import frame_threads, usable_cores


def warm_measure(scratch: Path, paths: list[Path], device: str) -> float:
    """Seconds from decoding to the written tables and report, with everything imported."""
    shutil.rmtree(scratch / "warm", ignore_errors=True)
    with redirect_stdout(io.StringIO()):
        return seconds(
            lambda: command(["measure", *map(str, paths), "--out", str(scratch / "warm"), "--device", device])
        )


def paper_seconds(device: str) -> float:
    """For a given crop, at its best: batched, in the fastest precision, and stopping where a perfect agent would."""
    definition = EnvDefinition.load(ROOT / "envs" / "paper.yaml")
    rules, data, rng = definition.rules, definition.data, held_out_rng(51)
    crops = stack([simulated_example(rng, data.simulator, data.crops) for _ in range(64)])
    moves = np.abs(crops.rows[..., CENTRE_SET::COLUMN_SETS] - np.array(rules.start_rows)[:, None]).round().sum(-1)
    steps = np.nanmean(np.minimum(moves.max(-1), rules.test_max_steps))
    network = for_inference(build_network(PolicySettings.load(ROOT / "policies" / "paper.yaml"), rules), device)
    one_step = rules.model_copy(update={"test_max_steps": 1})  # With the final Q-lists, two passes.
    with half_precision(torch.device(device)):
        return steps * seconds(lambda: place(network, one_step, crops.image[:4]), 3) / (2 * 4)


def against_decoding(scratch: Path, folders: list[Path], device: str) -> Iterator[list[str]]:
    """Each folder's scans, measured and only decoded, on all cores."""
    for folder in folders:
        paths, _ = discover([folder], False)
        with ProcessPoolExecutor(usable_cores()) as pool:
            frames = sum(pool.map(decoded_frames, paths))
            decoding = seconds(lambda paths=paths: list(pool.map(decoded_frames, paths)), 3)
        taken = np.median([warm_measure(scratch, paths, device) for _ in range(3)])
        rates = (f"{frames / each:.3g}" for each in (taken, decoding))
        yield [f"{folder.name}: {len(paths)} files, {frames} frames", *rates, f"{taken / decoding:.1f}"]


def decoded_frames(path: Path) -> int:
    return sum(frame.decode().size > 0 for frame in open_scan(path, ScanOptions()).frames())


def unet_rate(path: Path) -> float:
    """Decoding, a given crop, the network and its post-processing, with the default model's threads and precision."""
    network = for_inference(UNet(), "cpu")
    network = network.bfloat16() if has_bfloat16(torch.device("cpu")) else network
    frames = list(islice(open_scan(path, ScanOptions()).frames(), 512))

    def work(batch: list[Frame]) -> None:
        supervised.predict(network, np.stack([grey(frame.decode()[170:426, 272:528]) for frame in batch]))

    with frame_threads(usable_cores()) as mapper:
        return len(frames) / seconds(
            lambda: list(mapper(work, [frames[i : i + 64] for i in range(0, len(frames), 64)])), 3
        )


def side_by_side(scratch: Path, device: str) -> Iterator[list[str]]:
    keep_freed_memory()  # As `measure` does.
    unet = unet_rate(jpeg_loop(2000))
    rates = {"U-Net, on a given crop": unet, "The paper's design, on a given crop": 1 / paper_seconds(device)}
    warm_measure(scratch, [jpeg_loop(175)], device)
    for frames, loops in ((2000, 1), (500, 8), (175, 16)):
        paths = [jpeg_loop(frames, seed) for seed in range(loops)]
        taken = np.median([warm_measure(scratch, paths, device) for _ in range(3)])
        rates[f"`measure`, {loops} × {frames:,} frames"] = frames * loops / taken
    return ([name, f"{rate:.3g}", f"{rate / unet:.2g}"] for name, rate in rates.items())


def commands(scratch: Path) -> Iterator[list[str]]:
    inputs = {
        "One still": jpeg_loop(1),
        "Loop, 500 frames": jpeg_loop(500),
        "Loop, 5,000 frames": jpeg_loop(5000),
        "MP4, 200 frames": video(200),
        "MP4, 2,000 frames": video(2000),
        "Folder, 200 stills": folder_of_stills(200),
        "Folder, 2,000 stills": folder_of_stills(2000),
    }
    for name, path in inputs.items():
        out = scratch / path.stem
        usage = run("carotid-marl", "measure", path, "--out", out, watch_memory=path != jpeg_loop(1))
        others = [run("carotid-marl", "rectify", out).seconds, seconds(lambda out=out: publish(Results(out)))]
        yield [
            name,
            f"{usage.seconds:.1f}",
            f"{usage.total_gb:.2f}" if usage.total_gb else "",
            *(f"{value:.2f}" for value in (*others, *review_seconds(out))),
        ]


def review_seconds(out: Path) -> list[float]:
    opening = seconds(lambda: Desk(Results(out), None, "").close())
    with closing(Desk(Results(out), None, "")) as desk:
        key = desk.scans()[0]["key"]
        last, revision = desk.frame_count(key) - 1, desk.state(key)["revision"]
        return [
            opening,
            seconds(lambda: desk.png(key, last)),
            seconds(lambda: desk.change(key, revision, VerdictChange(verdict="accepted"))),
        ]


def calls() -> Iterator[list[str]]:
    rng, image, frames = held_out_rng(50), beat(0)[0], np.stack(beat(0) * 10)
    timed = {
        "`measure(array)`, one still": lambda: measure(image, mm_per_px=MM_PER_PX),
        "`measure(array)`, 270 frames": lambda: measure(frames, mm_per_px=MM_PER_PX),
        "Simulated crop": lambda: simulated_example(rng, SimSettings(), CropSettings()),
        "Simulated scene": lambda: Scene.draw(rng, SimSettings()).still(rng),
    }
    yield from ([name, f"{1000 * seconds(work, 3 if '270' in name else 31):.3g}"] for name, work in timed.items())
    for name in ("default", "paper"):
        env = parallel_env(ROOT / "envs" / f"{name}.yaml")
        env.reset(seed=0)
        yield [f"Env step, {name}", f"{1000 * seconds(lambda env=env: env.step(dict.fromkeys(env.agents, 1)), 41):.3g}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="for the side-by-side tables")
    parser.add_argument("--scans", type=Path, nargs="+", help="folders of real scans, to time against their decoding")
    parser.add_argument("--only-first", action="store_true", help="only the side-by-side tables")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.scans:
            header = ["Folder", "`measure`, frames/s", "Decoding alone, frames/s", "Times the cost of decoding"]
            print_table(header, against_decoding(Path(folder), arguments.scans, arguments.device))
        print_table(["Method", "Frames/s", "Times the U-Net's"], side_by_side(Path(folder), arguments.device))
        if not arguments.only_first:
            header = [
                "Input",
                "`measure`, s",
                "Memory, GB",
                "`rectify`, s",
                "Tables and report, s",
                "Review: start, s",
                "Last frame, s",
                "Edit, s",
            ]
            print_table(header, commands(Path(folder)))
            print_table(["Call", "ms"], calls())


if __name__ == "__main__":
    main()
