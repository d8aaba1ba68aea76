"""Choosing the stretch to measure, from what each point of the whole artery shows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from carotid_marl.analysis.bulb import Bulb
from carotid_marl.analysis.causes import CAUSES
from carotid_marl.analysis.double_line import double_line_dip
from carotid_marl.analysis.geometry import LI, MA, NW, without_scraps
from carotid_marl.analysis.record import WholeArtery
from carotid_marl.analysis.thresholds import TYPICAL_LUMEN_MM, Thresholds
from carotid_marl.analysis.wall_thickness import FAR, wall_thickness
from carotid_marl.errors import RefusedError

PREFERRED_LUMENS = 2.46  # The length that the agents see at once.
LENGTH_MARGIN = 1.05  # So that the measured wall is not a little short of the wanted length.
SLIDE_MM = 0.25
MIN_RUN = 4  # Contour points in a row. A wall that shows for fewer may be speckle.

AskedColumns = tuple[float, float] | None  # The first and last, if the user gave them.


class WallVisibility(NamedTuple):
    """What each point of the whole artery shows."""

    lumen: np.ndarray
    intima: np.ndarray  # Surely enough to count towards a CIMT.
    marked: np.ndarray  # Calipers, a tracing or text lie on a wall.
    coloured: np.ndarray
    far_spread: np.ndarray
    depth_profiles: np.ndarray  # Of the far wall, as `double_line_dip` takes them.
    cost: np.ndarray  # (2, m): of having the point in a stretch for CIMT, and in one for CALD alone.


class Stretch(NamedTuple):
    first: float
    last: float
    usable: np.ndarray  # Over the whole artery.
    no_cimt: str  # The cause, if the far wall is not fit for a CIMT.


def far_wall_is_sure(spread: np.ndarray, thickness: np.ndarray, lumen: float, limits: Thresholds) -> np.ndarray:
    """Whether LI and MA are sure enough for a CIMT or a plaque. A thick wall can bear more doubt."""
    return ~(spread > limits.far_wall_spread * lumen + limits.far_wall_spread_per_thickness * thickness)


def _allowed(artery: WholeArtery, visible: WallVisibility, columns: AskedColumns) -> np.ndarray:
    """The points that the stretch may lie on. Refuses a scan that has none, or has colour over them."""
    allowed = (artery.x >= columns[0]) & (artery.x <= columns[1]) if columns else artery.common
    if columns and allowed.sum() * np.diff(artery.x)[0] < 0.7 * (columns[1] - columns[0]):
        raise RefusedError("the artery does not run along most of --columns; choose columns over it")
    if not allowed.any():
        raise RefusedError(CAUSES["bulb"])
    if visible.coloured[allowed].mean() > 0.15:
        raise RefusedError(CAUSES["colour"])
    return allowed


def _from_the_bulb(
    artery: WholeArtery, bulb: Bulb, protocol: str, px_per_mm: float, limits: Thresholds
) -> Iterator[tuple[float, float]]:
    """The protocol's own stretch, and then ever further from there, as long as it lies on the common carotid."""
    slope = np.polyfit(artery.x[artery.common], artery.walls[MA, artery.common], 1)[0] if artery.common.sum() > 1 else 0
    ideal = np.array(bulb.stretch(protocol, px_per_mm / np.hypot(1, slope), limits))
    for shift in sorted(np.arange(-40, 5.1, SLIDE_MM), key=abs):
        first, last = ideal + bulb.side * shift * px_per_mm
        if artery.x[0] <= first and last <= artery.x[-1] and shift <= limits.bulb_gap_mm(protocol):
            yield first, last


def choose_stretch(
    artery: WholeArtery,
    visible: WallVisibility,
    aspect: float,
    row_mm: float | None,
    columns: AskedColumns,
    by_protocol: tuple[Bulb, str] | None,
    limits: Thresholds,
) -> Stretch:
    allowed, lumen = _allowed(artery, visible, columns), float(np.median(artery.walls[LI] - artery.walls[NW]))
    if row_mm and not limits.possible_cald_mm[0] <= lumen * row_mm <= 1.1 * limits.possible_cald_mm[1]:
        row_mm = None  # The walls are then of use once a reader has calibrated the scan.
    _, thickness, in_plaque = wall_thickness(artery, aspect, row_mm, limits)
    point = np.diff(artery.x)[0] * aspect / max(lumen, 1)  # From one point to the next, in lumen heights.
    point_mm = point * (lumen * row_mm if row_mm else TYPICAL_LUMEN_MM)
    wanted, preferred = (
        int(np.ceil(LENGTH_MARGIN * limits.stretch_mm / point_mm)) + 1,
        round(PREFERRED_LUMENS / point) + 1,
    )
    free, excused = allowed & visible.lumen & ~in_plaque[FAR], in_plaque.any(0) | visible.marked
    no_intima = "all-plaque" if (in_plaque[FAR] & allowed).sum() > free.sum() else "intima"

    def verdict(counted: np.ndarray) -> str | None:
        """On the far wall at those points: fit for a CIMT, a single line, or None if it is unsure."""
        if not far_wall_is_sure(visible.far_spread[counted].mean(), thickness[FAR, counted].mean(), lumen, limits):
            return None
        return "single-line" * (double_line_dip(visible.depth_profiles[counted]) < limits.double_line_dip)

    if by_protocol and not columns:
        usable = free & visible.intima & ~in_plaque.any(0)
        for first, last in _from_the_bulb(artery, *by_protocol, np.diff(artery.x)[0] / point_mm, limits):
            inside = (artery.x >= first) & (artery.x <= last)
            clear, counted = (usable | visible.marked)[inside].mean(), np.flatnonzero(usable & inside)
            enough = clear >= limits.protocol_clear_share and len(counted) >= limits.min_clear_share * inside.sum()
            if enough and not in_plaque[:, inside].any() and verdict(counted) == "":
                return Stretch(first, last, usable, "")
    for candidates, shortest_mm, no_cimt in (
        (free & visible.intima & ~in_plaque.any(0), limits.min_cimt_stretch_mm, ""),
        (free & visible.intima, limits.min_cimt_stretch_mm, ""),
        (free, limits.min_cald_stretch_mm, no_intima),
        (allowed & visible.lumen, limits.min_cald_stretch_mm, "all-plaque"),
    ):
        usable = candidates & without_scraps(candidates | (visible.marked & allowed), min(MIN_RUN, allowed.sum()))
        # A short view or short --columns is what the user gave, so half of it will do.
        given = 0.5 * (allowed & ~visible.marked).sum() if columns else 0.5 * len(allowed)
        fewest = int(np.ceil(min(shortest_mm / point_mm + 1, max(given, 0.3 * allowed.sum()))))
        passable = np.ones_like(usable) if no_cimt else usable | excused
        spans = (
            best_span(usable, visible.cost[int(bool(no_cimt))], n, preferred)
            for n in range(min(wanted, usable.sum()), fewest - 1, -1)
        )
        if span := next((span for span in spans if passable[span].mean() >= limits.min_clear_share), None):
            counted = np.flatnonzero(usable) if columns else span.start + np.flatnonzero(usable[span])
            first, last = columns or artery.x[span][[0, -1]]
            if no_cimt:
                return Stretch(first, last, usable, no_cimt)
            if (cause := verdict(counted)) is not None:
                return Stretch(first, last, usable, cause)
    marked = visible.marked[allowed].mean() > 0.3
    raise RefusedError(CAUSES["marks" if marked else "bulb" if artery.common.mean() < 0.5 else "walls"])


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
