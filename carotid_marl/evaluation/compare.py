"""Measuring labelled scans as `measure` does, and setting each frame beside its labels."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from carotid_marl.analysis.findings import Findings, findings
from carotid_marl.analysis.geometry import PAIRS, WALLS, Polylines, gap, rows_at
from carotid_marl.data.check import by_scan, checked_frames
from carotid_marl.data.labelled import LabelledFrame
from carotid_marl.policies.model import Model
from carotid_marl.progress import progress_bar
from carotid_marl.scans.options import ScanOptions
from carotid_marl.scans.origin import Origin
from carotid_marl.tracing.pipeline import measure_scan

MIN_POINTS = 3


class Comparison(NamedTuple):
    label: LabelledFrame
    walls: Polylines  # The model's.
    row: dict[str, Any]


def compare(model: Model, labels: list[LabelledFrame]) -> Iterator[Comparison]:
    """The model finds the artery by itself, and is told only which columns were labelled."""
    labels = [label for label, _ in checked_frames(labels)]
    for source, group in progress_bar(by_scan(labels).items(), unit="scan"):
        first, last = np.median([label.span for label in group], 0)
        columns = (max(round(first), 0), round(last)) if last - first > 12 else None
        options = ScanOptions(mm_per_px=group[0].spacing, columns=columns)
        found = findings(measure_scan(model, source, Origin(source=str(source), options=options)))
        for label in group:
            row = {"patient": label.patient, "source": str(source), "frame": label.frame}
            if found.summary.status not in ("ok", "partial"):
                yield Comparison(label, [], row | {"status": "refused", "reason": found.summary.reason})
            else:
                row |= {name: found.frames[name][label.frame] for name in ("status", "reason", "uncertainty")}
                yield Comparison(
                    label,
                    found.walls.polylines(label.frame) if row["status"] == "ok" else [],
                    row | _errors(found, label),
                )


def _errors(found: Findings, label: LabelledFrame) -> dict[str, float]:
    """Both are measured over the same columns: those that the model used and the labels cover."""
    record, details = found.record, found.details
    ours, theirs = found.reported_walls[label.frame], np.stack([rows_at(record.x, wall) for wall in label.walls])
    both = np.isfinite(ours + theirs) & found.used(label.frame)
    row = {"mm_per_px": label.spacing[1] if label.spacing else np.nan}
    for name, distance, known in zip(WALLS, np.abs(ours - theirs), both, strict=True):
        row[f"{name}_error_px"] = distance[known].mean() if known.any() else np.nan
    for name, pair in PAIRS.items():
        known = both[list(pair)].all(0) & found.counted[name][label.frame]
        for suffix, walls in (("px", ours), ("label_px", theirs)) if known.sum() >= MIN_POINTS else ():
            upper, lower = walls[list(pair)][:, known]
            distance = gap(record.x[known], upper, lower, details.aspect, details.perpendicular)
            row[f"{name}_{suffix}"] = distance.mean()
        row[f"{name}_margin_px"] = found.frames[f"{name}_margin_px"][label.frame]
    return row


def column(comparisons: list[Comparison], name: str) -> np.ndarray:
    return np.array([comparison.row.get(name, np.nan) for comparison in comparisons], float)
