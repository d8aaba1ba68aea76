"""From a scan's walls to its one row: a pure function of the record, the corrections and the thresholds."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from carotid_marl.analysis.corrections import (
    NO_CORRECTIONS,
    Corrections,
    HeldVerdicts,
    StandingWalls,
    held_verdicts,
    standing_walls,
)
from carotid_marl.analysis.frame_values import (
    Columns,
    commonest,
    counted_points,
    frame_values,
    trusted_frames,
    with_intervals,
)
from carotid_marl.analysis.geometry import DISTANCES, LI, MA, PAIRS, arc_lengths, gap, known_mean, mask_at
from carotid_marl.analysis.look_at import reasons_to_look, review_mark
from carotid_marl.analysis.pulse import find_beats
from carotid_marl.analysis.record import Details, Record
from carotid_marl.analysis.stiffness import stiffness
from carotid_marl.analysis.summary import Summary
from carotid_marl.analysis.thresholds import DEFAULT_THRESHOLDS, Thresholds
from carotid_marl.analysis.wall_thickness import Plaque, WallThickness, thickness_by_frame


class Findings(NamedTuple):
    record: Record
    details: Details  # With the calibration that stands.
    walls: StandingWalls
    verdicts: HeldVerdicts
    counted: Columns  # (frames, n) for each distance.
    frames: Columns  # FRAME_COLUMNS
    plaques: list[Plaque]
    summary: Summary

    @property
    def reported_walls(self) -> np.ndarray:
        """(frames, 3, n): NW, LI and MA, without those of refused frames."""
        return np.where(self.frames["status"][:, None, None] == "refused", np.nan, self.walls.rows[:, : MA + 1])

    def used(self, frame: int) -> np.ndarray:
        """(3, n): the points of each wall that count towards a value."""
        cald, cimt = (self.counted[name][frame] for name in PAIRS)
        return np.stack([cald, cald | cimt, cimt if cimt.any() else self.counted["iad"][frame]])


def _calibrated(details: Details, walls: StandingWalls, corrections: Corrections) -> Details:
    """By the reader's ruler, or else by the panel that their walls lie in."""
    spacing, source = corrections.spacing, "ruler"
    if not spacing and details.panels and walls.drawn.any():
        x, y = walls.x.mean(), walls.rows[walls.drawn].mean()
        around = [panel for panel in details.panels if panel[0].holds(x, y)]
        spacing, source = (
            min(around, key=lambda panel: panel[0].area)[1] if around else None,
            details.calibration_source,
        )
    if not spacing:
        return details
    return details.model_copy(
        update={"spacing": spacing, "aspect": spacing[0] / spacing[1], "calibration_source": source}
    )


def findings(
    record: Record, corrections: Corrections = NO_CORRECTIONS, limits: Thresholds = DEFAULT_THRESHOLDS
) -> Findings:
    walls = standing_walls(record, corrections)
    details, verdicts = _calibrated(record.details, walls, corrections), held_verdicts(walls, corrections)
    thickness = thickness_by_frame(record, walls, details, verdicts.rejected, limits)
    counted = counted_points(walls, record.frames["cause"], thickness, limits)
    frames = frame_values(record.frames, walls, counted, verdicts, details, limits)

    row: dict[str, Any] = {
        "source": details.origin.source,
        "frames": len(record.frames) or None,
        "review": review_mark(corrections, verdicts),
        **details.origin.options.model_dump(include={"subject", "side", "visit", "systolic_mmhg", "diastolic_mmhg"}),
    }
    if details.spacing:
        row |= {
            "mm_per_px_x": details.spacing[0],
            "mm_per_px": details.spacing[1],
            "calibration_source": details.calibration_source,
        }
    trusted, notes = trusted_frames(frames), [details.note]
    plaques: list[Plaque] = []
    if trusted.any():
        row |= _values(details, frames, trusted, notes, limits) | _stretch(
            details, walls, counted, frames, notes, limits
        )
        thickness = {
            frame: found
            for frame, found in thickness.items()
            if frames["status"][frame] != "refused" or not walls.drawn[frame].any()
        }
        plaques, plaque, greatest = _plaque(details, walls, counted["cimt"] & trusted[:, None], thickness, limits)
        if plaque or np.isfinite(row["cimt_px"]):
            row |= {
                "plaque": plaque,
                "max_thickness_mm": np.fmax(greatest or np.nan, row["cimt_px"]) * row.get("mm_per_px", np.nan),
            }
    elif details.failure == "error":
        row |= {"status": "error", "reason": details.reason}
    else:
        own = frames["reason"][walls.drawn.any((1, 2))] if walls.drawn.any() else frames["reason"]
        row |= {"status": "refused", "reason": commonest(own) if len(own) else details.reason}
    row["note"] = "; ".join(filter(None, notes))
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in row.items()}
    summary = Summary(**{name: value for name, value in plain.items() if value == value})
    look_at = reasons_to_look(summary, [details.look_at], walls, corrections, verdicts, limits)
    return Findings(record, details, walls, verdicts, counted, frames, plaques, replace(summary, look_at=look_at))


def _plaque(
    details: Details, walls: StandingWalls, counted: np.ndarray, thickness: dict[int, WallThickness], limits: Thresholds
) -> tuple[list[Plaque], bool | None, float]:
    """The plaques, whether there are any, and the far wall's greatest thickness in pixels."""
    worst = max(thickness.values(), key=lambda found: (found.in_plaque.any(), found.greatest), default=None)
    plaques = worst.plaques(details.aspect) if worst else []
    present = True if plaques else False if worst and worst.rules_out_plaque(details, limits) else None
    drawn = walls.drawn[:, [LI, MA]].any(1) & counted
    rows = walls.rows[drawn.any(1)]
    corrected = gap(walls.x, rows[:, LI], rows[:, MA], details.aspect)[drawn[drawn.any(1)]]
    greatest = max([*(found.greatest for found in thickness.values()), corrected.max(initial=0)])
    if stored := details.far_wall_findings:
        if not mask_at(np.array([stored.max_thickness_x or -1]), walls.x, drawn.any(0))[0]:
            greatest = max(stored.max_thickness_px or 0, corrected.max(initial=0))
            present = True if present and drawn.any() else stored.plaque
        if details.spacing and greatest * details.spacing[1] > limits.plaque_thickness_mm and stored.plaque is None:
            present = True
    return plaques if present else [], present, greatest


def _stretch(
    details: Details, walls: StandingWalls, counted: Columns, frames: Columns, notes: list[str], limits: Thresholds
) -> dict[str, float]:
    name = "cimt" if np.isfinite(frames["cimt_px"][trusted_frames(frames)]).any() else "cald"
    chosen = np.flatnonzero(trusted_frames(frames) & np.isfinite(frames[f"{name}_px"]))[:50]
    lengths = arc_lengths(walls.x, known_mean(walls.rows[chosen, LI], 0), details.aspect)
    both = counted[name][chosen, 1:] & counted[name][chosen, :-1]
    length_mm = round(np.median(both @ lengths) * (details.spacing[1] if details.spacing else np.nan), 1)
    if length_mm < limits.stretch_mm:
        notes.append(f"measured over only {length_mm:.1f} mm of wall")
    return {"stretch_x0": round(walls.x[0], 1), "stretch_x1": round(walls.x[-1], 1), "stretch_mm": length_mm}


def _values(
    details: Details, frames: Columns, trusted: np.ndarray, notes: list[str], limits: Thresholds
) -> dict[str, Any]:
    options, row_mm = details.origin.options, details.spacing[1] if details.spacing else np.nan
    beats = find_beats(np.where(trusted, frames["cald_px"], np.nan), frames["time_s"], limits)

    def typical(values: np.ndarray) -> float:
        known = np.flatnonzero(trusted & np.isfinite(values))
        if not len(known):
            return np.nan
        return np.interp(beats.end_diastole, known, values[known]).mean() if beats else np.median(values[known])

    # An interval is laid around the value itself, since a reader's frames have none of their own.
    names = [*(f"{name}_px" for name in DISTANCES), *(f"{name}_margin_px" for name in PAIRS)]
    values: dict[str, Any] = {name: typical(frames[name]) for name in names}
    for name in PAIRS:
        if not (trusted & np.isfinite(frames[f"{name}_px"] + frames[f"{name}_margin_px"])).any():
            values[f"{name}_margin_px"] = np.nan
    row: dict[str, Any] = with_intervals(values, row_mm)
    whole = np.isfinite([row["cald_px"], row["cimt_px"]]).all()
    row |= {
        "status": "ok" if whole else "partial",
        "reason": "" if whole else commonest(frames["reason"][trusted]),
        "phase": "end-diastole" if beats else "unknown",
        "uncertainty": typical(frames["uncertainty"]),
        "trusted_frames": trusted.sum(),
        "doubtful_frames": frames["doubtful"].sum(),
    }
    if not details.spacing:
        notes.append("no calibration, so no millimetres; give --mm-per-px")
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
