"""The label table: patient, source, frame, boundary, x, y. A `contours.csv` is one too."""

import json
import math
from array import array
from functools import cache
from pathlib import Path

import numpy as np

from carotid_marl.analysis.geometry import WALLS
from carotid_marl.data.labelled import LabelledFrame, Problems, polyline
from carotid_marl.errors import UsageError
from carotid_marl.files import real_path
from carotid_marl.scans.origin import Origin
from carotid_marl.scans.scan import Spacing
from carotid_marl.scans.scan_table import row_spacing
from carotid_marl.spreadsheet import Row, Table


def _measured_scans(folder: Path) -> dict[str, tuple[Path, str, Spacing | None]]:
    """If this is a results folder, each source's file, and the patient and spacing that it was measured with."""
    scans = {}
    for path in folder.glob("records/*.npz"):
        with np.load(path) as record:
            details = json.loads(record["details"].tobytes())
        origin, spacing = Origin.checked(details["origin"]), details["spacing"]
        scans[origin.source] = Path(origin.path), origin.options.subject or origin.source, spacing and tuple(spacing)
    return scans


def read_label_table(path: Path, problems: Problems) -> list[LabelledFrame]:
    table = Table(path, ("source", "boundary", "x", "y"))
    table.refuse_lookalikes(
        ("patient", "subject", "source", "frame", "boundary", "x", "y", "used", "mm_per_px", "mm_per_px_x")
    )
    measured = _measured_scans(path.parent)
    if "patient" not in table.columns and "subject" not in table.columns and not path.name.startswith("contours"):
        raise UsageError(f"{path}: no patient column, which the split by patient needs")

    @cache
    def scan(source: str) -> tuple[Path, str, Spacing | None]:
        if source in measured:
            return measured[source]
        places = (folder / source.replace("\\", "/") for folder in (path.parent, Path()))
        return real_path(next((place for place in places if place.exists()), path.parent / source)), source, None

    frames: dict[tuple[Path, int], LabelledFrame] = {}
    points: dict[tuple[Path, int], list[array[float]]] = {}
    for row in table:
        with problems.gathering():
            wall, index, x, y = _point(row)
            source, patient, spacing = scan(row.text("source"))
            if "patient" in row.table.columns or "subject" in row.table.columns:
                patient = row.text("patient") or row.text("subject")
            if not patient:
                raise UsageError(f"{row.place}: patient is empty")
            if (source, index) not in frames:
                frames[source, index] = LabelledFrame(
                    patient.casefold(), source, index, [], row.place, row_spacing(row) or spacing
                )
                points[source, index] = [array("d") for _ in WALLS]
            elif frames[source, index].patient != patient.casefold():
                raise UsageError(f"{row.place}: this frame also belongs to patient '{frames[source, index].patient}'")
            points[source, index][wall].extend((x, math.nan if row.text("used").lower() == "false" else y))
    labelled = [frame._replace(walls=[polyline(wall) for wall in points.pop(key)]) for key, frame in frames.items()]
    for frame in labelled:
        for name, line in zip(WALLS, frame.walls, strict=True):
            if ((np.diff(line[:, 0]) == 0) & (np.abs(np.diff(line[:, 1])) > 2)).any():
                problems.add(frame.place, f"{name} has two rows in one column; are two frames or tracings mixed?")
    return labelled


def _point(row: Row) -> tuple[int, int, float, float]:
    boundary, x, y = row.text("boundary").lower(), row.number("x"), row.number("y")
    frame = row.number("frame") if "frame" in row.table.columns else 0.0
    if boundary not in WALLS:
        raise UsageError(f"{row.place}: boundary must be nw, li or ma, not '{row.text('boundary')}'")
    if math.isnan(x + y) or not row.text("source"):
        raise UsageError(f"{row.place}: source, x and y must all be filled in")
    if not (frame >= 0 and frame.is_integer()):
        raise UsageError(f"{row.place}: frame must be a whole number from 0, not '{row.text('frame')}'")
    return WALLS.index(boundary), int(frame), x, y
