"""Heart beats in a diameter waveform."""

from bisect import bisect
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from carotid_marl.analysis.steady_part import clock
from carotid_marl.analysis.thresholds import DEFAULT_THRESHOLDS, Thresholds

MIN_BEAT_FRAMES = 4
SWING_WINDOW_S = 2.0  # Long enough for a beat, and short against drift.
RIPPLE, CLEAR_RISE = 0.15, 0.4  # Of the swing. A dicrotic wave lies between the two.
PLATEAU_S = 0.3  # A rise that pauses for longer has ended, even if drift hides its fall.
ROOM_FOR_A_BEAT = 0.7  # Of the usual length, on both sides of a weak upstroke.
MAX_RISE_SHARE = 0.45  # Of a beat. An artery fills faster than it empties; a shaking hand makes even waves.
FOOT_SLOPE = 0.12  # Of the upstroke's steepest.
MAX_GAP = 0.2  # Of a beat. A longer run of missing frames could hide its foot, its peak or a whole other beat.
ODD_DISTENSION = 2.0  # Times the usual one, or that much less.
IMPOSSIBLE = "too short or too long"


class Beat(NamedTuple):
    """From the foot of one upstroke to that of the next."""

    foot: int
    peak: int
    distension_px: float
    length_s: float  # NaN without frame times, or if frames are missing that could hide another beat.
    left_out: str  # Why its diameters are not used, if they are not.


class Upstroke(NamedTuple):
    foot: int
    peak: int
    rise: float
    time: float  # At which it is half way. It is steep, so this times a beat best.


def _turns(t: np.ndarray, y: np.ndarray, least: float) -> list[tuple[int, int]]:
    """Each trough and the peak after it, passing over smaller ripples. The last may be cut short by the loop's end."""
    turns, low, high = [], 0, -1
    for index, value in enumerate(values := y.tolist()):
        if high < 0:
            low = index if value <= values[low] else low
            high = index if value - values[low] >= least else high
        elif value > values[high]:
            high = index
        elif values[high] - value >= least or t[index] - t[high] > PLATEAU_S:
            turns.append((low, high))
            low, high = index, -1
    return turns + [(low, high)] * (high >= 0)


def _upstroke(t: np.ndarray, y: np.ndarray, trough: int, crest: int, limits: Thresholds) -> Upstroke:
    """The steep part of a rise, which drift may lengthen at either end."""
    stride = max(int(0.04 / np.median(np.diff(t[trough : crest + 1]))), 1) if crest - trough > 3 else 1
    stride = min(stride, crest - trough)
    part = slice(trough, crest + 1)
    slopes = (y[part][stride:] - y[part][:-stride]) / (t[part][stride:] - t[part][:-stride])
    steepest = int(slopes.argmax())
    flat = np.flatnonzero(slopes[:steepest] < FOOT_SLOPE * slopes[steepest])
    start = trough + (int(flat[-1]) + 1 if len(flat) else 0)
    earliest = max(int(np.searchsorted(t, t[start] - 0.06)), trough)
    foot = earliest + int(y[earliest : start + stride].argmin())
    last = min(max(int(np.searchsorted(t, t[foot] + limits.longest_upstroke_s)), trough + steepest + stride), crest)
    peak = foot + int(y[foot : last + 1].argmax())
    half = foot + int(np.flatnonzero(y[foot : peak + 1] <= (y[foot] + y[peak]) / 2)[-1])
    time = np.interp((y[foot] + y[peak]) / 2, y[half : half + 2], t[half : half + 2])
    return Upstroke(foot, peak, y[peak] - y[foot], float(time))


def _crest(t: np.ndarray, y: np.ndarray, peak: int) -> float:
    """The top of the parabola through a peak and its neighbours, since a slow probe seldom catches a peak or a foot."""
    if not 0 < peak < len(y) - 1 or y[peak] < max(y[peak - 1], y[peak + 1]) or y[peak - 1] == y[peak + 1] == y[peak]:
        return y[peak]
    curvature, slope, height = np.polyfit(t[peak - 1 : peak + 2] - t[peak], y[peak - 1 : peak + 2], 2)
    return min(height - slope**2 / (4 * curvature), y[peak] + (y[peak] - min(y[peak - 1], y[peak + 1])) / 8)


def _upstrokes(t: np.ndarray, y: np.ndarray, timed: bool, limits: Thresholds) -> list[Upstroke]:
    windows = int(np.clip(np.ptp(t) // SWING_WINDOW_S, 1, len(y)))
    swing = np.median([np.ptp(part) for part in np.array_split(y, windows)])
    found = [_upstroke(t, y, *turn, limits) for turn in _turns(t, y, RIPPLE * swing)] if swing else []
    clear: list[Upstroke] = []
    for each in (each for each in found if each.rise >= CLEAR_RISE * swing):
        if not clear or each.time - clear[-1].time >= 60 / limits.possible_bpm[1] or not timed:
            clear.append(each)
    if len(clear) < 2:
        return []
    # A weak upstroke counts where the rhythm leaves room for it.
    times = [each.time for each in clear]
    room = ROOM_FOR_A_BEAT * np.quantile(np.diff(times), 0.4, method="lower")
    for each in sorted(found, key=lambda each: -each.rise):
        place = bisect(times, each.time)
        if min(abs(each.time - other) for other in times[max(place - 1, 0) : place + 1]) >= room and 0 < place < len(
            times
        ):
            clear.insert(place, each)
            times.insert(place, each.time)
    return clear


def find_beats(
    diameter: np.ndarray,
    time_s: np.ndarray,
    step_error: np.ndarray | None = None,
    repeated: np.ndarray | None = None,
    limits: Thresholds = DEFAULT_THRESHOLDS,
) -> list[Beat]:
    """`diameter` is NaN where it is unknown. `step_error` is the tracker's, where the waveform rests on tracking."""
    frame, timed = np.flatnonzero(np.isfinite(diameter)), bool(np.isfinite(time_s).all())
    unknown_s = np.cumsum(np.diff(clock(time_s), prepend=0) * np.isnan(diameter))
    frame = frame if repeated is None else frame[~repeated[frame]]
    frame = frame[np.diff(clock(time_s)[frame], prepend=-np.inf) > 0]
    if len(frame) < MIN_BEAT_FRAMES + 2:
        return []
    y, t = diameter[frame], clock(time_s)[frame]
    upstrokes = _upstrokes(t, y, timed, limits)
    if len(upstrokes) < 2:
        return []

    errors = np.zeros(0) if step_error is None else step_error[frame][np.isfinite(step_error[frame])]
    rise, rise_frames, rise_s = np.median([(u.rise, u.peak - u.foot, t[u.peak] - t[u.foot]) for u in upstrokes], 0)
    if tracked := len(errors) > len(y) / 2:
        noise = np.median(errors) * np.sqrt(rise_frames)
    else:
        noise = np.median(np.abs(np.diff(y, 2))) / (0.6745 * np.sqrt(6))
    usual = np.quantile(np.diff([upstroke.time for upstroke in upstrokes]), 0.5, method="lower")
    if rise < max(limits.min_upstroke_to_noise * noise, limits.min_strain * np.median(y)):
        return []
    if rise_s - np.median(np.diff(t)) / 2 > MAX_RISE_SHARE * usual:
        return []

    beats, upside_down = [], -y
    for this, following in pairwise(upstrokes):
        length, missing = (
            following.time - this.time,
            np.diff(unknown_s[frame[max(this.foot - 1, 0) : following.foot + 2]]).max(),
        )
        possible = following.foot - this.foot >= MIN_BEAT_FRAMES and (
            not timed or limits.possible_bpm[0] <= 60 / length <= limits.possible_bpm[1]
        )
        broken = missing > MAX_GAP * min(length, usual)
        started = this.foot == 0 and y[0] > np.median([y[other.foot] for other in upstrokes[1:]]) + 0.1 * rise
        reasons = {
            "frames are missing": broken,
            IMPOSSIBLE: not possible,
            "the loop starts within its upstroke": started,
            "its distension is unlike the others'": abs(np.log(this.rise / rise)) > np.log(ODD_DISTENSION),
        }
        counted = timed and possible and not broken and not started
        # A foot is shallow, so between placed walls its parabola would follow their noise.
        distension = _crest(t, y, this.peak) + (_crest(t, upside_down, this.foot) if tracked else -y[this.foot])
        left_out = next((reason for reason, holds in reasons.items() if holds), "")
        beats.append(
            Beat(int(frame[this.foot]), int(frame[this.peak]), distension, length if counted else np.nan, left_out)
        )
    return beats if any(beat.left_out != IMPOSSIBLE for beat in beats) else []


def is_irregular(lengths_s: np.ndarray, frame_s: float, limits: Thresholds) -> bool:
    """By more than the frame rate could blur it."""
    return bool((np.abs(np.diff(lengths_s)) > limits.irregular_share * lengths_s[:-1] + frame_s).any())
