"""The paper's Table 1, its regressions and Fig. 9, on held-out simulated crops and on any labelled data."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import CROPS, UNTROUBLED, figure, held_out_crops, held_out_rng, print_table, ratio
from benchmarks.contenders import Predictor, agents_predictor, contender, trained_agents, wall_map_predictor
from carotid_marl.analysis.doubt import doubtful_frames
from carotid_marl.analysis.geometry import PAIRS
from carotid_marl.analysis.rectify import neighbour_rectify, paper_rectify
from carotid_marl.data.bands import band_example, cut_band
from carotid_marl.data.check import checked_frames
from carotid_marl.data.examples import Example, Placing, cut_example, stack
from carotid_marl.data.labels import read_labels
from carotid_marl.data.simulator.cine_loop import Loop
from carotid_marl.data.simulator.ranges import SimSettings
from carotid_marl.data.simulator.scene import Scene
from carotid_marl.evaluation.scoring import gap_errors, place_all
from carotid_marl.policies.model import Model

METHODS = {
    "agents": "The three agents",
    "hough": "Edges and Hough lines (Golemati)",
    "snakes": "Snakes (Loizou)",
    "menchon-lara": "Pixel classifier (Menchón-Lara)",
    "shin": "Edge network and snakes (Shin)",
    "vila": "U-shaped SE-ResNeXt (Vila)",
    "unet": "U-Net",
    "deeplab": "DeepLabv3+",
    "pspnet": "PSPNet",
    "points": "Regression of 15 points",
    "values": "Regression of 2 values",
    "heat-map": "Supervised heat map",
}
ONE_SEED = ("hough", "snakes", "points", "values")  # Far behind the rest.
ALPHAS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8)


def labelled_crops(path: Path) -> Example:
    rng = held_out_rng(100)
    return stack([band_example(cut_band(*frame), rng, CROPS, False) for frame in checked_frames(read_labels(path))])


def scored(predictors: list[Predictor], sets: dict[str, Example]) -> list[np.ndarray]:
    """(seeds, frames) errors of CALD and of CIMT, for each set in turn."""
    columns = []
    for crops in sets.values():
        errors = [gap_errors(predict(crops.image), crops) for predict in predictors]
        columns += [np.stack([seed[name] for seed in errors]) for name in PAIRS]
    return columns


def loop_crops(index: int) -> Example:
    """A loop of 60 frames, 9 of them blurred, in one fixed crop."""
    rng = held_out_rng(200 + index)
    scene = Scene.draw(rng, SimSettings.load(UNTROUBLED))
    scene = replace(scene, window=scene.window._replace(left=-12, width=24))
    blurred = frozenset(rng.choice(60, 9, replace=False).tolist())
    stills = list(Loop(scene, 60, 30, rng.uniform(55, 90), 0.08 * scene.vessel.lumen, blurred=blurred).stills(rng))
    walls, columns = stills[0].walls, np.arange(stills[0].image.shape[1])
    crop = Placing(100, 0.9, np.zeros(256), True).crop(
        columns.mean(), walls[:2].mean(0), np.median(walls[1] - walls[0]) / 100
    )
    return stack(
        [cut_example(s.image, [np.stack([columns, wall], 1) for wall in s.walls], crop, s.mm_per_px) for s in stills]
    )


def rectification_errors(model: Model, loops: list[Example]) -> dict[str, np.ndarray]:
    """(2, loops) mean absolute CALD and CIMT errors for each way of rectifying."""
    errors: dict[str, list[np.ndarray]] = {}
    for loop in loops:
        placed = place_all(model.agents, model.description.rules, loop.image)
        raw, truth = (np.nanmean(np.diff(rows, axis=1), -1).T for rows in (placed.rows, loop.rows))
        everyone = np.ones(len(loop.image), bool)
        doubtful = doubtful_frames(np.full(len(everyone), "ok"), placed.spread.mean((1, 2)), ~everyone)
        repaired = neighbour_rectify(raw, np.arange(len(everyone)) / 30, doubtful, everyone)[0]
        ways = {"None": raw, "Default": np.where(np.isnan(repaired), raw, repaired)}
        ways |= {f"Paper, α = {alpha}": paper_rectify(raw, placed.cosine, alpha)[0] for alpha in ALPHAS}
        for name, values in ways.items():
            errors.setdefault(name, []).append(np.abs(values - truth).mean(1))
    return {name: np.transpose(values) for name, values in errors.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labels", type=Path, help="also score on this label table or folder")
    parser.add_argument(
        "--updates", type=int, default=500, help="each learned method's budget, in updates of 16 frames"
    )
    parser.add_argument("--seeds", type=int, default=3, help="for all but the classical methods and regressions")
    parser.add_argument("--frames", type=int, default=400, help="clear test crops, and as many hard ones")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    sets = {"clear": held_out_crops(arguments.frames, hard=False), "hard": held_out_crops(arguments.frames, hard=True)}
    sets |= {"labelled": labelled_crops(arguments.labels)} if arguments.labels else {}

    shipped, found = Model.load(), {}
    for name in arguments.methods:
        seeds = range(1 if name in ONE_SEED else arguments.seeds)
        found[METHODS[name]] = scored([contender(name, seed, arguments.updates) for seed in seeds], sets)
    ours, own_map = (scored([predictor(shipped)], sets) for predictor in (agents_predictor, wall_map_predictor))
    header = [f"{name.upper()}, {part}" for part in sets for name in PAIRS]
    rows = found | {"Shipped agents": ours, "The shipped encoder's own heat map": own_map}
    print_table(["Error, px", *header], ([title, *map(figure, errors)] for title, errors in rows.items()))
    agents = found.pop(METHODS["agents"], None)
    pairs = {title: (agents, errors) for title, errors in found.items() if agents}
    pairs["Their own heat map (shipped agents)"] = ours, own_map
    print_table(
        ["The agents' error over that of", *header], ([title, *map(ratio, *pair)] for title, pair in pairs.items())
    )

    loops = [loop_crops(index) for index in range(max(arguments.frames // 20, 2))]
    groups = {"shipped": [shipped]}
    if "agents" in arguments.methods:
        groups["short training"] = [
            Model.load(trained_agents(seed, arguments.updates)) for seed in range(arguments.seeds)
        ]
    errors = [[rectification_errors(model, loops) for model in models] for models in groups.values()]
    print_table(
        ["Rectification; error per frame, px", *(f"{name.upper()}, {group}" for group in groups for name in PAIRS)],
        (
            [way, *(figure(np.stack([seed[way][i] for seed in group])) for group in errors for i in (0, 1))]
            for way in errors[0][0]
        ),
    )


if __name__ == "__main__":
    main()
