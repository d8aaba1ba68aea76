"""Choosing the stretch to measure, from a trace of the whole artery."""

from typing import NamedTuple

import numpy as np

from carotid_marl.analysis.causes import CAUSES
from carotid_marl.analysis.geometry import LI, MA, NW, gap, runs
from carotid_marl.analysis.plaque import Plaque, find_plaque
from carotid_marl.errors import RefusedError
from carotid_marl.tracing.trace import CROP_LENGTH, Centreline, TracedWalls

WANTED_MM = 10.5
TYPICAL_LUMEN_MM = 5.5  # Sizes the stretch on uncalibrated scans, and nothing else.
MIN_CIMT_MM, MIN_CALD_MM = 7.0, 4.0
MIN_RUN, MIN_PLAQUE_RUN = 4, 7  # Contour points in a row. A wall that shows for fewer may be speckle.
MIN_CLEAR_SHARE = 0.5  # Of a stretch. Scraps of intima far apart do not add up to a CIMT.
LABEL_MARGIN = 0.12  # Text is often written over the artery's ends, and can be avoided there.
SEEN_CHANCE = np.array([0.25, 0.5, 0.5])  # Near walls are often faint, and their spread says when they are a guess.
LUMEN_SPREAD_LIMIT = 0.06  # Of the lumen. Beyond it there is no CALD.
SLOPE_COST = 0.06  # The beam smears a sloping wall, so a level stretch is worth a little more spread.
TOLERANCE = 1.4  # Single points and single frames may exceed the limits for a stretch by this factor.

AskedColumns = tuple[float, float] | None  # The first and last, if the user gave them.


class Stretch(NamedTuple):
    first: float
    last: float
    usable: np.ndarray  # Over the whole centreline.
    plaque: Plaque
    thickest_x: float
    no_cimt: str  # The cause, if the far wall is not fit for a CIMT.


def far_wall_is_sure(spread: np.ndarray, thickness: np.ndarray, lumen: float) -> np.ndarray:
    """Whether LI and MA are sure enough for a CIMT or a plaque. A thick wall can bear more doubt."""
    return ~(spread > 0.014 * lumen + 0.06 * thickness)


def _without_scraps(columns: np.ndarray, shortest: int = MIN_RUN) -> np.ndarray:
    kept = np.zeros_like(columns)
    for run in runs(columns):
        kept[run] = run.stop - run.start >= shortest
    return kept


class WallVisibility(NamedTuple):
    """What each contour point of the whole centreline shows."""

    lumen: np.ndarray
    intima: np.ndarray  # Surely enough to count towards a CIMT.
    thickness: np.ndarray
    far_spread: np.ndarray
    plaque: Plaque
    cost: np.ndarray  # Of having the point in the stretch.


def _visibility(
    whole: Centreline, found: TracedWalls, common: np.ndarray, drawn: np.ndarray, row_mm: float | None
) -> WallVisibility:
    seen, doubt = found.seen > SEEN_CHANCE[:, None], np.nan_to_num(found.spread) / whole.lumen
    clean = (found.marked < 0.5) & (found.coloured < 0.5) & (np.convolve(drawn, np.ones(3), "same") == 0)
    thickness, far_spread = gap(whole.x, found.walls[LI], found.walls[MA], whole.aspect), found.spread[LI:].max(0)
    has_intima = clean & seen[LI] & seen[MA] & (thickness > 0)
    sure = far_wall_is_sure(far_spread, np.minimum(thickness, 0.1 * whole.lumen), whole.lumen)  # No leeway for a bulge.
    return WallVisibility(
        lumen=clean & seen[NW] & (seen[LI] | seen[MA]) & (doubt[:MA].max(0) <= TOLERANCE * LUMEN_SPREAD_LIMIT),
        intima=has_intima & far_wall_is_sure(far_spread / TOLERANCE, thickness, whole.lumen),
        thickness=thickness,
        far_spread=far_spread,
        plaque=find_plaque(thickness, _without_scraps(has_intima, MIN_PLAQUE_RUN) & sure, common, row_mm),
        cost=doubt.T @ [0.4, 1, 1] + SLOPE_COST * np.abs(whole.axis.deriv()(whole.x)) / whole.aspect,
    )


def _allowed(
    whole: Centreline, found: TracedWalls, common: np.ndarray, drawn: np.ndarray, columns: AskedColumns
) -> np.ndarray:
    """The points that the stretch may lie on. Refuses a scan that has none, or has colour or marks over them."""
    allowed = (whole.x >= columns[0]) & (whole.x <= columns[1]) if columns else common
    if columns and allowed.sum() * np.diff(whole.x)[0] < 0.7 * (columns[1] - columns[0]):
        raise RefusedError("the artery does not run along most of --columns; choose columns over it")
    if not allowed.any():
        raise RefusedError(CAUSES["bulb"])
    if (found.coloured[allowed] > 0.5).mean() > 0.15:
        raise RefusedError(CAUSES["colour"])
    if (drawn & (allowed if columns else np.abs(np.linspace(-0.5, 0.5, len(drawn))) < 0.5 - LABEL_MARGIN)).any():
        raise RefusedError(CAUSES["marks"])
    return allowed


def choose_stretch(
    whole: Centreline,
    found: TracedWalls,
    common: np.ndarray,
    drawn: np.ndarray,
    row_mm: float | None,
    columns: AskedColumns,
) -> Stretch:
    """`common` marks what is not the bulb, and `drawn` where calipers or text lie on a wall."""
    allowed, visible = _allowed(whole, found, common, drawn, columns), _visibility(whole, found, common, drawn, row_mm)
    point = np.diff(whole.x)[0] * whole.aspect / whole.lumen  # From one contour point to the next, in lumen heights.
    point_mm = point * (whole.lumen * row_mm if row_mm else TYPICAL_LUMEN_MM)
    wanted, preferred = int(np.ceil(WANTED_MM / point_mm)) + 1, round(CROP_LENGTH / point) + 1
    plaque, thickest = visible.plaque, whole.x[np.argmax(visible.thickness == visible.plaque.max_thickness_px)]
    free = allowed & visible.lumen & ~plaque.columns
    choices = (
        (free & visible.intima, MIN_CIMT_MM, ""),
        (free, MIN_CALD_MM, "all-plaque" if (plaque.columns & allowed).sum() > free.sum() else "intima"),
        (allowed & visible.lumen, MIN_CALD_MM, "all-plaque"),
    )
    for candidates, shortest_mm, no_cimt in choices:
        usable = _without_scraps(candidates, min(MIN_RUN, allowed.sum()))
        # A short view or short --columns is what the user gave, so half of it will do.
        fewest = int(np.ceil(min(shortest_mm / point_mm + 1, 0.5 * (allowed.sum() if columns else len(allowed)))))
        clear = np.ones_like(usable) if no_cimt else usable | plaque.columns
        spans = (
            best_span(usable, visible.cost, n, preferred) for n in range(min(wanted, usable.sum()), fewest - 1, -1)
        )
        if span := next((span for span in spans if clear[span].mean() >= MIN_CLEAR_SHARE), None):
            counted = np.flatnonzero(usable) if columns else span.start + np.flatnonzero(usable[span])
            if no_cimt or far_wall_is_sure(
                visible.far_spread[counted].mean(), visible.thickness[counted].mean(), whole.lumen
            ):
                first, last = columns or whole.x[span][[0, -1]]
                return Stretch(first, last, usable, plaque, thickest, no_cimt)
    raise RefusedError(
        CAUSES["marks" if (found.marked > 0.5).mean() > 0.15 else "bulb" if common.mean() < 0.5 else "walls"]
    )


def best_span(usable: np.ndarray, point_cost: np.ndarray, wanted: int, preferred: int) -> slice:
    """The cheapest `preferred` columns that hold `wanted` usable ones. It grows longer if it must bridge a gap."""
    cost = np.where(usable, point_cost, point_cost[usable].max() + 0.01)
    for length in range(min(max(wanted, preferred), len(usable)), len(usable) + 1):
        counts, costs = (np.convolve(values, np.ones(length), "valid") for values in (usable, cost))
        if (counts >= wanted).any():
            break
    start = int(np.where(counts >= wanted, costs, np.inf).argmin())
    inside = start + np.flatnonzero(usable[start : start + length])
    return slice(inside[0], inside[-1] + 1)
