"""RGB or YBR. Headers and JPEG markers mix them up, but B-mode is nearly grey, and only in the true one."""

from collections.abc import Callable

import cv2
import numpy as np

SAMPLE_SIZE = (24, 24)
TINTED = 20  # Mean chroma, in grey levels, above which another colour space is tried.
CLEARLY_GREYER = 0.5


def ybr_to_rgb(pixels: np.ndarray) -> np.ndarray:
    luma, blue, red = cv2.split(pixels)
    return cv2.cvtColor(cv2.merge([luma, red, blue]), cv2.COLOR_YCrCb2RGB)


def _rgb_to_ybr(pixels: np.ndarray) -> np.ndarray:
    luma, red, blue = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb))
    return cv2.merge([luma, blue, red])


def _chroma(ybr: np.ndarray) -> float:
    return sum(cv2.mean(cv2.absdiff(ybr, (0, 128, 128, 0)))[1:])


def true_colours(
    pixels: np.ndarray, is_ybr: bool, unconverted: Callable[[], np.ndarray] | None = None
) -> tuple[np.ndarray, bool]:
    """RGB, and whether the pixels contradict `is_ybr`. A decoder that took its data for YBR gives `unconverted`."""
    sample = cv2.resize(pixels, SAMPLE_SIZE, interpolation=cv2.INTER_NEAREST)
    if not sample.any():  # A blank frame, which would be green as YBR.
        return pixels, False
    converted = _rgb_to_ybr(sample)
    tint = _chroma(sample if is_ybr else converted)
    if tint > TINTED:
        if _chroma(converted if is_ybr else sample) < CLEARLY_GREYER * tint:
            return pixels if is_ybr else ybr_to_rgb(pixels), True
        if unconverted and _chroma(_rgb_to_ybr(converted)) < CLEARLY_GREYER * tint:
            return unconverted(), True
    return ybr_to_rgb(pixels) if is_ybr else pixels, False
