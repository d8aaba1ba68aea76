"""The first look at a scan: where the artery is, what all of it shows, and which stretch to measure."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from carotid_marl.analysis.bulb import find_bulb
from carotid_marl.analysis.causes import CAUSES
from carotid_marl.analysis.geometry import LI, MA, NW, smooth_curve
from carotid_marl.analysis.record import WholeArtery
from carotid_marl.analysis.stretch import choose_stretch
from carotid_marl.analysis.thresholds import Thresholds
from carotid_marl.errors import RefusedError
from carotid_marl.policies.model import Model
from carotid_marl.scans.options import ScanOptions
from carotid_marl.scans.scan import grey
from carotid_marl.tracing.colour import coloured
from carotid_marl.tracing.locate import Lumen, locate
from carotid_marl.tracing.trace import Centreline, TracedWalls, lumen_centre, trace
from carotid_marl.tracing.views import View, panel_views
from carotid_marl.tracing.visibility import judge_artery, outer_diameter

LIKELY_FRAMES = 3
UPSIDE_DOWN_LOG_ODDS = 1.0


@dataclass(frozen=True)
class FirstLook:
    view: View
    artery: WholeArtery  # In the view's pixels, like the next.
    centreline: Centreline  # Of the stretch.
    used: np.ndarray  # Its columns that count: seen, and free of plaque and marks.
    no_cimt: str  # The cause, if the far wall is not fit for a CIMT.
    bulb_x: float | None
    frame: int  # Which of the given frames it rests on.
    other_panels: list[View]  # That show an artery too.


class Sighting(NamedTuple):
    view: View
    lumen: Lumen
    frames: list[int]  # Those that show it best.


def first_look(
    model: Model, frames: list[np.ndarray], regions: list[View], options: ScanOptions, limits: Thresholds
) -> FirstLook:
    """Works on the clearest of a few frames, in the panel with the largest, surest artery that can be measured."""
    brightest = frames[int(np.argmax([frame[::8, ::8].mean() for frame in frames]))]
    views = [view for region in regions for view in panel_views(region, brightest)]
    if columns := options.columns:
        views = [min(views, key=lambda view: max(view.box.left - np.mean(columns), np.mean(columns) - view.box.right))]
    sightings = sorted(filter(None, (_sighting(model, frames, view) for view in views)), key=lambda s: -s.lumen.score)
    refusals = []
    for sighting in sightings:
        try:
            found = _look(model, frames, _facing_one_way(sighting), options, limits)
            return replace(found, other_panels=[other.view for other in sightings if other is not sighting])
        except RefusedError as error:
            refusals.append(error)
    if refusals:
        raise refusals[0]
    odd = coloured(np.ascontiguousarray(regions[0].cut(frames[0])[::2, ::2]))
    raise RefusedError(CAUSES["colour-no-artery" if odd is not None and odd.mean() > 0.03 else "no-artery"])


def _sighting(model: Model, frames: list[np.ndarray], view: View) -> Sighting | None:
    lumens = locate(model.locator, [grey(view.cut(frame)) for frame in frames], view.aspect)
    found = sorted(((lumen, index) for index, lumen in enumerate(lumens) if lumen), key=lambda pair: -pair[0].score)
    return Sighting(view, found[0][0], [index for _, index in found[:LIKELY_FRAMES]]) if found else None


def _facing_one_way(sighting: Sighting) -> Sighting:
    """The artery always descends to the right, so a picture and its mirror image give the agents the same pixels."""
    view, lumen, frames = sighting
    if np.polyfit(lumen.x, lumen.centre, 1)[0] >= 0:
        return sighting
    return Sighting(view._replace(mirrored=True), lumen.mirrored(view.box.right - view.box.left), frames)


def _look(
    model: Model, frames: list[np.ndarray], sighting: Sighting, options: ScanOptions, limits: Thresholds
) -> FirstLook:
    view, lumen, likely = sighting
    if lumen.height < limits.min_lumen_px:
        raise RefusedError(f"the lumen is only {lumen.height:.0f} pixels tall; export the scan at full resolution")
    if lumen.upside_down > UPSIDE_DOWN_LOG_ODDS:
        raise RefusedError(CAUSES["upside-down"])
    pictures = [view.cut(frames[index]) for index in likely]
    degree = 2 if (lumen.last - lumen.first) * view.aspect < 4 * lumen.height else 3
    rough = Centreline(lumen.first, lumen.last, smooth_curve(lumen.x, lumen.centre, degree), lumen.height, view.aspect)
    traces = trace(model, pictures, [rough] * len(pictures), roughly=True)
    doubt = np.nan_to_num(traces.spread[:, : MA + 1]) + (1 - traces.seen) * lumen.height / 20
    best = int(doubt.mean((1, 2)).argmin())

    whole = _refitted(rough, traces.frame(best), lumen, degree)
    found, common = trace(model, [pictures[best]], [whole]).frame(0), np.interp(whole.x, lumen.x, lumen.bulb) < 0.5
    if bulb := find_bulb(whole.x, outer_diameter(whole, found, limits), ~common, whole.lumen / view.aspect, limits):
        common = bulb.common(whole.x)
    artery, visible = judge_artery(np.ascontiguousarray(grey(pictures[best])), whole, found, common, limits)
    if len(pictures) > 1:  # In a loop, the stretch should be clear in the other frames too.
        visible = visible._replace(cost=visible.cost + np.interp(whole.x, rough.x, doubt.sum(1).mean(0) / lumen.height))
    row_mm, asked = view.spacing and view.spacing[1], options.columns and view.own_columns(options.columns)
    by_protocol = (bulb, options.protocol) if bulb and options.protocol != "clearest" else None
    stretch = choose_stretch(artery, visible, view.aspect, row_mm, asked, by_protocol, limits)
    centreline = replace(whole, first=stretch.first, last=stretch.last)
    used = np.interp(centreline.x, whole.x, stretch.usable) >= 0.5
    return FirstLook(view, artery, centreline, used, stretch.no_cimt, bulb and bulb.x, likely[best], [])


def _refitted(centreline: Centreline, found: TracedWalls, lumen: Lumen, degree: int) -> Centreline:
    """The centreline centred and scaled on the walls, so that the locator's errors do not reach the result."""
    seen = (found.seen[[NW, MA]] > 0.5).all(0)
    common = seen & (np.interp(centreline.x, lumen.x, lumen.bulb) < 0.5)
    if common.sum() < 8:
        return centreline
    height = float(np.median((found.walls[LI] - found.walls[NW])[common]))
    if not 0.6 < height / centreline.lumen < 1.5:
        raise RefusedError(CAUSES["walls"])
    centre = np.where(seen, lumen_centre(found.walls), centreline.axis(centreline.x))
    return replace(centreline, axis=smooth_curve(centreline.x, centre, degree), lumen=height)
