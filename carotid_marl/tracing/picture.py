"""The picture that a result keeps: the band around the walls, with marks blanked, so that no text gets out."""

import cv2
import numpy as np

from carotid_marl.analysis.geometry import smooth_curve
from carotid_marl.scans.scan import Box, grey
from carotid_marl.tracing.marks import without_marks

ABOVE, BELOW = 0.3, 0.45  # The band's reach beyond the walls, in heights of the artery.
MIN_HEIGHT_PX = 40


def wall_band(frame: np.ndarray, x: np.ndarray, walls: np.ndarray, quality: int = 85) -> tuple[Box, bytes]:
    """Its place in the frame, and its JPEG. `walls` are (k, n) rows at `x`, and NaN where unknown."""
    upper, lower = (smooth_curve(x, extreme.reduce(walls), 3) for extreme in (np.fmin, np.fmax))
    known, (rows, columns) = x[np.isfinite(walls).any(0)], frame.shape[:2]
    along = np.arange(max(int(known[0]), 0), min(int(known[-1]) + 2, columns))
    height = max(np.median(lower(along) - upper(along)), MIN_HEIGHT_PX)
    top, bottom = upper(along) - ABOVE * height, lower(along) + BELOW * height
    box = Box(int(along[0]), int(top.min()), int(along[-1]) + 1, int(bottom.max())).within(Box(0, 0, columns, rows))
    depth = np.arange(box.top, box.bottom)[:, None]
    band = without_marks(grey(box.cut(frame))) * ((depth > top) & (depth < bottom))
    return box, cv2.imencode(".jpg", band, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
