"""What readers drew or accepted, as a label table for training."""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from carotid_marl.analysis.causes import CAUSES
from carotid_marl.analysis.corrections import WHOLE_SCAN, Corrections
from carotid_marl.analysis.findings import Findings
from carotid_marl.analysis.frame_values import trusted_frames
from carotid_marl.analysis.geometry import NW, WALLS, common_columns, mask_at, rows_at
from carotid_marl.spreadsheet import write_table
from carotid_marl.study.folder import Results, key_of
from carotid_marl.study.publish import first_copies

LABELS = "review-labels.csv"
COLUMNS = ("patient", "source", "frame", "boundary", "x", "y", "used", "mm_per_px", "mm_per_px_x", "review", "reader")
FRAMES_PER_ACCEPTED_LOOP = 10


def _label(found: Findings, corrections: Corrections, frame: int, wall: int, accepted: bool) -> np.ndarray:
    """(n, 3): x, y, and whether the reader drew the point. y is NaN where the wall is no label."""
    own, x = corrections.walls.get((frame, wall)), found.walls.x
    if own and own.replaces_model(x):
        columns, accepted = np.zeros(0), False
    else:
        # Without a visible intima, the model's far wall is only a guess.
        accepted &= found.frames["status"][frame] == "ok" or wall == NW
        columns = x
    pieces = own.pieces if own else []
    ends = np.sort([piece[[0, -1], 0] for piece in pieces], None)
    between = (ends[1:] + ends[:-1]) / 2 if len(pieces) > 1 else ends[:0]  # So that gaps stay gaps.
    columns = np.sort(np.concatenate([columns, between, *(piece[:, 0] for piece in pieces)]))
    columns = columns[np.diff(columns, prepend=-1) > 0.02]
    drawn = own.rows_at(columns) if own else columns * np.nan
    seen = mask_at(columns, x, found.used(frame)[wall]) & accepted
    rows = np.where(np.isnan(drawn) & seen, rows_at(columns, np.c_[x, found.walls.rows[frame, wall]]), drawn)
    for first, last in corrections.deleted.get((frame, wall), ()):
        rows[(columns >= first) & (columns <= last)] = np.nan
    known = np.flatnonzero(np.isfinite(rows))
    wide = len(known) and np.ptp(columns[known]) > 1.02
    return np.c_[columns, rows, np.isfinite(drawn)][known[0] : known[-1] + 1] if wide else np.zeros((0, 3))


def _crossed(labels: list[np.ndarray]) -> set[int]:
    crossed = set()
    for upper, lower in combinations(range(len(labels)), 2):
        x = common_columns(labels[upper], labels[lower])
        if (rows_at(x, labels[upper]) >= rows_at(x, labels[lower])).any():
            crossed |= {upper, lower}
    return crossed


def _rows(found: Findings, corrections: Corrections) -> Iterator[dict[str, Any]]:
    origin, summary, accepted = found.details.origin, found.summary, found.verdicts.accepted - {WHOLE_SCAN}
    if WHOLE_SCAN in found.verdicts.accepted:
        trusted = np.flatnonzero(trusted_frames(found.frames))
        accepted |= set(trusted[:: max(-(-len(trusted) // FRAMES_PER_ACCEPTED_LOOP), 1)].tolist())
    scan: dict[str, Any] = {"patient": origin.options.subject or origin.source, "source": origin.path}
    scan |= {"mm_per_px": summary.mm_per_px, "mm_per_px_x": summary.mm_per_px_x, "reader": summary.reader}
    for frame in sorted(accepted | {frame for frame, _ in corrections.walls if frame < len(found.walls.rows)}):
        if found.frames["status"][frame] == "refused" and found.frames["reason"][frame] != CAUSES["not-placed"]:
            continue
        labels = [_label(found, corrections, frame, wall, frame in accepted) for wall in range(len(WALLS))]
        for wall in sorted({wall for wall, label in enumerate(labels) if len(label)} - _crossed(labels)):
            x, y, drawn = labels[wall].T
            bridged = np.interp(x, x[np.isfinite(y)], y[np.isfinite(y)])
            for column, row, used, own in zip(
                x.round(2), bridged.round(2), np.isfinite(y).tolist(), drawn, strict=True
            ):
                review = "edited" if own else "accepted" * used
                yield scan | {
                    "frame": frame,
                    "boundary": WALLS[wall],
                    "x": column,
                    "y": row,
                    "used": used,
                    "review": review,
                }


def export_labels(results: Results) -> tuple[Path, int]:
    """Returns the table's path and its number of frames."""
    rows: list[dict[str, Any]] = []
    for origin in sorted(first_copies(results.origins()).values(), key=lambda origin: origin.source):
        if corrections := (history := results.history(origin)).corrections:
            rows += _rows(results.findings(results.record(key_of(origin)), history)[1], corrections)
    write_table(results.folder / LABELS, COLUMNS, rows)
    return results.folder / LABELS, len({(row["source"], row["frame"]) for row in rows})
