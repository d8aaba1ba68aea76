"""Results that cannot be a common carotid's."""

import numpy as np

from carotid_marl.analysis.causes import CAUSES
from carotid_marl.scans.scan import Spacing

POSSIBLE_CALD_MM = (3.0, 12.0)
POSSIBLE_CIMT_MM = (0.2, 2.0)
POSSIBLE_RATIO = 0.45  # CIMT over CALD.
MIN_SHARE, ENOUGH_FRAMES = 0.25, 15  # Fewer sightings in a loop may be chance.


def objection(frames: np.ndarray, spacing: Spacing | None) -> str:
    """Why a scan with these frames must be refused, if it must."""
    cald, cimt = (values[np.isfinite(values)] for values in (frames["cald_px"], frames["cimt_px"]))
    if not len(cald):
        causes, counts = np.unique(frames["cause"], return_counts=True)
        return CAUSES[causes[counts.argmax()].replace("lost", "walls")]
    if len(cald) < min(MIN_SHARE * len(frames), ENOUGH_FRAMES):
        return f"the artery is clear in only {len(cald)} of {len(frames)} frames; export those as stills"
    lumen, wall = np.median(cald), np.median(cimt) if len(cimt) else np.nan
    if wall > POSSIBLE_RATIO * lumen:
        return "the wall is too thick for this lumen to be a common carotid; point to the artery with --roi"
    for name, value, (low, high) in (("lumen", lumen, POSSIBLE_CALD_MM), ("wall", wall, POSSIBLE_CIMT_MM)):
        if spacing and (value * spacing[1] < low or value * spacing[1] > high):
            return (
                f"at {spacing[1]:.4g} mm/px the {name} is outside {low:g} to {high:g} mm, so the calibration is "
                "probably wrong; check it, or replace it with --mm-per-px and --override-spacing"
            )
    return ""
