"""Plaque along one wall, by the Mannheim consensus."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from carotid_marl.analysis.geometry import runs, smooth_curve, without_scraps
from carotid_marl.analysis.thresholds import TYPICAL_LUMEN_MM, Thresholds

MIN_POINTS = 5
USUAL_QUANTILE = 0.35  # Of a wall's thickness: below most plaque.


def plaque_columns(
    thickness: np.ndarray, clear: np.ndarray, common: np.ndarray, row_mm: float | None, lumen: float, limits: Thresholds
) -> np.ndarray:
    """Each plaque with its shoulders. `clear` marks where the thickness is sure, and `common` what is not the bulb."""
    columns = np.zeros_like(clear)
    if clear.sum() < MIN_POINTS:
        return columns
    around = np.quantile(thickness[clear & common if (clear & common).sum() >= MIN_POINTS else clear], USUAL_QUANTILE)
    filled = np.where(np.isnan(thickness), around, thickness)
    steady = np.median(sliding_window_view(np.pad(filled, 2, "edge"), 5), 1)  # One stray point is no valley.
    bulge, known = filled - around, np.where(clear, steady, np.inf)
    # Walls thicken steadily towards the bulb, so a bulge is judged against the thicker of its two sides.
    sides = np.maximum(np.minimum.accumulate(known), np.minimum.accumulate(known[::-1])[::-1]).clip(min=around)
    enough = np.minimum(limits.plaque_bulge_share * sides, limits.plaque_bulge_mm / row_mm if row_mm else np.inf)
    rough_mm = filled * (row_mm or TYPICAL_LUMEN_MM / (lumen if lumen > 0 else np.inf))
    cut_off = common & (bulge >= limits.cut_off_bulge_share * around) & (rough_mm >= limits.min_cut_off_plaque_mm)
    focal = cut_off | ((filled - sides >= enough) & (rough_mm >= limits.min_plaque_mm))
    for run in runs(bulge > limits.plaque_shoulder_share * around):
        columns[run] = (focal & clear)[run].any() and clear[run].sum() >= 3
    thick = clear & (filled * (row_mm or 0) > limits.plaque_thickness_mm)
    return columns | (thick & (thick.sum() > 1))


def encroaching(
    x: np.ndarray, inward: np.ndarray, thickness: np.ndarray, spread: np.ndarray, lumen: float, limits: Thresholds
) -> np.ndarray:
    """Bulges into the lumen, between plain wall, that are large beside their own doubt. `inward` is the wall's edge."""
    bulge, found = thickness - (usual := np.quantile(thickness, USUAL_QUANTILE)), np.zeros(len(x), bool)
    if (plain := bulge <= 2 * limits.plaque_shoulder_share * usual).sum() >= 2 * MIN_POINTS:
        reach = np.minimum(bulge, inward - smooth_curve(x, np.where(plain, inward, np.nan), 3)(x))
        least = np.maximum(limits.encroaching_share * lumen, bulge / 2)  # Or the outer line has strayed.
        large = (reach >= least) & (bulge >= limits.encroaching_spreads * spread)
        for run in runs(without_scraps(large, 3)):
            found[run] = plain[: run.start].any() and plain[run.stop :].any()
    return found


def seen_enough(clear: np.ndarray, point_mm: float, limits: Thresholds) -> bool:
    """To rule plaque out: most of the wall, with no gap inside it that could hide one."""
    gaps = (run.stop - run.start for run in runs(~clear) if run.start and run.stop < len(clear))
    return (
        clear.mean() >= limits.plaque_free_seen_share and max(gaps, default=0) * point_mm <= limits.plaque_free_gap_mm
    )
