"""Reviewed walls as a label table for training."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from carotid_marl.analysis.findings import Findings, findings, trusted_frames
from carotid_marl.analysis.geometry import NW, WALLS
from carotid_marl.spreadsheet import write_table
from carotid_marl.study.edits import Edits, FrameEdit, walls_of
from carotid_marl.study.folder import Results

LABELS = "review-labels.csv"
COLUMNS = ("patient", "source", "frame", "boundary", "x", "y", "used", "mm_per_px", "mm_per_px_x", "review")
FRAMES_PER_ACCEPTED_LOOP = 10


def _rows(found: Findings, edits: Edits) -> Iterator[dict[str, Any]]:
    record, status, origin = found.record, found.frames["status"], found.record.details.origin
    chosen = {index for index, edit in edits.frames.items() if edit.verdict != "rejected"}
    if edits.verdict == "accepted":
        trusted = np.flatnonzero(trusted_frames(found.frames))
        chosen |= set(trusted[:: max(-(-len(trusted) // FRAMES_PER_ACCEPTED_LOOP), 1)].tolist())
    scan = {"patient": origin.options.subject or origin.source, "source": origin.path}
    scan |= {"mm_per_px": found.summary.mm_per_px, "mm_per_px_x": found.summary.mm_per_px_x}  # type: ignore[dict-item]
    for index in sorted(chosen):
        by_hand = bool(edits.frames.get(index, FrameEdit()).walls)
        for wall, points in enumerate(walls_of(record, edits, index)):
            # Without a visible intima, the model's LI is only the lumen's edge.
            if len(points) > 1 and (by_hand or status[index] == "ok" or wall == NW):
                used = record.used if len(points) == len(record.x) else np.ones(len(points), bool)
                line = scan | {"frame": index, "boundary": WALLS[wall], "review": "edited" if by_hand else "accepted"}
                for (x, y), counts in zip(points.round(2).tolist(), used.tolist(), strict=True):
                    yield line | {"x": x, "y": y, "used": counts}


def export_labels(results: Results) -> tuple[Path, int]:
    """Edited and accepted frames. Returns the table's path and its number of frames."""
    results.require()
    rows: list[dict[str, Any]] = []
    for key, origin in results.origins().items():
        edits = results.history(origin).current
        if edits.label and edits.verdict != "rejected":
            rows += _rows(results.reviewed(findings(results.record(key)), edits), edits)
    write_table(results.folder / LABELS, COLUMNS, rows)
    return results.folder / LABELS, len({(row["source"], row["frame"]) for row in rows})
