"""How the picture, and the echoes of the two walls, move from one frame to the next."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from carotid_marl.analysis.geometry import LI, MA, NW, known_mean
from carotid_marl.analysis.record import MOTION
from carotid_marl.data.crop import SIZE

STRIPS = 5  # Side by side along the stretch, each tracked on its own.
# In rows of the agents' crop, where the lumen is 100 tall.
WINDOW, INSIDE, SEARCH = 40, 12, 12  # The window holds the adventitia, and `INSIDE` rows on the lumen's side.
MIN_MATCH = 0.8
MIN_STRIPS = 2
THUMBNAIL, LAYOUT_SHRINK = 64, 4


class Echoes(NamedTuple):
    """What is kept of F frames to compare them."""

    profiles: np.ndarray  # (F, STRIPS, SIZE) mean grey level in each row of the crop.
    rows: np.ndarray  # (F, 3, STRIPS) the agents' walls in the crop.
    thumbnails: np.ndarray  # (F, THUMBNAIL, THUMBNAIL) single pixels from all over the picture.


def strip_profiles(crop: np.ndarray) -> np.ndarray:
    width = SIZE // STRIPS
    return crop[:, : STRIPS * width].reshape(SIZE, STRIPS, width).sum(-1, np.uint16).T / np.float32(width)


def thumbnail(picture: np.ndarray) -> np.ndarray:
    rows, columns = (np.linspace(0, side - 1, THUMBNAIL).astype(int) for side in picture.shape[:2])
    return (picture if picture.ndim == 2 else picture[..., 1])[rows[:, None], columns]


def _normalised(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(-1, keepdims=True)
    return centred / (np.linalg.norm(centred, axis=-1, keepdims=True) + 1e-3)


def _echo_shifts(profiles: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(F - 1, STRIPS, 2): how far the near and the far adventitia moved down. NaN where they found no match."""
    wall = np.median(rows[:, MA] - rows[:, LI], 1, keepdims=True)
    tops = np.stack([rows[:, NW] - wall + INSIDE - WINDOW, rows[:, MA] - INSIDE], -1)[:-1].round().astype(int)
    together = np.median(np.diff(rows, axis=0), (1, 2)).round().astype(int)[:, None, None]  # The hand's own movement.

    def cut(frames: np.ndarray, first: np.ndarray, length: int) -> np.ndarray:
        return np.take_along_axis(frames[:, :, None], (first[..., None] + np.arange(length)).clip(0, SIZE - 1), -1)

    before, after = (
        _normalised(cut(profiles[:-1], tops, WINDOW)),
        cut(profiles[1:], tops + together - SEARCH, WINDOW + 2 * SEARCH),
    )
    sums, squares = (np.cumsum(part, -1, float) for part in (after, after**2))
    sums, squares = (
        part[..., WINDOW - 1 :] - np.pad(part[..., :-WINDOW], [(0, 0)] * 3 + [(1, 0)]) for part in (sums, squares)
    )
    match = np.einsum("fswl,fswkl->fswk", before, sliding_window_view(after, WINDOW, -1))
    match = match / np.sqrt(np.maximum(squares - sums**2 / WINDOW, 1))
    best = match[..., 1:-1].argmax(-1)[..., None] + 1
    above, peak, below = (np.take_along_axis(match, best + step, -1)[..., 0] for step in (-1, 0, 1))
    shift = together + best[..., 0] - SEARCH + (below - above) / np.maximum(2 * (2 * peak - above - below), 1e-6)
    return np.where((peak >= MIN_MATCH) & (peak >= np.maximum(above, below)), shift, np.nan)


def _widening(shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The strips' mean, without one that strays from the rest, and its standard error."""
    apart = shifts[..., 1] - shifts[..., 0]
    ordered, count = np.sort(apart), np.isfinite(apart).sum(1, keepdims=True)
    middle = np.take_along_axis(ordered, np.hstack([(count - 1) // 2, count // 2]), 1).mean(1, keepdims=True)
    apart = np.where(np.abs(apart - middle) <= 1.5 + 0.25 * np.abs(middle), apart, np.nan)
    mean, kept = known_mean(apart, 1), np.isfinite(apart).sum(1)
    error = np.sqrt(known_mean((apart - mean[:, None]) ** 2, 1) / np.maximum(kept - 1, 1))
    return np.where(kept >= MIN_STRIPS, mean, np.nan), np.where(kept >= MIN_STRIPS, error, np.nan)


def add_motion(frames: np.ndarray, echoes: Echoes, earlier: Echoes | None, row_px: float) -> None:
    """Fills in MOTION. `earlier` ends with the frame before these, and `row_px` is the height of a crop's row."""
    if earlier:
        echoes = Echoes(*(np.concatenate([last[-1:], part]) for last, part in zip(earlier, echoes, strict=True)))
    if len(echoes.rows) < 2:
        return
    pictures = echoes.thumbnails.astype(np.float32)
    layouts = cv2.resize(
        pictures.reshape(-1, THUMBNAIL), None, fx=1 / LAYOUT_SHRINK, fy=1 / LAYOUT_SHRINK, interpolation=cv2.INTER_AREA
    )
    layouts = _normalised(layouts.reshape(len(pictures), -1))
    widening, error = _widening(_echo_shifts(echoes.profiles, echoes.rows))
    values = (
        np.abs(np.diff(pictures, axis=0)).mean((1, 2)),
        (layouts[1:] * layouts[:-1]).sum(1),
        widening * row_px,
        error * row_px,
    )
    for name, column in zip(MOTION, values, strict=True):
        frames[name][-len(column) :] = column
