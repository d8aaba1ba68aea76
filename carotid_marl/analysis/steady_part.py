"""The longest part of a loop in which the picture is live, and shows one vessel at one scale."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from carotid_marl.analysis.geometry import runs
from carotid_marl.analysis.thresholds import Thresholds

ASSUMED_FPS = 30.0  # Only sizes windows, in loops without frame times.
REPEAT_SHARE, REPEAT_LEVELS = 0.2, 0.02  # Of a live frame's change, and in grey levels. Compression adds a little.
LEVEL_WINDOW_S, MIN_LEVEL_S = 2.0, 0.9  # A median over about a beat or more does not follow the pulse.
JUMP_OVER_USUAL = 4.0  # In how unlike two frames are.
LEVEL_STEP_S = MIN_GAP_S = 0.25


class SteadyPart(NamedTuple):
    frames: range
    events: list[str]  # What happened outside it.


def clock(time_s: np.ndarray) -> np.ndarray:
    return time_s if np.isfinite(time_s).all() else np.arange(len(time_s)) / ASSUMED_FPS


def repeated_frames(frames: np.ndarray) -> np.ndarray:
    """Those that show the picture of the frame before, as when a screen is recorded faster than the probe scans."""
    change = np.where(frames["cause"] == "lost", np.nan, frames["picture_change"])
    known = change[np.isfinite(change) & np.roll(frames["cause"] != "lost", 1) & (change > REPEAT_LEVELS)]
    live = np.quantile(known, 0.85) if len(known) > 2 else 0
    return frames["picture_change"] <= max(REPEAT_SHARE * live, REPEAT_LEVELS)


def _level_change(t: np.ndarray, lumen: np.ndarray, index: int) -> float:
    """Between the frames before `index` and those from it on."""
    first, last = np.searchsorted(t, [t[index - 1] - LEVEL_WINDOW_S, t[index] + LEVEL_WINDOW_S])
    before, after = lumen[first:index], lumen[index:last]
    if min(t[index - 1] - t[first], t[last - 1] - t[index]) < MIN_LEVEL_S:  # Then only what no pulse can explain.
        return (
            max(after.min() / before.max(), before.min() / after.max(), 1) - 1
            if min(len(before), len(after)) > 2
            else 0
        )
    return abs(np.median(after) / np.median(before) - 1)


def _cuts(t: np.ndarray, lumen: np.ndarray, unlike: np.ndarray, after_gap: np.ndarray, limits: Thresholds) -> list[int]:
    """Among measured live frames, those that start another view."""
    if len(t) < 4:
        return []
    jumps = ~after_gap & (unlike > JUMP_OVER_USUAL * np.quantile(unlike, 0.75) + 0.01)
    regular = np.flatnonzero(np.diff(t // LEVEL_STEP_S)) + 1
    scores = {}
    for index in np.union1d(np.flatnonzero(jumps[1:] | after_gap[1:]) + 1, regular).tolist():
        sudden = jumps[index] or after_gap[index]
        scores[index] = _level_change(t, lumen, index) / (
            limits.sudden_change_share if sudden else limits.gradual_change_share
        )
        if (
            jumps[index]
            and unlike[index] > 1 - limits.sudden_likeness
            and not jumps[max(index - 3, 0) : index + 4].sum() > 1
        ):
            scores[index] += 2
    cuts: list[int] = []
    for index in sorted(scores, key=lambda index: -scores[index]):
        if scores[index] >= 1 and all(abs(t[index] - t[cut]) > LEVEL_WINDOW_S for cut in cuts):
            if not (jumps[index] or after_gap[index]):  # The median places it only roughly.
                near = np.flatnonzero(np.abs(t - t[index]) <= LEVEL_WINDOW_S / 2)
                offsets = np.cumsum(lumen[near] - lumen[near].mean())
                index = int(near[min(np.abs(offsets).argmax() + 1, len(near) - 1)])
            cuts.append(index)
    return sorted(cuts)


def steady_part(frames: np.ndarray, lumen_px: np.ndarray, limits: Thresholds) -> SteadyPart:
    """`lumen_px` is NaN in the frames that are not measured."""
    t, repeated, measured = clock(frames["time_s"]), repeated_frames(frames), np.isfinite(lumen_px)
    live, events = np.ones(len(frames), bool), []
    for run in runs(repeated & measured):
        if t[run.stop - 1] - t[run.start - 1] >= limits.freeze_s:
            live[run] = False
            events.append(f"the picture is frozen in frames {run.start} to {run.stop - 1}")
    shown = np.flatnonzero(measured & ~repeated)
    after_gap = np.diff(np.cumsum(np.diff(t, prepend=0) * ~measured)[shown], prepend=0) >= MIN_GAP_S
    # Any picture is unlike that of a lifted probe.
    unlike = np.nan_to_num(1 - frames["picture_likeness"][shown]) * measured[shown - 1]
    starts = shown[_cuts(t[shown], lumen_px[shown], unlike, after_gap, limits)].tolist()
    events += [f"the depth or the vessel changes at frame {start}" for start in starts]
    parts = [
        range(first, stop)
        for run in runs(live)
        for first, stop in pairwise([run.start, *(start for start in starts if run.start < start < run.stop), run.stop])
    ]
    return SteadyPart(max(parts, key=lambda part: measured[part].sum(), default=range(0)), events)
