"""The lines of the per-frame tables."""

from collections.abc import Iterator, Sequence

import numpy as np

from carotid_marl.analysis.findings import Columns
from carotid_marl.analysis.geometry import WALLS
from carotid_marl.analysis.record import Record
from carotid_marl.spreadsheet import cell, csv_line

CONTOUR_COLUMNS = ("source", "frame", "boundary", "x", "y", "used")


def frame_lines(source: str, frames: Columns, columns: Sequence[str]) -> Iterator[str]:
    return (csv_line((source, *row)) for row in zip(*(frames[name].tolist() for name in columns), strict=True))


def contour_lines(record: Record) -> Iterator[str]:
    """A wall at a time, from a template, because a loop has 75 points a frame."""
    source = cell(record.details.origin.source).replace("%", "%%")
    points = [(x, cell(used)) for x, used in zip(record.x.tolist(), record.used.tolist(), strict=True)]
    templates = ["".join(f"{source},\0,{wall},{x:.2f},%.2f,{used}\n" for x, used in points) for wall in WALLS]
    for frame, wall in np.argwhere(np.isfinite(record.walls).any(-1)).tolist():
        yield templates[wall].replace("\0", str(frame)) % tuple(record.walls[frame, wall].tolist())
