"""The thickness of both walls along the whole artery, with a reader's corrections, and the plaque in it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from carotid_marl.analysis.corrections import StandingWalls
from carotid_marl.analysis.geometry import LI, MA, NEAR_ADVENTITIA, NW, arc_lengths, gap, known_mean, mask_at, runs
from carotid_marl.analysis.plaque import plaque_columns, seen_enough
from carotid_marl.analysis.record import Details, Record, WholeArtery
from carotid_marl.analysis.thresholds import Thresholds

FAR = 0  # Its place in `SIDES`.
REDRAWN_SHARE = 0.8  # Of the stretch.
SIDES = {"far": (LI, MA), "near": (NEAR_ADVENTITIA, NW)}


class Plaque(NamedTuple):
    """Lengths are in pixel heights."""

    wall: str
    x0: float
    x1: float
    thickness: float
    length: float
    area: float
    outline: np.ndarray  # (n, 2), for pictures.


class WallThickness(NamedTuple):
    artery: WholeArtery
    thickness: np.ndarray  # (2, m): the far wall, then the near one.
    in_plaque: np.ndarray  # (2, m)

    @property
    def greatest(self) -> float:
        """Of the clearly seen far wall, or 0."""
        return float(self.thickness[FAR].max(where=self.artery.clear[FAR], initial=0))

    def plaques(self, aspect: float) -> list[Plaque]:
        found, (x, walls, clear, _) = [], self.artery
        for side, (name, pair) in enumerate(SIDES.items()):
            for run in runs(self.in_plaque[side] & np.isfinite(self.thickness[side])):
                upper, lower = walls[list(pair), run]
                along = np.r_[0, arc_lengths(x[run], (upper + lower) / 2, aspect).cumsum()]
                thickness = self.thickness[side, run]
                peak = thickness.max(where=clear[side, run], initial=0)
                outline = np.c_[np.r_[x[run], x[run][::-1]], np.r_[upper, lower[::-1]]]
                found.append(
                    Plaque(name, x[run][0], x[run][-1], peak, along[-1], np.trapezoid(thickness, along), outline)
                )
        return found

    def rules_out_plaque(self, details: Details, limits: Thresholds) -> bool:
        """Without millimetres, two of the three criteria cannot be ruled out."""
        if not details.spacing or len(self.artery.x) < 2:
            return False
        point_mm = np.diff(self.artery.x).mean() * details.spacing[0]
        return all(seen_enough(clear, point_mm, limits) for clear in self.artery.clear)


def wall_thickness(artery: WholeArtery, aspect: float, row_mm: float | None, limits: Thresholds) -> WallThickness:
    thickness = np.stack(
        [gap(artery.x, artery.walls[top], artery.walls[bottom], aspect) for top, bottom in SIDES.values()]
    )
    artery = artery._replace(clear=artery.clear & (thickness > 0))
    lumen = float(known_mean(artery.walls[LI] - artery.walls[NW]))
    sides = zip(thickness, artery.clear, strict=True)
    in_plaque = np.stack([plaque_columns(*side, artery.common, row_mm, lumen, limits) for side in sides])
    return WallThickness(artery, thickness, in_plaque)


def _corrected(artery: WholeArtery, walls: StandingWalls, frame: int, limits: Thresholds) -> WholeArtery:
    """A wall that the model could not see becomes clear only where the reader drew both of its edges."""
    rows, drawn = walls.rows[frame], walls.drawn[frame]
    inside = (artery.x >= walls.x[0]) & (artery.x <= walls.x[-1])
    own = np.stack([np.interp(artery.x, walls.x, wall) for wall in rows])
    apart = known_mean(np.abs(own - artery.walls)[LI, inside]) / known_mean(artery.walls[LI] - artery.walls[NW])
    if not apart < limits.lumen_change_share:  # The model traced nothing here, or something else.
        return WholeArtery(walls.x, rows, np.stack([drawn[LI] & drawn[MA], drawn[NEAR_ADVENTITIA]]), walls.x == walls.x)
    merged, clear = artery.walls.copy(), artery.clear.copy()
    for side, pair in enumerate(map(list, SIDES.values())):
        changed = mask_at(artery.x, walls.x, drawn[pair].any(0))
        merged[pair] = np.where(changed, own[pair], merged[pair])
        clear[side] |= mask_at(artery.x, walls.x, drawn[pair].all(0))
    return artery._replace(walls=merged, clear=clear)


def thickness_by_frame(
    record: Record, walls: StandingWalls, details: Details, rejected: set[int], limits: Thresholds
) -> dict[int, WallThickness]:
    """For the frame that the whole artery was traced in, and for each frame that a reader drew in."""
    artery, first, found = record.artery, details.picture_frame, {}
    judged = partial(
        wall_thickness, aspect=details.aspect, row_mm=details.spacing and details.spacing[1], limits=limits
    )
    drawn_in = set(np.flatnonzero(walls.drawn.any((1, 2))).tolist())
    for frame in [first] * bool(len(artery.x) or first in drawn_in) + sorted(drawn_in - {first}):
        own = judged(_corrected(artery, walls, frame, limits) if frame in drawn_in else artery)
        if own.artery.x is artery.x and walls.drawn[frame].mean(-1).max() >= REDRAWN_SHARE:
            # The step from a reader's wall to the model's, at the stretch's ends, is no bulge.
            inside = (artery.x >= walls.x[0]) & (artery.x <= walls.x[-1])
            alone = judged(own.artery._replace(clear=own.artery.clear & inside))
            own = own._replace(in_plaque=np.where(inside, alone.in_plaque, judged(record.artery).in_plaque))
        if frame not in rejected:
            found[frame] = own
        if frame == first and own.artery.x is artery.x:
            artery = own.artery
    return found
