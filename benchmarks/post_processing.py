"""From a network's maps to three walls. Every rival ends with the same removal of outliers and smoothing."""

import numpy as np
from scipy import ndimage, signal

from benchmarks.classical import START
from carotid_marl.data.crop import COLUMNS, SIZE

DEPTH = np.arange(SIZE)[:, None]
OUTLIER_WINDOW, SMOOTHING_WINDOW = 0.07, 0.09  # Shares of the width.


def smoothed(walls: np.ndarray, found: np.ndarray) -> np.ndarray:
    """(3, 25), from (3, n) rows at evenly spaced columns, of which only the `found` ones count."""
    columns = walls.shape[1]
    outliers, smoothing = max(round(OUTLIER_WINDOW * columns) | 1, 3), max(round(SMOOTHING_WINDOW * columns) | 1, 5)
    if found.sum() < smoothing:
        return START
    x = (np.flatnonzero(found) + 0.5) * SIZE / columns - 0.5
    lines = (signal.savgol_filter(ndimage.median_filter(wall[found], outliers), smoothing, 2) for wall in walls)
    return np.stack([np.interp(COLUMNS, x, line) for line in lines])


def walls_of_regions(chances: np.ndarray) -> np.ndarray:
    """After Vila et al.: the largest artery, with its holes filled, and sub-pixel edges from the soft masks."""
    labels, _ = ndimage.label(chances[1] + chances[2] > 0.5)
    artery = labels == 1 + np.bincount(labels.ravel(), minlength=2)[1:].argmax()
    top, bottom = artery.argmax(0), SIZE - artery[::-1].argmax(0)
    nw = top - 4.5 + (chances[0] * ((top - 4 <= DEPTH) & (top + 4 > DEPTH))).sum(0)
    ma = bottom + 3.5 - (chances[3] * ((bottom - 4 <= DEPTH) & (bottom + 4 > DEPTH))).sum(0)
    li = ma - (chances[2] * (((top + bottom) / 2 < DEPTH) & (bottom + 4 > DEPTH))).sum(0)
    return smoothed(np.stack([nw, li, ma]), artery.any(0))


def walls_of_edges(chances: np.ndarray) -> np.ndarray:
    """The centre of each wall's strongest ridge, column by column."""
    strongest = ndimage.gaussian_filter(chances, (0, 1, 1)).argmax(1)[:, None]
    ridge = (chances + 1e-9) * (np.abs(DEPTH - strongest) <= 3)
    return smoothed((ridge * DEPTH).sum(1) / ridge.sum(1), np.ones(chances.shape[2], bool))
