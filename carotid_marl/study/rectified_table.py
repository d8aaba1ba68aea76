"""The separate rectification step. It reads the saved tables and needs no model."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from carotid_marl.analysis.doubt import doubtful_frames
from carotid_marl.analysis.findings import FRAME_COLUMNS, INTERVAL_COLUMNS, VALUE_COLUMNS, Columns
from carotid_marl.analysis.geometry import runs
from carotid_marl.errors import UsageError
from carotid_marl.files import replacing
from carotid_marl.settings import Settings
from carotid_marl.spreadsheet import Row, Table, csv_line
from carotid_marl.study.tables import frame_lines

MAX_GAP_S = 0.15
MAX_UNTIMED_GAP_FRAMES = 3
COLUMNS = (*FRAME_COLUMNS, "rectified", *(f"raw_{name}" for name in VALUE_COLUMNS))
_REQUIRED = ("source", "frame", "status", *VALUE_COLUMNS, "uncertainty")
_TEXT_COLUMNS = ("status", "reason", "doubtful")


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


def _columns(rows: list[Row]) -> Columns:
    columns = {
        name: np.array([row.number(name) for row in rows]) for name in FRAME_COLUMNS if name not in _TEXT_COLUMNS
    }
    columns |= {name: np.array([row.text(name) for row in rows], object) for name in _TEXT_COLUMNS}
    if not np.array_equal(np.sort(columns["frame"]), np.arange(len(rows))):
        raise UsageError(f"{rows[0].place}: this scan's frames must stand together, and run from 0 without gaps")
    columns["status"] = np.char.lower(columns["status"].astype(str))
    if "doubtful" in rows[0].table.columns:
        columns["doubtful"] = np.char.lower(columns["doubtful"].astype(str)) == "true"
    else:
        columns["doubtful"] = doubtful_frames(columns["status"], columns["uncertainty"], np.zeros(len(rows), bool))
    return {name: values[np.argsort(columns["frame"])] for name, values in columns.items()}


def _scans(path: Path, settings: RectifySettings) -> Iterator[tuple[str, Columns]]:
    table = Table(path, _REQUIRED + ("cosine_distance",) * (settings.method == "paper"))
    return ((source, _columns(list(rows))) for source, rows in groupby(table, lambda row: row.cells.get("source", "")))


def rectify_tables(folder: Path, settings: RectifySettings) -> tuple[int, int]:
    """Writes `rectified.csv`, one scan at a time. Returns how many frames were changed, and how many there are."""
    scans, reviewed_path = _scans(folder / "frames.csv", settings), folder / "reviewed.csv"
    reviewed = dict(_scans(reviewed_path, settings)) if reviewed_path.exists() else {}
    changed = total = 0
    with replacing(folder / "rectified.csv") as stream:
        stream.write(csv_line(("source", *COLUMNS)))
        for source, frames in scans:
            result = rectified(reviewed.get(source, frames), settings)
            stream.writelines(frame_lines(source, result, COLUMNS))
            changed, total = changed + int(result["rectified"].sum()), total + len(result["frame"])
    return changed, total
