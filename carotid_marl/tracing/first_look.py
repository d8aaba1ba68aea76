"""The first look at a scan: where the artery is, whether it has plaque, and which stretch to measure."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from carotid_marl.analysis.causes import CAUSES
from carotid_marl.analysis.geometry import LI, MA, NW, smooth_curve
from carotid_marl.errors import RefusedError
from carotid_marl.policies.model import Model
from carotid_marl.scans.options import ScanOptions
from carotid_marl.scans.scan import Box, Scan, Spacing, grey
from carotid_marl.tracing.colour import coloured
from carotid_marl.tracing.locate import MIN_SIDE, Lumen, locate
from carotid_marl.tracing.marks import marked_columns
from carotid_marl.tracing.stretch import Stretch, choose_stretch
from carotid_marl.tracing.trace import Centreline, TracedWalls, lumen_centre, trace

MIN_LUMEN_PX = 24


class View(NamedTuple):
    """The part of the screen that is searched."""

    box: Box
    spacing: Spacing | None
    aspect: float
    insets: list[Box]  # Smaller panels with another scale that lie over it.

    def cut(self, frame: np.ndarray) -> np.ndarray:
        if self.insets:
            frame = frame.copy()
            for inset in self.insets:
                inset.cut(frame)[:] = 0
        return self.box.cut(frame)


@dataclass(frozen=True)
class FirstLook:
    view: View
    centreline: Centreline  # The stretch, in the view's pixels.
    used: np.ndarray  # The centreline's columns that count: seen, and free of plaque.
    stretch: Stretch
    frame: int  # Which of the given frames it rests on.


def views(scan: Scan, options: ScanOptions) -> list[View]:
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


def first_look(
    model: Model, frames: list[np.ndarray], candidates: list[View], columns: tuple[int, int] | None
) -> FirstLook:
    """Works on the clearest of a few frames."""
    view, lumen, likely = _find(model, frames, candidates)
    pictures = [view.cut(frames[index]) for index in likely]
    degree = 2 if (lumen.last - lumen.first) * view.aspect < 4 * lumen.height else 3
    rough = Centreline(lumen.first, lumen.last, smooth_curve(lumen.x, lumen.centre, degree), lumen.height, view.aspect)
    traces = trace(model, pictures, [rough] * len(pictures))
    best = int(np.nan_to_num(traces.spread + (1 - traces.seen) * lumen.height / 20).mean((1, 2)).argmin())

    whole = _refitted(rough, traces.frame(best), lumen, degree)
    found = trace(model, [pictures[best]], [whole]).frame(0)
    common = np.interp(whole.x, lumen.x, lumen.bulb) < 0.5
    drawn = marked_columns(grey(pictures[best]), whole.x, found.walls)
    asked = columns and (max(columns[0] - view.box.left, 0), min(columns[1], view.box.right - 1) - view.box.left)
    stretch = choose_stretch(whole, found, common, drawn, view.spacing[1] if view.spacing else None, asked)
    centreline = replace(whole, first=stretch.first, last=stretch.last)
    return FirstLook(view, centreline, np.interp(centreline.x, whole.x, stretch.usable) >= 0.5, stretch, likely[best])


def _find(model: Model, frames: list[np.ndarray], candidates: list[View]) -> tuple[View, Lumen, list[int]]:
    """The view with the largest, surest artery, its outline, and the frames that show it best."""
    sightings = [
        (lumen, view, index)
        for view in candidates
        for index, lumen in enumerate(locate(model.locator, [grey(view.cut(frame)) for frame in frames], view.aspect))
        if lumen
    ]
    if not sightings:
        odd = coloured(candidates[0].cut(frames[0])[::2, ::2])
        raise RefusedError(CAUSES["colour-no-artery" if odd is not None and odd.mean() > 0.03 else "no-artery"])
    sightings.sort(key=lambda sighting: -sighting[0].score)
    lumen, view, _ = sightings[0]
    if lumen.height < MIN_LUMEN_PX:
        raise RefusedError(f"the lumen is only {lumen.height:.0f} pixels tall; export the scan at full resolution")
    return view, lumen, [index for _, other, index in sightings if other is view][:3]


def _refitted(centreline: Centreline, found: TracedWalls, lumen: Lumen, degree: int) -> Centreline:
    """The centreline centred and scaled on the agents' walls, so that the locator's errors do not reach the result."""
    seen = (found.seen[[NW, MA]] > 0.5).all(0)
    common = seen & (np.interp(centreline.x, lumen.x, lumen.bulb) < 0.5)
    if common.sum() < 8:
        return centreline
    height = float(np.median((found.walls[LI] - found.walls[NW])[common]))
    if not 0.6 < height / centreline.lumen < 1.5:
        raise RefusedError(CAUSES["walls"])
    centre = np.where(seen, lumen_centre(found.walls), centreline.axis(centreline.x))
    return replace(centreline, axis=smooth_curve(centreline.x, centre, degree), lumen=height)
