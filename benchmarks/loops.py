"""Beats and distension in simulated handheld loops, with and without a pulse."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import held_out_rng, print_table
from carotid_marl.data.simulator.cine_loop import Loop
from carotid_marl.data.simulator.ranges import CLEAR
from carotid_marl.data.simulator.scene import Scene, Window

SECONDS = 4.5
SCENES = CLEAR.model_copy(update={"max_tilt_degrees": 10, "mm_per_px": (0.06, 0.09)})
# It uses only the documented call, so that any release can be timed beside this one.
WORKER = """
import json, sys, time, numpy
from carotid_marl import measure
for line in sys.stdin:
    options = json.loads(line)
    frames, start = numpy.load(options.pop("frames")), time.process_time()
    result = measure(frames, **options)
    values = {name: getattr(result, name) for name in ("end_diastolic_frames", "distension_mm", "heart_rate_bpm")}
    print(json.dumps(values | {"seconds": time.process_time() - start}), flush=True)
"""


@contextmanager
def measuring(checkout: Path) -> Iterator[Callable[..., dict[str, Any]]]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", WORKER], cwd=checkout, env=os.environ | {"PYTHONPATH": "."}, **pipes
    ) as worker:

        def measured(**options: object) -> dict[str, Any]:
            print(json.dumps(options), file=worker.stdin, flush=True)
            return json.loads(worker.stdout.readline())

        yield measured


def handheld_loop(index: int, pulsing: bool) -> Loop:
    rng = held_out_rng(2000 + 2 * index + pulsing)
    scene = Scene.draw(rng, SCENES)
    reach = scene.vessel.lumen / 2 + 7
    scene = replace(scene, window=Window(-8, scene.vessel.depth - reach, 16, 2 * reach))
    loop = Loop.handheld(rng, scene, SECONDS)
    return loop if pulsing else replace(loop, distension_mm=0, wall_thinning=0)


def scored(loop: Loop, result: dict[str, Any]) -> dict[str, float]:
    """A beat is there to find if the next upstroke is in the loop too. Its foot must be within 0.15 s, or a picture."""
    beat_s = 60 / loop.heart_rate_bpm
    feet = loop.feet_s[(loop.feet_s > 0) & (loop.feet_s + 0.16 * beat_s < (loop.frames - loop.repeats) / loop.fps)]
    found = np.array(result["end_diastolic_frames"]) / loop.fps
    near = np.abs(found - feet[:-1, None]) <= max(0.15, 1.01 * loop.repeats / loop.fps)
    return {
        "beats": len(feet) - 1,
        "found": near.any(1).sum(),
        "distension": abs((result["distension_mm"] or np.nan) / loop.distension_mm - 1),
        "rate": abs((result["heart_rate_bpm"] or np.nan) * np.diff(feet).mean() / 60 - 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100, help="loops of each kind")
    parser.add_argument("--against", type=Path, help="a checkout of another release, to run on the same loops")
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    checkouts = {"This release": Path(__file__).parent.parent} | (
        {"The other": arguments.against} if arguments.against else {}
    )
    scores: dict[str, list[dict[str, float]]] = {name: [] for name in checkouts}
    invented, seconds = dict.fromkeys(checkouts, 0), dict.fromkeys(checkouts, 0.0)
    with ExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "frames.npy")
        workers = {name: stack.enter_context(measuring(checkout)) for name, checkout in checkouts.items()}
        for index, pulsing in product(range(arguments.count), (True, False)):
            loop = handheld_loop(index, pulsing)
            np.save(path, [still.image for still in loop.stills(held_out_rng(index))])
            for name, measured in workers.items():
                model = str(arguments.model.resolve()) if arguments.model and name == "This release" else None
                result = measured(frames=str(path), mm_per_px=loop.scene.scanner.mm_per_px, fps=loop.fps, model=model)
                seconds[name] += result["seconds"]
                if pulsing:
                    scores[name].append(scored(loop, result))
                else:
                    invented[name] += bool(result["distension_mm"] or result["heart_rate_bpm"])

    def row(name: str) -> list[str]:
        beats, found, distension, rate = (np.array([each[key] for each in scores[name]]) for key in scores[name][0])
        return [
            name,
            f"{found.sum()} of {beats.sum()} ({found.sum() / beats.sum():.1%})",
            f"{np.isfinite(distension).sum()} of {arguments.count}",
            f"{np.nanmean(distension):.1%}",
            f"{np.nanmean(rate):.1%}",
            f"{invented[name]} of {arguments.count}",
            f"{seconds[name]:.0f}",
        ]

    header = [
        "Beats found",
        "Loops with a pulse found",
        "Distension error",
        "Heart rate error",
        "Pulses invented",
        "CPU s",
    ]
    print_table(["Method", *header], map(row, checkouts))


if __name__ == "__main__":
    main()
