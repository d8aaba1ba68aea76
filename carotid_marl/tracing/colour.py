"""Telling colour flow and coloured marks from a tinted grey map."""

import cv2
import numpy as np

from carotid_marl.data.crop import COLUMNS
from carotid_marl.scans.scan import grey

CHROMA_LIMIT = 22  # Compression noise stays under it.


def if_grey(pixels: np.ndarray) -> np.ndarray | None:
    """The brightness, if no channel strays from it by more than noise."""
    if pixels.ndim == 2:
        return pixels
    luma = grey(pixels)
    return luma if cv2.norm(pixels, cv2.cvtColor(luma, cv2.COLOR_GRAY2RGB), cv2.NORM_INF) <= CHROMA_LIMIT else None


def coloured(pixels: np.ndarray) -> np.ndarray | None:
    """Which pixels' colour the picture's tint does not explain. None if there are none."""
    if if_grey(pixels) is not None:
        return None
    luma, *chroma = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb))
    # In a tinted map colour follows brightness, as it does in the tissue at the top and the bottom.
    tissue = np.r_[0 : len(luma) // 4 : 3, len(luma) * 3 // 4 : len(luma) : 3]
    levels = luma[tissue, ::3].ravel() // 16
    known = np.unique(levels)
    odd = np.zeros(luma.shape, bool)
    for plane in chroma:
        sample = plane[tissue, ::3].ravel()
        tint = np.interp(np.arange(256), known * 16 + 8, [np.median(sample[levels == level]) for level in known])
        odd |= cv2.absdiff(plane, cv2.LUT(luma, tint.astype(np.uint8))) > CHROMA_LIMIT
    return odd


def colour_over_artery(odd: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    """(25,): the contour columns of a crop with colour between just above NW and just below MA."""
    if odd is None:
        return np.zeros(len(COLUMNS), bool)
    share = cv2.resize(odd.astype(np.float32), (len(COLUMNS), len(odd)), interpolation=cv2.INTER_AREA)
    depth = np.arange(len(odd))[:, None]
    return (share * ((depth > rows[0] - 5) & (depth < rows[-1] + 5))).sum(0) > 0.5
