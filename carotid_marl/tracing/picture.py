"""The picture that a result keeps: the measured band alone, so that burned-in text stays out."""

import cv2
import numpy as np

from carotid_marl.scans.scan import Box, grey
from carotid_marl.tracing.first_look import FirstLook

ABOVE, BELOW = 0.8, 1.1  # The band's reach from the lumen's centre, in lumen heights.


def measured_band(frame: np.ndarray, found: FirstLook, walls: np.ndarray) -> tuple[Box, bytes]:
    """Its place in the frame, and its JPEG. `walls` are this frame's, in the view's pixels."""
    centreline, view = found.centreline, found.view.box
    if np.isfinite(centre := walls[:2].mean(0)).all():
        centreline = centreline.shifted(centreline.x, centre)
    top, bottom = (centreline.axis(centreline.x) + reach * centreline.lumen + view.top for reach in (-ABOVE, BELOW))
    box = Box(
        int(centreline.first) + view.left, int(top.min()), int(centreline.last) + 2 + view.left, int(bottom.max())
    )
    box = box.within(view)
    rows, columns = np.ogrid[box.top : box.bottom, box.left : box.right]
    depth = (rows - view.top - centreline.axis(columns - view.left)) / centreline.lumen
    band = grey(box.cut(frame)) * ((depth > -ABOVE) & (depth < BELOW))
    return box, cv2.imencode(".jpg", band, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
