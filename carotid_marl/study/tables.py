"""The columns and lines of the tables."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from carotid_marl.analysis.findings import Findings
from carotid_marl.analysis.frame_values import Columns
from carotid_marl.analysis.geometry import WALLS
from carotid_marl.analysis.summary import SUMMARY_COLUMNS
from carotid_marl.scans.origin import Origin
from carotid_marl.spreadsheet import cell, csv_line

CONTOUR_COLUMNS = ("source", "frame", "boundary", "x", "y", "used")
BEAT_COLUMNS = (
    *("source", "beat", "foot_frame", "peak_frame", "cald_mm", "cimt_mm", "distension_mm", "used"),
    *("reason", "length_s", "cald_px", "cimt_px", "distension_px"),
)
PLAQUE_COLUMNS = ("source", "wall", "x0", "x1", "thickness_mm", "length_mm", "area_mm2", "thickness_px")


def own_cells(origin: Origin) -> dict[str, Any]:
    """The user's own columns. One that has the name of ours gets a prefix, and a negative number stays a number."""
    return {
        f"table_{header}" if header.lower() in SUMMARY_COLUMNS else header: (
            Decimal(text) if re.fullmatch(r"-(0|[1-9]\d*)(\.\d{1,6})?", text) else text
        )
        for header, text in origin.options.own
    }


def frame_lines(source: str, frames: Columns, columns: Sequence[str]) -> Iterator[str]:
    return (csv_line((source, *row)) for row in zip(*(frames[name].tolist() for name in columns), strict=True))


def plaque_rows(found: Findings) -> Iterator[dict[str, Any]]:
    mm = found.summary.mm_per_px or np.nan
    for plaque in found.plaques:
        sizes = {
            "thickness_mm": plaque.thickness * mm,
            "length_mm": plaque.length * mm,
            "area_mm2": plaque.area * mm**2,
        }
        place = {
            "source": found.summary.source,
            "wall": plaque.wall,
            "x0": round(plaque.x0, 1),
            "x1": round(plaque.x1, 1),
        }
        yield place | sizes | {"thickness_px": plaque.thickness}


def contour_lines(found: Findings) -> Iterator[str]:
    """A wall at a time, from a template, because a loop has 75 points a frame."""
    record, walls = found.record, found.reported_walls
    source = cell(record.details.origin.source).replace("%", "%%")
    points = [(x, cell(used)) for x, used in zip(record.x.tolist(), record.used.tolist(), strict=True)]
    templates = ["".join(f"{source},\0,{wall},{x:.2f},%.2f,{used}\n" for x, used in points) for wall in WALLS]
    for frame, wall in np.argwhere(np.isfinite(walls).any(-1)).tolist():
        yield templates[wall].replace("\0", str(frame)) % tuple(walls[frame, wall].tolist())
