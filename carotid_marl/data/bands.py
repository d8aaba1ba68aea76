"""The band of a labelled frame that training crops are cut from."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from carotid_marl.analysis.geometry import LI, MA, NW, Polylines, common_columns, rows_at, smooth_curve
from carotid_marl.data.crop import SIZE
from carotid_marl.data.examples import CropSettings, Example, Placing, cut_example, mirrored
from carotid_marl.data.labelled import LabelledFrame
from carotid_marl.data.simulator.noise import log_uniform
from carotid_marl.data.simulator.screen import compress
from carotid_marl.scans.scan import Box

MAX_LUMEN_ROWS = 128  # Finer pictures are shrunk to this, since the crops are no finer.
REACH = 1.7  # Of the band around the labels, in lumen heights.
USUAL_LUMEN_MM, USUAL_LUMEN_PX = 6.0, 100.0  # Only to size a crop when neither the labels nor the picture can.
WALL_RISE, MIN_RISE = 0.35, 10  # The other wall starts at this share of its rise over the blood, in grey levels.
AXIS_FROM_WALL = {LI: -0.5, NW: 0.5, MA: -0.62}  # In lumen heights.


class Band(NamedTuple):
    """Square pixels."""

    image: np.ndarray
    walls: Polylines
    axis: np.ndarray  # Row of the lumen's centre in each column.
    lumen: float
    mm_per_px: float  # NaN if unknown.


def _lumen_height(label: LabelledFrame, image: np.ndarray) -> float:
    """From the labels, or else as far as the dark lumen reaches from the one wall that is labelled."""
    x = common_columns(label.walls[NW], label.walls[LI])
    heights = rows_at(x, label.walls[LI]) - rows_at(x, label.walls[NW])
    if (heights > 0).any():
        return float(np.median(heights[heights > 0]))
    usual = USUAL_LUMEN_MM / label.spacing[1] if label.spacing else USUAL_LUMEN_PX
    wall = next(wall for wall in AXIS_FROM_WALL if len(label.walls[wall]))
    x = common_columns(label.walls[wall])
    y = np.interp(x, *label.walls[wall][np.isfinite(label.walls[wall][:, 1])].T)
    distances = np.arange(0.2 * usual, (1.8 if label.spacing else 2.5) * usual)
    rows = (y + np.sign(AXIS_FROM_WALL[wall]) * distances[:, None]).astype(np.float32)
    profile = cv2.remap(image, np.tile(x.astype(np.float32), (len(rows), 1)), rows, cv2.INTER_LINEAR).mean(1)
    rise = profile - np.minimum.accumulate(profile)
    return float(distances[np.argmax(rise >= WALL_RISE * rise.max())]) if rise.max() > MIN_RISE else usual


def cut_band(label: LabelledFrame, image: np.ndarray) -> Band:
    aspect = label.spacing[0] / label.spacing[1] if label.spacing else 1.0
    lumen, (first, last) = _lumen_height(label, image), label.span
    guide = max(AXIS_FROM_WALL, key=lambda wall: np.ptp(label.walls[wall][:, 0]) if len(label.walls[wall]) else -1)
    x, y = label.walls[guide].T
    curve = smooth_curve(x, y, degree=2 if (last - first) * aspect > 2 * lumen else 1)
    centre = curve(np.linspace(first, last, 9)) + AXIS_FROM_WALL[guide] * lumen
    reach, beside = REACH * lumen, REACH * lumen / aspect
    box = Box(int(first - beside), int(centre.min() - reach), int(last + beside), int(centre.max() + reach))
    box = box.within(Box(0, 0, image.shape[1], image.shape[0]))

    shape = np.array([box.right - box.left, box.bottom - box.top])
    size = np.maximum((shape * [aspect, 1] * min(MAX_LUMEN_ROWS / lumen, 1)).round().astype(int), 2)
    zoom = size / shape
    walls = [(wall - box[:2] + 0.5) * zoom - 0.5 for wall in label.walls]
    source_x = (np.arange(size[0]) + 0.5) / zoom[0] - 0.5 + box.left
    inside = np.clip(source_x, first, last)
    axis = curve(inside) + curve.deriv()(inside) * (source_x - inside) + AXIS_FROM_WALL[guide] * lumen
    return Band(
        cv2.resize(box.cut(image), size.tolist(), interpolation=cv2.INTER_AREA),
        walls,
        (axis - box.top + 0.5) * zoom[1] - 0.5,
        lumen * zoom[1],
        label.spacing[1] / zoom[1] if label.spacing else np.nan,
    )


def band_example(band: Band, rng: Generator, settings: CropSettings, augment: bool) -> Example:
    placing = Placing.draw(rng, settings)
    fixed = settings.mm_per_px and np.isfinite(band.mm_per_px)
    scale = settings.mm_per_px / band.mm_per_px if settings.mm_per_px and fixed else band.lumen / placing.lumen_rows
    x = np.concatenate(band.walls)[:, 0]
    slack = max(np.ptp(x) - SIZE * scale * placing.aspect, 0) / 2 + 10 * scale * settings.jitter
    crop = placing.crop((x.min() + x.max()) / 2 + rng.uniform(-slack, slack), band.axis, scale)
    example = cut_example(_augmented(band.image, rng) if augment else band.image, band.walls, crop, band.mm_per_px)
    return mirrored(example) if augment and rng.random() < 0.5 else example


def _augmented(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Another gain, grey map, noise and compression. None of them moves an edge."""
    levels = (np.arange(256) / 255) ** log_uniform(rng, 0.75, 1.35) * rng.uniform(0.75, 1.15) + rng.uniform(-0.03, 0.03)
    image = cv2.LUT(image, (255 * levels.clip(0, 1)).round().astype(np.uint8))
    if rng.random() < 0.3:
        image = cv2.add(image, rng.uniform(1, 5) * rng.standard_normal(image.shape, np.float32), dtype=cv2.CV_8U)
    return compress(image, int(rng.integers(55, 96))) if rng.random() < 0.3 else image
