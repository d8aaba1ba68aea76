"""Repairing the doubtful frames of a loop, after measuring."""

from typing import Literal

import numpy as np
from pydantic import Field

from carotid_marl.analysis.frame_values import INTERVAL_COLUMNS, VALUE_COLUMNS, Columns
from carotid_marl.analysis.geometry import runs
from carotid_marl.settings import Settings

MAX_GAP_S = 0.15
MAX_UNTIMED_GAP_FRAMES = 3


class RectifySettings(Settings):
    method: Literal["default", "paper"] = "default"
    alpha: float = Field(default=0.4, ge=0, lt=1)


def paper_rectify(values: np.ndarray, cosine_distance: np.ndarray, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """Section 4.6: the top `alpha` of frames get the mean of the rest. `values` is (columns, frames)."""
    ranked = np.argsort(-cosine_distance, kind="stable")[: np.isfinite(cosine_distance).sum()]
    chosen = np.isin(np.arange(len(cosine_distance)), ranked[: int(alpha * len(ranked) + 1e-9)])
    result = values.copy()
    for column in result:
        rest = column[~chosen & np.isfinite(column)]
        column[chosen & np.isfinite(column)] = rest.mean() if len(rest) else np.nan
    return result, chosen


def neighbour_rectify(
    values: np.ndarray, time_s: np.ndarray, doubtful: np.ndarray, measured: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Bridges short runs of doubtful and refused frames. Longer ones could hide part of a beat, and are left empty."""
    good, timed = measured & ~doubtful, np.isfinite(time_s).all()
    t = time_s if timed else np.arange(len(good), dtype=float)
    filled = np.zeros_like(good)
    for run in runs(~good) if good.any() else ():
        frames = run.stop - run.start
        around = t[max(run.start - 1, 0) : run.stop + 1]
        lasts = np.ptp(around) / (len(around) - 1) * frames
        filled[run] = lasts <= MAX_GAP_S + 1e-3 if timed else frames <= MAX_UNTIMED_GAP_FRAMES and measured[run].all()
    result = np.where(good, values, np.nan)
    for column in result:
        if (known := np.isfinite(column)).any():
            column[filled] = np.interp(t[filled], t[known], column[known])
    return result, filled


def rectified(frames: Columns, settings: RectifySettings) -> Columns:
    raw, measured = np.stack([frames[name] for name in VALUE_COLUMNS]), np.isin(frames["status"], ("ok", "partial"))
    if settings.method == "paper":
        values, changed = paper_rectify(raw, np.where(measured, frames["cosine_distance"], np.nan), settings.alpha)
    else:
        values, changed = neighbour_rectify(raw, frames["time_s"], frames["doubtful"], measured)
    result = frames | dict(zip(VALUE_COLUMNS, values, strict=True)) | {"rectified": changed}
    result |= {name: np.where(changed | np.isnan(values).all(0), np.nan, frames[name]) for name in INTERVAL_COLUMNS}
    return result | {f"raw_{name}": frames[name] for name in VALUE_COLUMNS}
