"""Plaque on the far wall, by the Mannheim consensus."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from carotid_marl.analysis.geometry import runs

THICK_MM = 1.5
BULGE_MM = 0.5
BULGE_SHARE = 0.5
CUT_OFF_SHARE = 1.0  # For a bulge whose far side is out of sight.
SHOULDER_SHARE = 0.1  # A plaque ends where the wall is this close to the CIMT around it.


class Plaque(NamedTuple):
    present: bool | None
    columns: np.ndarray  # With its shoulders.
    max_thickness_px: float


def find_plaque(thickness: np.ndarray, clear: np.ndarray, common: np.ndarray, mm_per_px: float | None) -> Plaque:
    """`thickness` is in pixels. `clear` marks where it can be trusted, and `common` what is not the bulb."""
    columns = np.zeros_like(clear)
    if clear.sum() < 5:
        return Plaque(None, columns, np.nan)
    around = np.quantile(thickness[clear & common if (clear & common).sum() >= 5 else clear], 0.35)
    steady = np.median(sliding_window_view(np.pad(thickness, 2, "edge"), 5), 1)  # One stray point is no valley.
    bulge, known = thickness - around, np.where(clear, steady, np.inf)
    # Walls thicken steadily towards the bulb, so a bulge is judged against the thicker of its two sides.
    sides = np.maximum(np.minimum.accumulate(known), np.minimum.accumulate(known[::-1])[::-1]).clip(min=around)
    focal = thickness - sides >= np.minimum(BULGE_SHARE * sides, BULGE_MM / mm_per_px if mm_per_px else np.inf)
    focal |= common & (bulge >= CUT_OFF_SHARE * around)
    thick = thickness * (mm_per_px or 0) > THICK_MM
    present = False
    for run in runs(bulge > SHOULDER_SHARE * around):
        if (focal & clear)[run].any() and clear[run].sum() >= 3:
            columns[run] = present = True
    columns |= thick & clear
    present |= (thick & clear).sum() > 1
    # Without millimetres, two of the three criteria cannot be ruled out.
    return Plaque(bool(present) if present or mm_per_px else None, columns, float(thickness[clear].max()))
