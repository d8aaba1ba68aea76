"""Heart beats in a diameter waveform."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from carotid_marl.analysis.thresholds import DEFAULT_THRESHOLDS, Thresholds

MIN_BEAT_FRAMES = 6
MIN_SIGNAL_TO_NOISE = 6
SWING_WINDOW_S, SWING_WINDOW_FRAMES = 2.0, 70  # Long enough for a beat, and short against drift.
MAX_GAP = 0.25  # Of a beat. A longer run of missing frames could hide its foot or its peak.


class Beats(NamedTuple):
    end_diastole: np.ndarray  # Frame of each whole beat's foot.
    peak_systole: np.ndarray
    period_s: float  # NaN without frame times.


def find_beats(diameter: np.ndarray, time_s: np.ndarray, limits: Thresholds = DEFAULT_THRESHOLDS) -> Beats | None:
    """`diameter` is NaN in frames that are not trusted. A whole beat runs from one upstroke to the next."""
    frame = np.flatnonzero(np.isfinite(diameter))
    if len(frame) < MIN_BEAT_FRAMES + 2:
        return None
    from scipy.signal import find_peaks  # Slow to import, and stills do not need it.

    timed = bool(np.isfinite(time_s).all())
    y, t = diameter[frame], time_s[frame] if timed else frame.astype(float)
    windows = int(np.clip(np.ptp(t) // (SWING_WINDOW_S if timed else SWING_WINDOW_FRAMES), 1, len(y)))
    swing = np.median([np.ptp(part) for part in np.array_split(y, windows)])
    noise = np.median(np.abs(np.diff(y, 2))) / (0.6745 * np.sqrt(6))
    if swing < max(MIN_SIGNAL_TO_NOISE * noise, limits.min_strain * np.median(y)):
        return None

    # The padding lets a beat that the recording cuts short count as a peak.
    peaks = find_peaks(np.pad(y, 1, constant_values=y.min() - swing), prominence=swing / 2)[0] - 1
    feet = np.array([a + y[a : b + 1].argmin() for a, b in zip([0, *peaks[:-1]], peaks, strict=True)], int)
    rising = y[peaks] - y[feet] >= swing / 2
    feet, peaks = feet[rising], peaks[rising]
    if len(feet) > 1 and feet[0] == 0 and y[0] > np.median(y[feet[1:]]) + 0.05 * swing:  # It starts mid-upstroke.
        feet, peaks = feet[1:], peaks[1:]
    if len(feet) < 2:
        return None

    upstrokes = np.array(
        [_crossing(t[a : b + 1], y[a : b + 1], y[a] + 0.45 * swing) for a, b in zip(feet, peaks, strict=True)]
    )
    periods = np.diff(upstrokes)
    usual = np.quantile(periods, 0.5, method="lower")
    gaps = np.array([np.diff(t[max(a - 1, 0) : b + 2]).max() for a, b in pairwise(feet)])
    whole = (np.abs(np.log(periods / usual)) < np.log(1.5)) & (gaps <= MAX_GAP * periods)
    whole &= np.diff(frame[feet]) >= MIN_BEAT_FRAMES
    if timed:
        whole &= (periods <= 60 / limits.possible_bpm[0]) & (periods >= 60 / limits.possible_bpm[1])
    if not whole.any():
        return None
    return Beats(frame[feet[:-1][whole]], frame[peaks[:-1][whole]], float(periods[whole].mean()) if timed else np.nan)


def _crossing(t: np.ndarray, y: np.ndarray, level: float) -> float:
    """When the waveform last rises through `level`. The upstroke is steep, so this times a beat best."""
    last = np.flatnonzero(y < level)[-1]
    return float(np.interp(level, y[last : last + 2], t[last : last + 2]))
