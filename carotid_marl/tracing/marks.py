"""Finding white calipers and tracings, whose edges are sharper than any echo's."""

import cv2
import numpy as np

from carotid_marl.analysis.geometry import LI, NW

STEP_ACROSS, STEP_DOWN = 115, 160  # Grey levels from one pixel to the next. Echoes are sharper in depth than across.
OVER_SPECKLE = 1.6  # A scanner with a short pulse makes sharp echoes too, so the tissue sets a floor.
THIN = 95  # Grey levels over its surroundings.
MIN_PIXELS = 3
FILTER_REACH = 8  # Rows kept around the walls, so that the filters do not meet a false edge.
REACH = 0.1  # From the lumen's edges, in lumen heights.


def marked_columns(picture: np.ndarray, x: np.ndarray, walls: np.ndarray) -> np.ndarray:
    """Which of the contour's columns `x` have a drawn mark on a wall."""
    reach = REACH * np.median(walls[LI] - walls[NW])
    top = int(np.clip(walls.min() - FILTER_REACH, 0, len(picture) - 1))
    picture = picture[top : max(int(walls.max() + 4 * reach) + FILTER_REACH, top + 1)]
    rows = top + np.arange(len(picture))[:, None]
    nw, li, ma = (np.interp(np.arange(picture.shape[1]), x, wall) for wall in walls)
    on_wall = ((rows >= nw) & (rows < nw + reach)) | ((rows > li - reach) & (rows < np.maximum(li + 2, (li + ma) / 2)))
    on_wall[:, : int(x[0])] = on_wall[:, int(x[-1]) + 1 :] = False
    across, down = (picture - cv2.erode(picture, np.ones(shape, np.uint8)) for shape in ((1, 3), (3, 1)))
    thin = cv2.morphologyEx(picture, cv2.MORPH_TOPHAT, np.ones((5, 5), np.uint8)) >= THIN
    tissue = (rows > ma + reach) & (rows < ma + 4 * reach)
    speckle = [np.quantile(step[tissue], 0.99) if tissue.any() else 0 for step in (across, down)]
    sharp = (across >= max(STEP_ACROSS, OVER_SPECKLE * speckle[0])) | (
        down >= max(STEP_DOWN, OVER_SPECKLE * speckle[1])
    )
    drawn = on_wall & thin & sharp
    nearest = np.interp(np.nonzero(drawn)[1], x, np.arange(len(x))).round().astype(int)
    return np.bincount(nearest, minlength=len(x)) >= MIN_PIXELS
