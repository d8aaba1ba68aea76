"""Seconds from a DICOM header (PS3.3, C.7.6.5)."""

import numpy as np
from pydicom import Dataset

from carotid_marl.scans.dicom_header import first_number, numbers

FRAME_TIME_TAG = 0x00181063
MAX_MISCOUNT = 2  # Entries too many or too few, in a vector whose steps vary.
MAX_FLAWED_SHARE = 0.25
MIN_ADVANCING_SHARE = 0.4  # A frame that is stored twice has a step of 0.
STEADY_SPREAD = 0.1


def _is_running_total(vector: np.ndarray) -> bool:
    steps = np.diff(vector)
    return len(steps) > 3 and bool((steps >= 0).all() and (steps > 0).mean() > 0.7 and vector[-1] > 3 * vector[1])


def _steps(vector: np.ndarray, count: int) -> tuple[np.ndarray | None, str]:
    """Milliseconds between frames, if the vector tells them, and the flaw that was mended."""
    flaw = ""
    if _is_running_total(vector):
        steps, flaw = np.diff(vector), "holds running totals"
    else:
        steps = vector if len(vector) == count - 1 and vector[0] > 0 else vector[1:]  # Some omit the leading 0.
    valid = np.isfinite(steps) & (steps >= 0)
    advancing = steps[valid & (steps > 0)]
    if len(advancing) < max(MIN_ADVANCING_SHARE * len(steps), 1) or (~valid).mean() > MAX_FLAWED_SHARE:
        return None, ""
    usual = advancing.mean() if np.ptp(advancing) < STEADY_SPREAD * advancing.mean() else np.median(advancing)
    if not valid.all():
        steps, flaw = np.where(valid, steps, usual), "has entries that are not times"
    if missing := count - 1 - len(steps):
        if abs(missing) > MAX_MISCOUNT and (np.abs(advancing / usual - 1) > STEADY_SPREAD).any():
            return None, ""
        steps = np.append(steps, np.full(max(missing, 0), usual))[: count - 1]
        flaw = f"has {len(vector)} entries for {count} frames"
    return steps, flaw


def frame_times(header: Dataset, count: int) -> tuple[np.ndarray | None, str]:
    """Seconds from the first frame, and a note. A playback rate never stands in for times that the file records."""
    interval, vector, note = first_number(header, "FrameTime"), numbers(header, "FrameTimeVector"), ""
    fixed = 0 < interval < np.inf
    if len(vector) and count > 1 and not (fixed and header.get("FrameIncrementPointer") == FRAME_TIME_TAG):
        steps, flaw = _steps(vector, count)
        if steps is not None:
            return np.append(0, steps.cumsum()) / 1000, flaw and f"FrameTimeVector {flaw}, so the times were mended"
        note = "FrameTimeVector does not give the frames' times, so it is not used"
    if fixed:
        return np.arange(count) * interval / 1000, note
    if not note and (rate := first_number(header, "CineRate")) > 0:
        return np.arange(count) / rate, ""
    return None, note
