"""Every interface, on small and large inputs, and `measure` beside the paper's design and the U-Net."""

import argparse
import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, redirect_stdout
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from benchmarks import supervised
from benchmarks.common import ROOT, held_out_crops, held_out_rng, print_table, seconds
from benchmarks.processes import run
from benchmarks.scans import MM_PER_PX, beat, folder_of_stills, jpeg_loop, video
from benchmarks.segmenters import UNet
from carotid_marl import measure, parallel_env
from carotid_marl.cli.main import main as command
from carotid_marl.data.examples import CropSettings, simulated_example
from carotid_marl.data.simulator.ranges import SimSettings
from carotid_marl.data.simulator.scene import Scene
from carotid_marl.env.definition import EnvDefinition
from carotid_marl.policies.agents import build_network, place
from carotid_marl.policies.memory import keep_freed_memory
from carotid_marl.policies.model import for_inference
from carotid_marl.policies.precision import has_bfloat16
from carotid_marl.policies.q_network import PolicySettings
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
    """One ready-made crop through all 120 steps, prepared for inference as the default model is, in float32."""
    rules = EnvDefinition.load(ROOT / "envs" / "paper.yaml").rules
    rules = rules.model_copy(update={"test_oscillations": None, "edge_ends_episode": False})
    network = for_inference(build_network(PolicySettings.load(ROOT / "policies" / "paper.yaml"), rules), device)
    crop = held_out_crops(1, hard=False).image
    place(network, rules.model_copy(update={"test_max_steps": 2}), crop)
    return seconds(lambda: place(network, rules, crop))


def unet_rate(path: Path) -> float:
    """Decoding, a given crop, the network and its post-processing, with the default model's threads and precision."""
    network = for_inference(UNet(), "cpu")
    network = network.bfloat16() if has_bfloat16(torch.device("cpu")) else network
    frames = list(islice(open_scan(path, ScanOptions()).frames(), 512))

    def work(batch: list[Frame]) -> None:
        supervised.predict(network, np.stack([grey(frame.decode()[170:426, 272:528]) for frame in batch]))

    with frame_threads(usable_cores()) as pool:
        return len(frames) / seconds(
            lambda: list(pool.map(work, [frames[i : i + 64] for i in range(0, len(frames), 64)])), 3
        )


def side_by_side(scratch: Path, device: str) -> Iterator[list[str]]:
    keep_freed_memory()  # As `measure` does.
    paper = 1 / paper_seconds(device)
    rates = {"The paper's design, on a given crop": paper, "U-Net, on a given crop": unet_rate(jpeg_loop(2000))}
    warm_measure(scratch, [jpeg_loop(175)], device)
    for frames, loops in ((2000, 1), (500, 8), (175, 16)):
        paths = [jpeg_loop(frames, seed) for seed in range(loops)]
        taken = np.median([warm_measure(scratch, paths, device) for _ in range(3)])
        rates[f"`measure`, {loops} × {frames:,} frames"] = frames * loops / taken
    return ([name, f"{rate:.3g}", f"{rate / paper:,.0f}"] for name, rate in rates.items())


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
    parser.add_argument("--device", default="cpu", help="for the first table")
    parser.add_argument("--only-first", action="store_true", help="only the side-by-side table")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print_table(["Method", "Frames/s", "Times the paper's"], side_by_side(Path(folder), arguments.device))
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
