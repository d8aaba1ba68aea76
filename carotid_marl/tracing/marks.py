"""Finding calipers, tracings and text, whose edges are sharper across the beam than any echo's."""

import cv2
import numpy as np

MIN_STEP = 60  # Grey levels from one pixel to the next.
OVER_SPECKLE = 3.5  # A narrow beam makes sharp echoes too, so the tissue's own steps set a floor.
MARGIN_PX = 5  # For a mark's level strokes and outline.
MIN_PIXELS = 3


def mark_pixels(picture: np.ndarray) -> np.ndarray:
    """The pixels beside the upright and slanting strokes of whatever was drawn on a grey picture."""
    picture = np.ascontiguousarray(picture)
    brightest, darkest = (extreme(picture, np.ones((1, 3), np.uint8)) for extreme in (cv2.dilate, cv2.erode))
    step = np.maximum(brightest - picture, picture - darkest)
    tissue = step[::2, ::2][darkest[::2, ::2] > 25]
    return step >= max(MIN_STEP, OVER_SPECKLE * np.quantile(tissue, 0.9) if len(tissue) else 0)


def marked_columns(picture: np.ndarray, x: np.ndarray, walls: np.ndarray) -> np.ndarray:
    """Which of the contour's columns `x` have a mark on one of the (3, n) walls."""
    top, left = max(int(walls.min()) - 3 * MARGIN_PX, 0), max(int(x[0]), 0)
    area = picture[top : max(int(walls.max()) + 6 * MARGIN_PX, top), left : int(x[-1]) + 1]
    rows, columns = np.nonzero(mark_pixels(area)) if area.size else np.zeros((2, 0))
    distance = np.abs([np.interp(columns + left, x, wall) - top - rows for wall in walls]).min(0)
    near = np.abs(columns[distance <= MARGIN_PX] + left - x[:, None]) <= np.diff(x)[0]
    return near.sum(1) >= MIN_PIXELS


def without_marks(picture: np.ndarray) -> np.ndarray:
    """With a black box over each mark, and over whole words, so that their outline gives nothing away."""
    strokes = mark_pixels(picture).astype(np.uint8)
    words = cv2.dilate(strokes, np.ones((MARGIN_PX + 2, 2 * MARGIN_PX + 3), np.uint8))
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(words)
    blanked = picture.copy()
    for left, top, width, height, _ in boxes[np.bincount(labels[strokes > 0], minlength=count) >= 2 * MIN_PIXELS]:
        blanked[top : top + height, left : left + width] = 0
    return blanked
