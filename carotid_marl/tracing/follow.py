"""Measuring the chosen stretch in frame after frame."""

import numpy as np

from carotid_marl.analysis.geometry import NW
from carotid_marl.analysis.record import blank_frames
from carotid_marl.analysis.thresholds import Thresholds
from carotid_marl.policies.model import Model
from carotid_marl.scans.scan import Frame, grey
from carotid_marl.tracing.first_look import FirstLook
from carotid_marl.tracing.frames import judge_frames
from carotid_marl.tracing.locate import locate
from carotid_marl.tracing.trace import Centreline, trace

RECENTRE = 0.08  # The crop follows the artery once it is this share of a lumen off centre.
OFF_CENTRE = 0.24  # Past this, a frame is measured again in a crop of its own.

Measured = tuple[np.ndarray, np.ndarray]  # The frames' rows, and their walls.


def measure_frames(
    model: Model, found: FirstLook, limits: Thresholds, centreline: Centreline, batch: list[Frame]
) -> Measured:
    """Looks for the artery again in the frames where it is not on `centreline`."""

    def picture(index: int) -> np.ndarray:
        return found.view.cut(batch[index].decode())

    traced = trace(model, map(picture, range(len(batch))), [centreline] * len(batch))
    frames, walls = judge_frames(traced, found, model.description.intervals, limits)
    again = np.flatnonzero(
        (frames["cause"] == "lost") | (np.abs(_drift(found, centreline, walls)) > OFF_CENTRE)
    ).tolist()
    if again:
        lumens = locate(model.locator, [grey(picture(index)) for index in again], centreline.aspect)
        moved = {
            index: centreline.shifted(lumen.x, lumen.centre)
            for index, lumen in zip(again, lumens, strict=True)
            if lumen
        }
        frames[again], walls[again] = blank_frames(len(again), "lost"), np.nan
        if moved:
            traced = trace(model, map(picture, moved), list(moved.values()))
            frames[list(moved)], walls[list(moved)] = judge_frames(traced, found, model.description.intervals, limits)
    return frames, walls


def followed(found: FirstLook, centreline: Centreline, latest: Measured) -> Centreline:
    """The centreline for the next frames."""
    walls = latest[1]
    recent = walls[np.isfinite(walls[:, NW, 0])][-5:]
    if len(recent) and abs(np.median(_drift(found, centreline, recent))) > RECENTRE:
        return centreline.shifted(centreline.x, np.median(recent[:, :2].mean(1), 0))
    return centreline


def _drift(found: FirstLook, centreline: Centreline, walls: np.ndarray) -> np.ndarray:
    """How far each frame's lumen lies from the centreline, in lumen heights."""
    return (walls[:, :2].mean(1) - centreline.axis(centreline.x))[:, found.used].mean(1) / centreline.lumen
