"""The diameter over time: the walls' tracked echoes give its changes, and the placed walls its level."""

from typing import NamedTuple

import numpy as np

from carotid_marl.analysis.geometry import runs

ANCHOR_S = 0.8  # Slower changes come from the placed walls, so tracking cannot drift.
ANCHOR_STEP_S = 0.2
USUAL_LUMEN_GAIN = 1.2  # A wall keeps its volume, so it thins as it stretches.
LUMEN_GAIN_SPREAD, LUMEN_GAIN_RANGE = 0.25, (1.0, 1.6)
UPSTROKE_S = 0.25
MIN_SHARED = 0.5  # Of the tracked movement, which the placed walls must make too.
MIN_ANCHORS = 3
MAX_BRIDGED_S = 0.11
MAX_HELD_S = 2.0  # How far from a placed wall the echoes alone are believed.


class Waveform(NamedTuple):
    lumen_px: np.ndarray  # NaN where it is unknown.
    # The lumen's change over the adventitias', which is above 1 where the wall thins. NaN if they were not followed.
    lumen_gain: float


def _slow_part(t: np.ndarray, values: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """A running mean of the anchors' values, on a coarse grid so that its cost grows only with the loop's length."""
    cell = ((t - t[0]) / ANCHOR_STEP_S).round().astype(int).clip(0)
    reach = int(3 * ANCHOR_S / ANCHOR_STEP_S)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) * ANCHOR_STEP_S / ANCHOR_S) ** 2)
    total, count, when = (
        np.convolve(np.bincount(cell[anchors], weights, cell.max() + 1), kernel)[reach:-reach]
        for weights in (values[anchors], None, t[anchors])
    )
    return np.interp(t, when[count > 0] / count[count > 0], total[count > 0] / count[count > 0])


def _steady_drift(t: np.ndarray, apart: np.ndarray) -> np.ndarray | float:
    """Of the tracked walls from the placed ones. A running mean would leave it in at both ends of a loop."""
    known = np.flatnonzero(np.isfinite(apart))
    early, late = known[: len(known) // 2], known[len(known) - len(known) // 2 :]
    span = np.median(t[late]) - np.median(t[early])
    return (t - t[0]) * (np.median(apart[late]) - np.median(apart[early])) / span if span >= ANCHOR_S else 0.0


def _bridged(t: np.ndarray, lumen: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """A frame or two of doubt is blur, which misleads tracking too."""
    for run in runs(~anchors):
        ends = [run.start - 1, run.stop]
        if run.start and run.stop < len(t) and np.ptp(t[ends]) <= MAX_BRIDGED_S:
            lumen[run] = np.where(np.isnan(lumen[run]), np.nan, np.interp(t[run], t[ends], lumen[ends]))
    return lumen


def _outlier_limit(errors: np.ndarray, deviations: float) -> float:
    return max(deviations * float(np.median(np.abs(errors - np.median(errors)))), 0.1)


def _lumen_gain(t: np.ndarray, tracked: np.ndarray, placed: np.ndarray) -> float:
    """From changes over an upstroke's length, in which the pulse moves most and tracking has little time to stray."""
    later = np.searchsorted(t, t + UPSTROKE_S).clip(max=len(t) - 1)
    echoes, walls = tracked[later] - tracked, placed[later] - placed
    overlap, gain = 1.5 * np.median(later - np.arange(len(t))), USUAL_LUMEN_GAIN
    for _ in range(4):  # Huber's fit, drawn to the usual gain as far as the walls are noisy.
        errors = walls - gain * echoes
        limit = _outlier_limit(errors, 2.2)
        weighted = echoes * limit / np.maximum(np.abs(errors), limit)
        prior = overlap * (limit / 1.5 / LUMEN_GAIN_SPREAD) ** 2
        gain = (weighted @ walls + prior * USUAL_LUMEN_GAIN) / (weighted @ echoes + prior)
    return float(np.clip(gain, *LUMEN_GAIN_RANGE))


def anchored_waveform(t: np.ndarray, cald_px: np.ndarray, widening_px: np.ndarray) -> Waveform:
    """`cald_px` is NaN in frames that are not trusted, and `widening_px` where tracking lost the echoes."""
    tracked, anchors = np.nancumsum(widening_px), np.isfinite(cald_px)
    pieces = [slice(max(run.start - 1, 0), run.stop) for run in runs(np.isfinite(widening_px))]
    pieces = [piece for piece in pieces if anchors[piece].sum() >= MIN_ANCHORS]
    for piece in pieces:
        tracked[piece] -= _steady_drift(t[piece], tracked[piece] - cald_px[piece])

    def slow(values: np.ndarray) -> np.ndarray:
        result = np.full(len(t), np.nan)
        for piece in pieces:
            result[piece] = _slow_part(t[piece], values[piece], anchors[piece])
        return result

    pulse, placed = tracked - slow(tracked), cald_px - slow(cald_px)
    both = np.isfinite(pulse + placed)
    if both.sum() < 3:
        return Waveform(cald_px.copy(), np.nan)
    gain, power = _lumen_gain(t[both], pulse[both], placed[both]), pulse[both] @ pulse[both] + 1e-9
    shared = placed[both] @ pulse[both] / power
    if misled := shared + 2 * np.sqrt(3 * np.var((placed - shared * pulse)[both]) / power) < MIN_SHARED:
        gain = max(shared, 0.01)  # The echoes moved and the walls surely did not.
    tamed, off = cald_px.copy(), (placed - gain * pulse)[both]  # A misplaced frame must not pull the level.
    tamed[both] += off.clip(-(limit := _outlier_limit(off, 4)), limit) - off
    lumen = slow(tamed) + gain * pulse
    nearest = _to_nearest(t, t[anchors])
    if both.sum() < anchors.sum() / 2:  # Otherwise a frame that tracking lost is more likely misplaced than not.
        lumen = np.where(np.isnan(lumen), cald_px, lumen)
    return Waveform(np.where(nearest <= MAX_HELD_S, _bridged(t, lumen, anchors), np.nan), np.nan if misled else gain)


def _to_nearest(t: np.ndarray, others: np.ndarray) -> np.ndarray:
    after = np.searchsorted(others, t).clip(0, len(others) - 1)
    return np.minimum(np.abs(others[after] - t), np.abs(t - others[(after - 1).clip(0)]))
