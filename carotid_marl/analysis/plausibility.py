"""Values that cannot be a common carotid's, whoever placed the walls."""

import numpy as np

from carotid_marl.analysis.thresholds import Thresholds


def objections(cald_px: np.ndarray, cimt_px: np.ndarray, row_mm: float, limits: Thresholds) -> np.ndarray:
    """Each frame's reason to be refused, or "". `row_mm` is NaN without calibration."""
    reasons = np.full(len(cald_px), "", object)
    for name, values, (low, high) in (
        ("wall", cimt_px, limits.possible_cimt_mm),
        ("lumen", cald_px, limits.possible_cald_mm),
    ):
        reasons[(values * row_mm < low) | (values * row_mm > high)] = (
            f"at {row_mm:.4g} mm/px the {name} is outside {low:g} to {high:g} mm, so the calibration is "
            "probably wrong; check it, or replace it with --mm-per-px and --override-spacing"
        )
    reasons[cimt_px > limits.possible_cimt_per_cald * cald_px] = (
        "the wall is too thick for this lumen to be a common carotid; point to the artery with --roi"
    )
    return reasons
