"""From a scan's frames to its one row."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from carotid_marl.analysis.causes import CAUSES
from carotid_marl.analysis.doubt import doubtful_frames
from carotid_marl.analysis.geometry import LI, arc_lengths
from carotid_marl.analysis.pulse import find_beats
from carotid_marl.analysis.record import Record
from carotid_marl.analysis.stiffness import stiffness
from carotid_marl.analysis.summary import Summary

VALUE_COLUMNS = ("cald_px", "cimt_px", "cald_mm", "cimt_mm")
INTERVAL_COLUMNS = tuple(
    f"{n}_{end}_{unit}" for unit in ("mm", "px") for n in ("cald", "cimt") for end in ("low", "high")
)
FRAME_COLUMNS = (
    "frame",
    "time_s",
    "status",
    *VALUE_COLUMNS,
    "uncertainty",
    "cosine_distance",
    *INTERVAL_COLUMNS,
    "doubtful",
    "reason",
)
WANTED_STRETCH_MM = 10

Columns = dict[str, np.ndarray]


class Findings(NamedTuple):
    record: Record
    frames: Columns  # FRAME_COLUMNS
    summary: Summary


def frame_columns(record: Record) -> Columns:
    frames, spacing = record.frames, record.details.spacing
    columns = {name: frames[name] for name in ("time_s", "status", "uncertainty", "cosine_distance")}
    for unit, scale in (("px", 1), ("mm", spacing[1] if spacing else np.nan)):
        for name in ("cald", "cimt"):
            value, margin = frames[f"{name}_px"] * scale, frames[f"{name}_margin_px"] * scale
            columns[f"{name}_{unit}"] = value
            columns[f"{name}_low_{unit}"], columns[f"{name}_high_{unit}"] = (
                np.maximum(value - margin, 0),
                value + margin,
            )
    # Where `uncertainty` is only the cosine distance, it says too little about error to set frames aside.
    spread = np.where(frames["uncertainty"] == frames["cosine_distance"], np.nan, frames["uncertainty"])
    reasons = CAUSES | {"scan": record.details.reason, "": ""}
    return columns | {
        "frame": np.arange(len(frames)),
        "doubtful": doubtful_frames(frames["status"], spread, frames["vouched"]),
        "reason": np.array([reasons[cause] for cause in frames["cause"].tolist()], object),
    }


def trusted_frames(frames: Columns) -> np.ndarray:
    return (frames["status"] != "refused") & ~frames["doubtful"]


def findings(record: Record) -> Findings:
    details, frames, options = record.details, frame_columns(record), record.details.origin.options
    row: dict[str, Any] = {
        "source": details.origin.source,
        "frames": len(record.frames) or None,
        "calibration_source": details.calibration_source,
        **options.model_dump(include={"subject", "side", "visit", "systolic_mmhg", "diastolic_mmhg"}),
    }
    if details.spacing:
        row["mm_per_px_x"], row["mm_per_px"] = details.spacing
    trusted = trusted_frames(frames)
    notes = [details.note]
    if details.failure or not trusted.any():
        row |= {"status": details.failure or "refused", "reason": details.reason or _commonest(frames["reason"])}
    else:
        row |= _measured(record, frames, trusted, notes)
    row["note"] = "; ".join(filter(None, notes))
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in row.items()}
    return Findings(record, frames, Summary(**{name: value for name, value in plain.items() if value == value}))


def _commonest(reasons: np.ndarray) -> str:
    return Counter(reasons).most_common(1)[0][0]


def _measured(record: Record, frames: Columns, trusted: np.ndarray, notes: list[str]) -> dict[str, Any]:
    details, options = record.details, record.details.origin.options
    row_mm = details.spacing[1] if details.spacing else np.nan
    beats = find_beats(np.where(trusted, frames["cald_px"], np.nan), frames["time_s"])

    def typical(values: np.ndarray) -> float:
        known = np.flatnonzero(trusted & np.isfinite(values))
        if not len(known):
            return np.nan
        return float(np.interp(beats.end_diastole, known, values[known]).mean() if beats else np.median(values[known]))

    row: dict[str, Any] = {name: typical(frames[name]) for name in (*VALUE_COLUMNS, *INTERVAL_COLUMNS, "uncertainty")}
    whole = np.isfinite([row["cald_px"], row["cimt_px"]]).all()
    row |= {
        "status": "ok" if whole else "partial",
        "reason": "" if whole else _commonest(frames["reason"][trusted]),
        "phase": "end-diastole" if beats else "unknown",
        "trusted_frames": trusted.sum(),
        "doubtful_frames": frames["doubtful"].sum(),
    }
    if whole or details.plaque:
        row |= {"plaque": details.plaque, "max_thickness_mm": (details.max_thickness_px or np.nan) * row_mm}
    if not details.spacing:
        notes.append("no calibration, so no millimetres; give --mm-per-px")
    if len(record.x):
        lengths = arc_lengths(record.x, np.median(record.walls[trusted, LI][:50], 0), details.aspect)
        stretch_mm = lengths[record.used[1:] & record.used[:-1]].sum() * row_mm
        row |= {
            "stretch_x0": round(record.x[0], 1),
            "stretch_x1": round(record.x[-1], 1),
            "stretch_mm": round(stretch_mm, 1),
        }
        if row["stretch_mm"] < WANTED_STRETCH_MM:
            notes.append(f"measured over only {stretch_mm:.1f} mm of wall")
    if not beats:
        if len(trusted) > 1 or options.systolic_mmhg:
            notes.append("no whole beat, so no end-diastolic values, distension, heart rate or stiffness")
        return row

    if whole and np.isnan(frames["cimt_px"][beats.end_diastole]).any():
        notes.append("CIMT is from the reviewed frames, which need not be end-diastolic")
    distension = (frames["cald_px"][beats.peak_systole] - frames["cald_px"][beats.end_diastole]).mean()
    row |= {
        "beats": len(beats.end_diastole),
        "end_diastolic_frames": tuple(beats.end_diastole.tolist()),
        "peak_systolic_frames": tuple(beats.peak_systole.tolist()),
        "heart_rate_bpm": 60 / beats.period_s,
        "distension_px": distension,
        "distension_mm": distension * row_mm,
        "strain": distension / row["cald_px"],
    }
    if np.isnan(beats.period_s):
        notes.append("no frame times, so no heart rate; give --fps")
    if options.systolic_mmhg and options.diastolic_mmhg:
        row |= stiffness(row["strain"], row["cald_mm"], options.systolic_mmhg, options.diastolic_mmhg)
    return row
