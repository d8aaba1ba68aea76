"""The separate rectification step. It reads the saved tables and needs no model."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np

from carotid_marl.analysis.doubt import doubtful_frames
from carotid_marl.analysis.frame_values import FRAME_COLUMNS, VALUE_COLUMNS, Columns
from carotid_marl.analysis.rectify import RectifySettings, rectified
from carotid_marl.errors import UsageError
from carotid_marl.files import replacing
from carotid_marl.spreadsheet import Row, Table, csv_line
from carotid_marl.study.tables import frame_lines

COLUMNS = (*FRAME_COLUMNS, "rectified", *(f"raw_{name}" for name in VALUE_COLUMNS))
_REQUIRED = ("source", "frame", "status", *VALUE_COLUMNS, "uncertainty")
_TEXT_COLUMNS = ("status", "reason", "doubtful", "steady", "repeated")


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
