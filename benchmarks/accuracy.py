"""A model on held-out simulated scans: error, uncertainty, intervals, plaque, and what should not matter."""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from scipy.stats import spearmanr

from benchmarks.common import TROUBLES, UNTROUBLED, held_out_crops, held_out_rng, print_table
from carotid_marl import measure
from carotid_marl.analysis.geometry import PAIRS, gap
from carotid_marl.api import Result
from carotid_marl.data.simulator.ranges import CLEAR, SimSettings
from carotid_marl.data.simulator.scene import Scene, Still
from carotid_marl.data.simulator.screen import compress, on_screen
from carotid_marl.evaluation.scoring import known_mean, place_all, row_errors, scores
from carotid_marl.policies.model import Model

Measure = Callable[..., Result]


def placing(model: Model, count: int) -> Iterator[list[str]]:
    for hard in (False, True):
        crops, rules = held_out_crops(count, hard, stream=1), model.description.rules
        placed = place_all(model.agents, rules, crops.image)
        before, after = (
            scores(rows, crops)["wall_mae_px"] for rows in (np.array(rules.start_rows)[:, None], placed.rows)
        )
        error = known_mean(np.abs(row_errors(placed.rows, crops._replace(flags=np.ones_like(crops.flags)))), (1, 2))
        ranks = (spearmanr(doubt, error).statistic for doubt in (placed.spread.mean((1, 2)), placed.cosine))
        yield ["Hard" if hard else "Clear", *(f"{value:.2f}" for value in (before, after, *ranks))]


def true_walls(result: Result, still: Still) -> np.ndarray:
    scanned = np.flatnonzero(np.isfinite(still.walls[0]))
    return np.stack([np.interp(result.x, scanned, wall[scanned]) for wall in still.walls])


def error_px(result: Result, still: Still, name: str) -> float:
    truth = true_walls(result, still)[list(PAIRS[name])]
    return getattr(result, f"{name}_px") - gap(result.x, *truth)[result.used].mean()


def bare_reach_px(result: Result, model: Model, name: str) -> float:
    """Half the interval, without the allowance for real images."""
    reach = getattr(result, f"{name}_high_px") - getattr(result, f"{name}_px")
    allowance = getattr(model.description.intervals, f"{name}_allowance") * result.cald_px
    return np.sqrt(max(reach**2 - allowance**2, 0))


def _errors(signed: np.ndarray) -> str:
    return f"{np.abs(signed).mean():.0f} ({np.median(np.abs(signed)):.0f}; {signed.mean():+.0f})"


def _tally(statuses: Counter) -> str:
    return " / ".join(str(statuses[status]) for status in ("ok", "partial", "refused"))


def whole_screens(measured: Measure, model: Model, count: int) -> Iterator[list[str]]:
    for hard in (False, True):
        rng, statuses, errors = held_out_rng(20 + hard), Counter(), []
        covered, ranked = [], []
        for index in range(count):
            scene = Scene.draw(rng, SimSettings.load(UNTROUBLED | {TROUBLES[index % 4]: int(hard)}))
            still = on_screen(scene.still(rng), rng)
            result = measured(still.image, mm_per_px=still.mm_per_px)
            statuses[result.status] += 1
            if result.status == "ok":
                signed = np.array([error_px(result, still, name) for name in PAIRS])
                errors.append(1000 * signed * still.mm_per_px)
                covered.append(np.abs(signed) <= [bare_reach_px(result, model, name) for name in PAIRS])
                ranked.append(
                    (result.uncertainty, np.abs(result.walls[0] - true_walls(result, still))[:, result.used].mean())
                )
        yield [
            "Hard" if hard else "Clear",
            _tally(statuses),
            *map(_errors, np.transpose(errors)),
            *(f"{share:.1%}" for share in np.mean(covered, 0)),
            f"{spearmanr(ranked).statistic:.2f}",
        ]


def partial_scans(measured: Measure, model: Model, count: int) -> Iterator[list[str]]:
    """Any scene that gives a CALD and no CIMT."""
    rng, errors, reaches = held_out_rng(22), [], []
    while len(errors) < count:
        still = on_screen(Scene.draw(rng, SimSettings()).still(rng), rng)
        if (result := measured(still.image, mm_per_px=still.mm_per_px)).status == "partial" and result.cald_px:
            errors.append(1000 * error_px(result, still, "cald") * still.mm_per_px)
            reaches.append(1000 * bare_reach_px(result, model, "cald") * still.mm_per_px)
    yield [
        str(count),
        _errors(np.array(errors)),
        f"{np.mean(np.abs(errors) > 1000):.1%}",
        f"{np.median(reaches):.0f}",
        f"{np.mean(np.abs(errors) <= reaches):.1%}",
    ]


def bias_by_thickness(measured: Measure, count: int) -> Iterator[list[str]]:
    for index, (low, high) in enumerate(pairwise((0.4, 0.6, 0.9, 1.2, 1.5))):
        rng, errors = held_out_rng(24 + index), []
        for _ in range(count):
            still = Scene.draw(rng, SimSettings.load(UNTROUBLED | {"cimt_mm": (low, high)})).still(rng)
            if (result := measured(still.image, mm_per_px=still.mm_per_px)).status == "ok":
                errors.append(1000 * error_px(result, still, "cimt") * still.mm_per_px)
        reach = 1.96 * np.std(errors) / np.sqrt(len(errors))
        yield [f"{low} to {high}", f"{len(errors)} of {count}", f"{np.mean(errors):+.0f} ± {reach:.0f}"]


def plaque(measured: Measure, count: int) -> Iterator[list[str]]:
    """On the default simulator, with all its scanners and troubles. Under 0.6 mm a plaque has no one answer."""
    for stream, (title, wall) in enumerate((("Far wall", "plaque"), ("Near wall", "near_plaque"), ("None", ""))):
        rng, flags, errors = held_out_rng(130 + stream), Counter(), []
        while flags.total() < count * (1 if wall else 2):
            scene = Scene.draw(rng, SimSettings.load({name: int(name == wall) for name in ("plaque", "near_plaque")}))
            if wall and getattr(scene.vessel, f"{wall}_height") < 0.6:
                continue
            still = scene.still(rng)
            sides, x = (still.walls[1:], (still.near_adventitia, still.walls[0])), np.arange(still.walls.shape[1])
            thickest, near = (gap(x, *side).max() * still.mm_per_px for side in sides)
            if (
                not wall and max(thickest, near) > 1.35
            ):  # The definition calls a wall of 1.5 mm plaque, and its bulb's too.
                continue
            result = measured(still.image, mm_per_px=still.mm_per_px)
            flags[result.plaque] += 1
            errors.append(abs((result.max_thickness_mm or np.nan) - thickest))
        yield [title, *(str(flags[answer]) for answer in (True, None, False)), f"{np.nanmedian(errors):.2f}"]


def without_artery(measured: Measure, count: int) -> Iterator[list[str]]:
    for title, vein in (("Tissue, and vessels cut across", 0), ("A vein along the image", 1)):
        rng = held_out_rng(34 + vein)
        stills = (Scene.draw(rng, SimSettings(lone_vein=vein)).still(rng, artery=False) for _ in range(count))
        statuses = Counter(measured(still.image, mm_per_px=still.mm_per_px).status for still in stills)
        yield [title, _tally(statuses)]


def _variants(
    scene: Scene, seed: int, columns: np.ndarray
) -> Iterator[tuple[str, list[tuple[np.ndarray, np.ndarray, float]]]]:
    """Each change as two pictures, with their stretch and zoom."""

    def scanned(gain_db: float = 0, dynamic_range_db: float | None = None) -> tuple[np.ndarray, np.ndarray, float]:
        scanner = scene.scanner
        scanner = replace(
            scanner, gain_db=scanner.gain_db + gain_db, dynamic_range_db=dynamic_range_db or scanner.dynamic_range_db
        )
        return replace(scene, scanner=scanner).still(held_out_rng(1000 + seed)).image, columns, 1

    plain = scanned()
    image = plain[0]
    yield "Mirrored", [plain, (image[:, ::-1], image.shape[1] - 1 - columns[::-1], 1)]
    yield "Margin added", [plain, (np.pad(image, 120), columns + 120, 1)]
    for zoom in (0.7, 1.5):
        yield (
            f"Rescaled by {zoom}",
            [plain, (cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC), columns * zoom, zoom)],
        )
    yield "JPEG 75", [plain, (compress(image, 75), columns, 1)]
    yield "Gain, over 20 dB", [scanned(-10), scanned(10)]
    yield "Dynamic range, 50 to 70 dB", [scanned(0, 50), scanned(0, 70)]


def invariance(measured: Measure, count: int) -> Iterator[list[str]]:
    rng, changes = held_out_rng(40), {}
    for seed in range(count):
        scene = Scene.draw(rng, CLEAR)
        pixel = scene.scanner.mm_per_px
        for name, pair in _variants(scene, seed, (scene.window.width / 2 + np.array([-6, 6])) / pixel):
            first, second = (
                measured(image, mm_per_px=pixel / zoom, columns=columns.round().tolist())
                for image, columns, zoom in pair
            )
            both = first.status == second.status == "ok"
            changes.setdefault(name, []).extend(
                [[second.cald_mm - first.cald_mm, second.cimt_mm - first.cimt_mm]] if both else []
            )
    for name, values in changes.items():
        sizes = 1000 * np.abs(values)
        yield [name, f"{len(sizes)} of {count}", *(f"{size.mean():.0f} ({size.max():.0f})" for size in sizes.T)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--count", type=int, default=400)
    arguments = parser.parse_args()
    model, count = Model.load(arguments.model), arguments.count

    def measured(image: np.ndarray, **options: object) -> Result:
        return measure(image, model=arguments.model, **options)

    print_table(
        ["Crops", "Wall error before, px", "After, px", "Spearman, `uncertainty`", "Spearman, cosine distance"],
        placing(model, count),
    )
    errors = [f"{name} error, µm (median; bias)" for name in ("CALD", "CIMT")]
    print_table(
        ["Screens", "ok / partial / refused", *errors, "CALD covered", "CIMT covered", "Spearman"],
        whole_screens(measured, model, count),
    )
    print_table(
        ["`partial` scans", errors[0], "Off by over 1 mm", "Median half-interval, µm", "CALD covered"],
        partial_scans(measured, model, count // 4),
    )
    print_table(["No artery", "ok / partial / refused"], without_artery(measured, count // 2))
    print_table(["True CIMT, mm", "Scans", "CIMT bias, µm"], bias_by_thickness(measured, count // 8))
    print_table(
        ["Plaque", "Flagged", "Undecided", "Ruled out", "Median error of `max_thickness_mm`"],
        plaque(measured, count // 4),
    )
    print_table(
        ["Change", "Both ok", "CALD moves, µm: mean (largest)", "CIMT moves, µm"], invariance(measured, count // 10)
    )


if __name__ == "__main__":
    main()
