"""Reading the depth ruler on a screen: a column of evenly spaced ticks."""

from typing import NamedTuple

import cv2
import numpy as np

from carotid_marl.scans.scan import grey

MIN_STEP = 28  # Grey levels from one row to the next, at a tick's top and at its bottom.
MAX_TICK_ROWS = 5
MIN_TICKS, MIN_FOUND_SHARE = 4, 0.7  # Bright tissue and markers hide some.
MIN_PITCH_PX, MIN_HEIGHT_SHARE = 12, 0.25
TOLERANCE_PX = 1.1
CLEAR_ROWS, CLEAR_COLUMNS = 8, 2  # Around a tick nothing else is drawn, unlike around a letter's stroke.
TEXT_COLUMNS, MAX_STROKES_BESIDE = 30, 3  # A tick may have its number beside it, but not words.
POSSIBLE_MM_PER_PX = (0.015, 0.25)


class Ruler(NamedTuple):
    column: int
    first: float  # The row of its top tick.
    pitch: float  # Rows from tick to tick.
    ticks: int

    def same_as(self, other: "Ruler") -> bool:
        shift = (self.first - other.first) / self.pitch
        in_step = abs(shift - round(shift)) * self.pitch <= TOLERANCE_PX
        return in_step and abs(self.pitch / other.pitch - 1) < 0.005 and abs(self.column - other.column) <= 3


def _tick_pixels(picture: np.ndarray, step: int) -> np.ndarray:
    """The top rows of thin strokes that are brighter than what is above and below."""
    rises, falls = (cv2.subtract(*pair) >= step for pair in ((picture[1:], picture[:-1]), (picture[:-1], picture[1:])))
    soon = cv2.dilate(falls.view(np.uint8), np.ones((MAX_TICK_ROWS + 1, 1), np.uint8), anchor=(0, 0))
    tops = rises & (soon > 0)
    tops[1:] &= ~rises[:-1]
    return tops


def _stands_alone(picture: np.ndarray, row: int, column: int) -> bool:
    around = picture[
        max(row - CLEAR_ROWS, 0) : row + CLEAR_ROWS + 3, max(column - CLEAR_COLUMNS, 0) : column + CLEAR_COLUMNS + 1
    ]
    drawn = (np.abs(np.diff(around.astype(int))) >= 2 * MIN_STEP).any(1)
    beside = picture[row + 1, max(column - TEXT_COLUMNS, 0) : column + TEXT_COLUMNS].astype(int)
    return drawn.sum() <= MAX_TICK_ROWS and (np.diff(beside) >= 3 * MIN_STEP).sum() <= MAX_STROKES_BESIDE


def _evenly_spaced(rows: np.ndarray, column: int, height: int) -> Ruler | None:
    """The lattice that holds most of the rows, if it holds nearly all and has few gaps."""
    best = None
    for first, guess in zip(rows[:-1], np.diff(rows), strict=True):
        if guess < MIN_PITCH_PX:
            continue
        pitch, start, on = float(guess), float(first), np.zeros(len(rows), bool)
        for reach in (3, 8, np.inf):  # A pitch that is a pixel off would lose the far ticks.
            slots = np.round((rows - start) / pitch)
            on = (np.abs(slots) <= reach) & (
                np.abs(rows - start - slots * pitch) <= TOLERANCE_PX * (2 if reach < 9 else 1)
            )
            if len(set(slots[on])) < 2:
                break
            pitch, start = np.polyfit(slots[on], rows[on], 1)
        if (count := int(on.sum())) >= max(MIN_TICKS, 0.6 * len(rows), best.ticks + 1 if best else 0):
            span = np.ptp(slots[on])
            if count >= MIN_FOUND_SHARE * (span + 1) and span * pitch >= MIN_HEIGHT_SHARE * height:
                best = Ruler(column, float(start + slots[on].min() * pitch), float(pitch), count)
    return best


def _has_finer_ticks(picture: np.ndarray, ruler: Ruler) -> bool:
    """Too faint to have been found, so that the pitch would be a multiple of the true one."""
    faint = _tick_pixels(np.ascontiguousarray(picture[:, max(ruler.column - 8, 0) : ruler.column + 9]), MIN_STEP // 2)
    near = cv2.dilate(faint.view(np.uint8), np.ones((3, 1), np.uint8))
    for share in (1 / 2, 1 / 5):
        rows = (ruler.first + (np.arange(ruler.ticks - 1) + share) * ruler.pitch).round().astype(int)
        if ((near[rows].mean(0) >= 0.6) & (near.mean(0) < 0.25)).any():
            return True
    return False


def find_ruler(frame: np.ndarray) -> Ruler | None:
    """None unless it is sure. Long ticks stand out into columns of their own, with a multiple of the pitch."""
    picture = np.ascontiguousarray(grey(frame))
    tops = _tick_pixels(picture, MIN_STEP)
    counts = tops.sum(0)
    found: list[Ruler] = []
    for column in np.flatnonzero((counts >= MIN_TICKS) & (counts <= len(picture) / MIN_PITCH_PX)).tolist():
        rows = np.array(
            [row for row in np.flatnonzero(tops[:, column]).tolist() if _stands_alone(picture, row, column)]
        )
        if len(rows) >= MIN_TICKS and (ruler := _evenly_spaced(rows, column, len(picture))):
            found.append(ruler)
    # A tick is at least two columns wide, which chance seldom is.
    sure = [a for a in found if any(abs(a.column - b.column) == 1 and a.same_as(b) for b in found)]
    if not sure:
        return None
    finest = max(sure, key=lambda ruler: (-round(np.log(ruler.pitch) * 4), ruler.ticks))
    ratios = np.array([ruler.pitch for ruler in sure]) / finest.pitch
    agree = np.abs(ratios / ratios.round().clip(1) - 1).max() < 0.02
    return finest if agree and not _has_finer_ticks(picture, finest) else None


def ruler_mm_per_px(frame: np.ndarray, tick_mm: float) -> float | None:
    ruler = find_ruler(frame)
    low, high = POSSIBLE_MM_PER_PX
    return tick_mm / ruler.pitch if ruler and low <= tick_mm / ruler.pitch <= high else None
