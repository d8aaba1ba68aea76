"""Where the bulb starts, and where a protocol then puts the stretch."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from carotid_marl.analysis.thresholds import Thresholds

BASE_LUMENS = 1.2  # The length of common carotid that the widening is judged against.
MIN_WIDENING_PER_LUMEN = 0.075  # An artery that tapers, or runs aslant to the plane, widens more slowly.
LONGEST_LUMENS = 3.5  # A longer wide part is the common carotid itself, which looks narrower where it leaves the plane.


class Bulb(NamedTuple):
    x: float  # The column where the walls start to part.
    side: int  # 1 if the bulb lies to the right of it, and -1 if to the left.

    def stretch(self, protocol: str, px_per_mm: float, limits: Thresholds) -> tuple[float, float]:
        """Its first and last column."""
        end = self.x - self.side * limits.bulb_gap_mm(protocol) * px_per_mm
        first, last = sorted((end, end - self.side * limits.stretch_mm * px_per_mm))
        return first, last

    def common(self, x: np.ndarray) -> np.ndarray:
        return (x - self.x) * self.side <= 0


def _parting(along: np.ndarray, diameter: np.ndarray, least_widening: float) -> tuple[float, float] | None:
    """Where a level diameter starts to rise for good, and by what share it then rises. `along` is in lumens."""
    narrowest = np.minimum.accumulate(np.convolve(np.pad(diameter, 2, "edge"), np.ones(5) / 5, "valid"))
    wide = np.minimum.accumulate(diameter[::-1])[::-1] >= narrowest * (1 + least_widening / 2)
    if not wide.any() or (rise := np.sort(diameter[wide] / narrowest[wide])[-min(2, wide.sum())] - 1) < least_widening:
        return None
    # A hinge through the foot of the rise, since further up it levels off again.
    top = np.flatnonzero(wide & (diameter >= narrowest * (1 + max(0.6 * rise, least_widening))))[0]
    fitted = (along <= along[top]) & (along >= along[top] - 2 * BASE_LUMENS)
    x, y, errors = along[fitted], diameter[fitted], {}
    for corner in np.arange(x[0] + BASE_LUMENS / 2, x[-1] - 0.1, 0.03):
        design = np.c_[np.ones(len(x)), np.maximum(x - corner, 0)]
        if (x <= corner).sum() >= 4:
            errors[corner] = np.abs(design @ np.linalg.lstsq(design, y)[0] - y).mean()
    if not errors:
        return None
    corner = min(errors, key=errors.__getitem__)
    reach = np.array([-BASE_LUMENS, 0, least_widening / MIN_WIDENING_PER_LUMEN])
    if along[-1] - corner > LONGEST_LUMENS:
        return None
    before, after = (diameter[(along >= x0) & (along <= x1)] for x0, x1 in pairwise(corner + reach))
    rise = after.max(initial=0) / np.median(before) - 1 if len(before) else 0
    return (corner, rise) if rise >= least_widening else None


def find_bulb(
    x: np.ndarray, diameter: np.ndarray, looks_like_bulb: np.ndarray, lumen_px: float, limits: Thresholds
) -> Bulb | None:
    """`diameter` is between the adventitias, which plaque leaves alone, and NaN where they are not seen."""
    known, found = np.isfinite(diameter), []
    for side in (1, -1) if known.sum() >= 10 else ():
        end = looks_like_bulb[::side][-len(x) // 4 :].any()
        least = limits.bulb_widening_share if end else limits.bulb_widening_share_alone
        if parting := _parting((side * x[known] / lumen_px)[::side], diameter[known][::side], least):
            found.append((parting[1], Bulb(side * parting[0] * lumen_px, side)))
    return max(found)[1] if found else None
