"""The parts of a screen that hold a B-mode picture."""

from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from carotid_marl.analysis.geometry import runs, without_scraps
from carotid_marl.errors import RefusedError
from carotid_marl.scans.options import ScanOptions
from carotid_marl.scans.scan import Box, Scan, Spacing, grey

MIN_SIDE = 32
MIN_PANEL_WIDTH = 64
TEXTURE_WINDOW = (15, 15)
SPECKLED_SHARE = (0.3, 0.12)  # Of a window's pixels differ a little from the next one down, and across.
SHARPEST_ECHO = 50  # Grey levels from one pixel to the next.
SEAM_STEP, SEAM_CONTRAST = 5.0, 1.8  # Times the usual change to the next column, and to one a little further on.
MIN_GAP = 5  # Columns between two panels. Fewer may be a cursor's line.
DARK_ROWS = 24  # Kept above and below, since a faint wall has little texture.


class View(NamedTuple):
    """A part of the screen, as it is searched and traced."""

    box: Box
    spacing: Spacing | None
    aspect: float
    insets: list[Box]  # Smaller panels with another scale that lie over it.
    mirrored: bool = False

    def cut(self, frame: np.ndarray) -> np.ndarray:
        if self.insets:
            frame = frame.copy()
            for inset in self.insets:
                inset.cut(frame)[:] = 0
        return self.box.cut(frame)[:, :: -1 if self.mirrored else 1]

    def source_x(self, x: np.ndarray) -> np.ndarray:
        return self.box.right - 1 - x if self.mirrored else x + self.box.left

    def own_columns(self, columns: tuple[int, int]) -> tuple[float, float]:
        """Source columns in the view's own pixels, as far as they lie inside it."""
        x = np.clip(columns, self.box.left, self.box.right - 1)
        first, last = sorted(self.box.right - 1 - x if self.mirrored else x - self.box.left)
        return first, last


def region_views(scan: Scan, options: ScanOptions) -> list[View]:
    """The file's own panels, within `--roi`."""
    wanted = scan.box
    if options.roi:
        x, y, width, height = options.roi
        wanted = Box(x, y, x + width, y + height)
    result = []
    for region in scan.regions:
        box = region.box.within(wanted)
        if options.columns and not box.left <= np.mean(options.columns) < box.right:
            continue
        if min(box.right - box.left, box.bottom - box.top) >= MIN_SIDE:
            insets = [o.box for o in scan.regions if o.box.area < region.box.area and o.box.within(box).area]
            aspect = region.spacing[0] / region.spacing[1] if region.spacing else scan.aspect
            result.append(View(box, region.spacing, aspect, insets))
    if not result:
        asked = options.roi or options.columns
        raise RefusedError("--roi or --columns misses the B-mode picture" if asked else "the picture is too small")
    return result


def _speckled(picture: np.ndarray) -> np.ndarray:
    """Tissue changes a little at nearly every pixel. Borders, text and grey bars are flat, sharp or even across."""
    down, across = (
        cv2.inRange(cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones(shape, np.uint8)), 2, 2 * SHARPEST_ECHO)
        for shape in ((3, 1), (1, 3))
    )
    around = [
        cv2.blur(gentle, TEXTURE_WINDOW) > 255 * share
        for gentle, share in zip((down, across), SPECKLED_SHARE, strict=True)
    ]
    return (down > 0) & around[0] & around[1]


def _seam(picture: np.ndarray) -> int | None:
    """The column near the middle where two pictures meet with no margin between them."""
    layers = cv2.resize(picture, (picture.shape[1], max(len(picture) // 6, 1)), interpolation=cv2.INTER_AREA).astype(
        int
    )
    step, across = (np.abs(layers[:, reach:] - layers[:, :-reach]).mean(0) for reach in (1, 9))
    middle = np.arange(int(0.4 * len(step)), int(0.6 * len(step)))
    x = int(middle[step[middle].argmax()])
    # A drawn line is as sharp, but the tissue carries on beyond it.
    meets = step[x] > SEAM_STEP * np.median(step) and across[x - 4] > SEAM_CONTRAST * np.median(across)
    return x + 1 if meets else None


def panel_views(view: View, frame: np.ndarray) -> list[View]:
    """The pictures of tissue that stand side by side in a view, without what surrounds them."""
    picture = np.ascontiguousarray(grey(view.cut(frame)))
    speckled, boxes = _speckled(picture), []
    depth = speckled.sum(0)
    for run in runs(~without_scraps(depth < max(0.03 * depth.max(), 1), MIN_GAP)):
        rows = np.flatnonzero(speckled[:, run].mean(1) > 0.08)
        if run.stop - run.start >= MIN_PANEL_WIDTH and len(rows) >= MIN_SIDE:
            seam = _seam(picture[rows[0] : rows[-1], run])
            edges = [run.start, *([run.start + seam] if seam else []), run.stop]
            boxes += [(left, rows[0] - DARK_ROWS, right, rows[-1] + DARK_ROWS) for left, right in pairwise(edges)]
    corner = np.tile(view.box[:2], 2)
    return [view._replace(box=Box(*(corner + box).tolist()).within(view.box)) for box in boxes] or [view]
