"""Training examples: crops like those that `measure` cuts, with random errors in their placing."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from pydantic import Field, PositiveFloat

from carotid_marl.analysis.geometry import LI, MA, NW, rows_at, smooth_curve
from carotid_marl.data.crop import COLUMNS, LUMEN_ROWS, SIZE, Crop
from carotid_marl.data.simulator.noise import log_uniform
from carotid_marl.data.simulator.ranges import Chance, SimSettings
from carotid_marl.data.simulator.scene import Scene, Still, Window, lift_probe
from carotid_marl.data.simulator.screen import add_marks, compress
from carotid_marl.settings import Settings

FLAGS = ("nw_seen", "li_seen", "ma_seen", "marked")
MARK_REACH_MM = 0.25  # A mark this near a wall covers it.


class Example(NamedTuple):
    """One crop, or a stack of them. NaN means not labelled."""

    image: np.ndarray  # (256, 256) uint8
    rows: np.ndarray  # (3, 25) walls at COLUMNS
    flags: np.ndarray  # (4, 25) FLAGS at COLUMNS
    near_adventitia: np.ndarray  # (25,) rows. Only the simulator labels it.
    mm_per_row: np.ndarray  # ()


def stack(examples: list[Example]) -> Example:
    return Example(*map(np.stack, zip(*examples, strict=True)))


class CropSettings(Settings):
    mm_per_px: PositiveFloat | None = None  # A fixed scale. By default the lumen is about 100 rows tall.
    straighten: Chance = 0.9  # Share of crops that follow the vessel.
    jitter: float = Field(default=1, ge=0, le=2)  # Size of the random errors in scale, position and tilt.
    no_artery: Chance = 0.04  # Share of simulated crops with nothing to find.
    calipers: Chance = 0.15  # Share of simulated crops with calipers, a tracing or text over the artery.


class Placing(NamedTuple):
    """How a crop differs from the ideal one."""

    lumen_rows: float
    aspect: float  # Width of a crop pixel over its height.
    shift: np.ndarray  # Rows, at each crop column.
    straight: bool

    @classmethod
    def draw(cls, rng: Generator, settings: CropSettings) -> "Placing":
        error = settings.jitter * (2.6 if rng.random() < 0.2 else 1)
        across = np.linspace(-1, 1, SIZE)
        shift = error * (rng.uniform(-10, 10) + rng.normal(0, 2.5) * across + rng.normal(0, 1.5) * across**2)
        zoom, aspect = np.exp(error * rng.uniform(-0.15, 0.15)), log_uniform(rng, 0.5, 1.4) ** settings.jitter
        return cls(LUMEN_ROWS * zoom, aspect, shift, rng.random() < settings.straighten)

    def crop(self, middle: float, axis: np.ndarray, scale: float) -> Crop:
        """The crop around source column `middle`, for a lumen whose centre is `axis` in each source column."""
        x = middle + (np.arange(SIZE) - (SIZE - 1) / 2) * scale * self.aspect
        centre = smooth_curve(np.arange(len(axis)), axis)(x)
        return Crop(x, (centre if self.straight else np.full(SIZE, centre.mean())) + self.shift * scale, scale)


def cut_example(image: np.ndarray, walls: list[np.ndarray], crop: Crop, mm_per_px: float) -> Example:
    """`walls` holds three (n, 2) polylines, then maybe the near adventitia's. A labelled wall counts as seen."""
    rows = np.full((4, len(COLUMNS)), np.nan, np.float32)
    rows[: len(walls)] = crop.from_source(np.stack([rows_at(crop.contour_x, wall) for wall in walls]))
    rows[(rows < 2) | (rows > SIZE - 3)] = np.nan
    flags = np.full((len(FLAGS), len(COLUMNS)), np.nan, np.float32)
    flags[:3][np.isfinite(rows[:3])] = 1
    return Example(crop.cut(image), rows[:3], flags, rows[3], np.array(mm_per_px * crop.scale, np.float32))


def mirrored(example: Example) -> Example:
    return Example._make([*(np.ascontiguousarray(part[..., ::-1]) for part in example[:-1]), example.mm_per_row])


def _seen(still: Still, x: np.ndarray) -> np.ndarray:
    """Whether each wall stands out from the lumen, judged on the finished picture with the true walls."""
    columns = np.arange(still.image.shape[1], dtype=np.float32)
    nw, li, ma = still.walls
    mm = 1 / still.mm_per_px

    def grey(start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        rows = np.linspace(start, stop, 5).astype(np.float32)
        band = cv2.remap(still.image, np.tile(columns, (5, 1)), rows, cv2.INTER_LINEAR).mean(0, keepdims=True)
        return np.interp(x, columns, cv2.blur(band, (round(1.5 * mm), 1))[0])

    near_blood, far_blood = grey(nw + 0.3 * mm, nw + 0.9 * mm), grey(li - 0.8 * mm, li - 0.25 * mm)
    return np.stack(
        [
            np.maximum(grey(nw - 0.3 * mm, nw), grey(nw - 1.5 * mm, nw - 0.5 * mm)) > 1.1 * near_blood + 4,
            grey(li, li + 0.18 * mm) > 1.15 * far_blood + 4.5,
            grey(ma, ma + 0.4 * mm) > 1.15 * far_blood + 15,
        ]
    )


def simulated_example(rng: Generator, simulator: SimSettings, settings: CropSettings) -> Example:
    scene, placing = Scene.draw(rng, simulator), Placing.draw(rng, settings)
    vessel, pixel = scene.vessel, scene.scanner.mm_per_px
    row_mm = settings.mm_per_px or vessel.lumen * np.hypot(1, vessel.tilt) / placing.lumen_rows

    # Only the part of the scene that the crop will show is simulated.
    width = SIZE * row_mm * placing.aspect + 0.5
    left = rng.uniform(-6, 6) - width / 2
    axis = vessel.interfaces(np.linspace(left, left + width, 5)).axis
    above, below = SIZE / 2 * row_mm * np.where(rng.random(2) < 0.1, rng.uniform(0.7, 1, 2), 1.1)
    top = axis.min() - above
    scene = replace(scene, window=Window(left, top, width, axis.max() + below - top))
    still = scene.still(rng)
    if rng.random() < 0.1:  # The picture ends inside the crop.
        still.image[:, :: rng.choice([-1, 1])][:, : int(still.image.shape[1] * rng.uniform(0, 0.15))] = 0
    columns = np.arange(still.image.shape[1])
    crop = placing.crop(columns.mean(), (still.walls[NW] + still.walls[LI]) / 2, row_mm / pixel)

    seen, marked = np.zeros((3, len(COLUMNS))), np.zeros(len(COLUMNS))
    if rng.random() < settings.no_artery:
        still = lift_probe(still, rng) if rng.random() < 0.3 else scene.still(rng, artery=False)
    else:
        seen = _seen(still, crop.contour_x)
        seen[LI] &= (seen[MA] | (vessel.plaque_height > 0)) & (not vessel.oblique)
        if rng.random() < settings.calipers:
            rows, covered = np.nonzero(add_marks(still, rng))
            covered = np.unique(covered[np.abs(still.walls[:, covered] - rows).min(0) < MARK_REACH_MM / pixel])
            marked = np.abs(crop.contour_x[:, None] - covered).min(1, initial=np.inf) < np.diff(crop.contour_x)[0]
    image = compress(still.image, int(rng.integers(45, 96))) if rng.random() < 0.4 else still.image
    example = cut_example(
        image, [np.stack([columns, wall], 1) for wall in (*still.walls, still.near_adventitia)], crop, pixel
    )
    return example._replace(flags=np.vstack([seen * np.isfinite(example.rows), marked]).astype(np.float32))
