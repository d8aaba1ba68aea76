"""The 256×256 view of the artery that the agents work in."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

SIZE = 256
KEYPOINTS = 5
COLUMN_SETS = 5  # Interleaved sets of five keypoints. Together they give the dense contour.
CENTRE_SET = COLUMN_SETS // 2  # The set at the centres of the five bands.
COLUMNS = (np.arange(KEYPOINTS * COLUMN_SETS) + 0.5) * SIZE / (KEYPOINTS * COLUMN_SETS) - 0.5
KEYPOINT_COLUMNS = COLUMNS[CENTRE_SET::COLUMN_SETS]
CENTRE_ROW = 130.0
LUMEN_ROWS = 100.0  # The working scale: 0.06 mm/px for a 6 mm lumen.


@dataclass(frozen=True)
class Crop:
    """Where a crop lies in its source image.

    Columns slide up or down to follow the vessel. Unlike a rotation, that keeps them along the beam.
    """

    x: np.ndarray  # Source x of each crop column.
    centre: np.ndarray  # Source y of CENTRE_ROW in each crop column.
    scale: float  # Source rows per crop row.

    @staticmethod
    def columns_between(first: float, last: float) -> np.ndarray:
        """The `x` that puts the outermost contour points at source columns `first` and `last`."""
        return first + (np.arange(SIZE) - COLUMNS[0]) * (last - first) / np.ptp(COLUMNS)

    @cached_property
    def contour_x(self) -> np.ndarray:
        return np.interp(COLUMNS, np.arange(SIZE), self.x)

    @cached_property
    def _contour_centre(self) -> np.ndarray:
        return np.interp(COLUMNS, np.arange(SIZE), self.centre)

    @cached_property
    def _maps(self) -> tuple[np.ndarray, np.ndarray]:
        depth = (np.arange(SIZE, dtype=np.float32)[:, None] - CENTRE_ROW) * np.float32(self.scale)
        return np.tile(self.x.astype(np.float32), (SIZE, 1)), self.centre.astype(np.float32) + depth

    @cached_property
    def _cornered(self) -> tuple[int, int, "Crop"]:
        left, top = (max(int(coordinates.min() - 4 * self.scale), 0) for coordinates in self._maps)
        return left, top, Crop(self.x - left, self.centre - top, self.scale)

    def source_area(self, image: np.ndarray) -> tuple[np.ndarray, "Crop"]:
        """The part of `image` that the crop needs, and the same crop within that part."""
        left, top, inside = self._cornered
        width, height = inside.x[-1] + 4 * self.scale, inside.centre.max() + (SIZE - CENTRE_ROW + 4) * self.scale
        area = image[top : top + int(height) + 2, left : left + int(width) + 2]
        return (area, inside) if area.size else (image, self)

    def cut(self, image: np.ndarray) -> np.ndarray:
        if self.scale > 1.5:  # Shrinking would alias the speckle.
            image = cv2.GaussianBlur(image, (0, 0), 0.35 * self.scale)
        return cv2.remap(image, *self._maps, cv2.INTER_LINEAR)

    def to_source(self, rows: np.ndarray) -> np.ndarray:
        return self._contour_centre + (rows - CENTRE_ROW) * self.scale

    def from_source(self, y: np.ndarray) -> np.ndarray:
        return (y - self._contour_centre) / self.scale + CENTRE_ROW
