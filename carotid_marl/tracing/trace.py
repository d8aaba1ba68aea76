"""Running the agents along any length of artery, by cutting it into overlapping crops."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from numpy.polynomial import Polynomial

from carotid_marl.analysis.geometry import MA, NW, smooth_curve
from carotid_marl.data.crop import COLUMNS, LUMEN_ROWS, Crop
from carotid_marl.policies.agents import place
from carotid_marl.policies.model import Model
from carotid_marl.scans.scan import grey
from carotid_marl.tracing.colour import colour_over_artery, coloured, if_grey
from carotid_marl.tracing.echo_tracking import STRIPS, strip_profiles

POINTS = len(COLUMNS)
CROP_LENGTH = np.ptp(COLUMNS) / LUMEN_ROWS  # In lumen heights, with square crop pixels.
MAX_SQUEEZE = 1.35  # One crop may cover this many times that length.


class TracedWalls(NamedTuple):
    """Walls in the source's pixels, for F frames at n columns."""

    walls: np.ndarray  # (F, 4, n), the last being the near adventitia.
    spread: np.ndarray  # (F, 4, n)
    seen: np.ndarray  # (F, 3, n)
    marked: np.ndarray  # (F, n)
    coloured: np.ndarray  # (F, n)
    cosine: np.ndarray  # (F,)
    # For echo tracking, from the middle crop and in its rows.
    profiles: np.ndarray  # (F, STRIPS, 256)
    strip_rows: np.ndarray  # (F, 3, STRIPS)

    def frame(self, index: int) -> "TracedWalls":
        return TracedWalls(*(part[index] for part in self))


@dataclass(frozen=True)
class Centreline:
    """A length of artery to trace."""

    first: float
    last: float
    axis: Polynomial  # The row of the lumen's centre.
    lumen: float  # Its height in rows.
    aspect: float

    @cached_property
    def x(self) -> np.ndarray:
        crops = (self.last - self.first) * self.aspect / (CROP_LENGTH * self.lumen)
        return np.linspace(self.first, self.last, POINTS if crops <= MAX_SQUEEZE else round(crops * (POINTS - 1)) + 1)

    @cached_property
    def crops(self) -> list[tuple[slice, Crop]]:
        extra = len(self.x) - POINTS
        result = []
        for start in np.linspace(0, extra, 1 + int(np.ceil(extra / (POINTS - 8)))).round().astype(int):
            x = Crop.columns_between(self.x[start], self.x[start + POINTS - 1])
            result.append((slice(start, start + POINTS), Crop(x, self.axis(x), self.lumen / LUMEN_ROWS)))
        return result

    def shifted(self, x: np.ndarray, centre: np.ndarray) -> "Centreline":
        """Moved and tilted onto a lumen whose centre is now at the given points."""
        change = smooth_curve(x, centre - self.axis(x), 1)
        return replace(self, axis=self.axis + change.convert(domain=self.axis.domain))


def lumen_centre(walls: np.ndarray) -> np.ndarray:
    """From NW and MA, less a typical wall, so that plaque does not bend it."""
    return walls[..., NW, :] + 0.45 * (walls[..., MA, :] - walls[..., NW, :])


def _cut(frame: np.ndarray, crop: Crop) -> tuple[np.ndarray, np.ndarray | None]:
    """The grey crop, and its coloured pixels at half size if it has any."""
    area, inside = crop.source_area(frame)
    if area.strides[1] < 0:  # A mirrored view. OpenCV would copy it far more slowly.
        area = cv2.flip(area[:, ::-1], 1)
    if (luma := if_grey(area)) is not None:
        return inside.cut(luma), None
    pixels = inside.cut(area)
    return grey(pixels), coloured(pixels[::2, ::2])


def trace(
    model: Model, frames: Iterable[np.ndarray], centrelines: list[Centreline], roughly: bool = False
) -> TracedWalls:
    """Each frame along its own centreline. The centrelines differ only in their axis."""
    cuts = [
        (index, span, crop, *_cut(frame, crop))
        for index, (frame, centreline) in enumerate(zip(frames, centrelines, strict=True))
        for span, crop in centreline.crops
    ]
    crops = np.stack([pixels for *_, pixels, _ in cuts])
    placed = place(model.agents, model.description.rules, crops, roughly, model.player)
    total = np.zeros((len(centrelines), 14, len(centrelines[0].x)))
    weight = np.minimum(np.arange(POINTS), np.arange(POINTS)[::-1]) + 0.5  # A crop sees least at its ends.
    for (index, span, crop, _, odd), rows, spread, seen, marked, outer in zip(cuts, *placed[:5], strict=True):
        colour = colour_over_artery(odd, rows / 2)
        rows, spread = np.vstack([rows, outer[0]]), np.vstack([spread, outer[1]])
        values = np.vstack([crop.to_source(rows), spread * crop.scale, seen, marked, colour, np.ones(POINTS)])
        total[index, :, span] += values * weight
    mean = total / total[:, -1:]
    cosine = placed.cosine.reshape(len(centrelines), -1).mean(1)
    middle = slice(len(centrelines[0].crops) // 2, None, len(centrelines[0].crops))
    profiles = np.stack(list(map(strip_profiles, crops[middle])))
    strip_rows = np.median(placed.rows[middle].reshape(len(centrelines), 3, STRIPS, -1), -1)
    return TracedWalls(mean[:, :4], mean[:, 4:8], mean[:, 8:11], mean[:, 11], mean[:, 12], cosine, profiles, strip_rows)
