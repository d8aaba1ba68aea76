"""From a scan's walls to its one row: a pure function of the record, the corrections and the thresholds."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from carotid_marl.analysis.beat_values import beat_values
from carotid_marl.analysis.corrections import (
    NO_CORRECTIONS,
    WHOLE_SCAN,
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
from carotid_marl.analysis.geometry import DISTANCES, LI, MA, NW, PAIRS, arc_lengths, gap, known_mean, mask_at
from carotid_marl.analysis.look_at import reasons_to_look, review_mark
from carotid_marl.analysis.protocol import protocol_columns
from carotid_marl.analysis.pulse import Beat, find_beats, is_irregular
from carotid_marl.analysis.record import Details, Record
from carotid_marl.analysis.steady_part import clock
from carotid_marl.analysis.summary import Summary
from carotid_marl.analysis.thresholds import DEFAULT_THRESHOLDS, Thresholds
from carotid_marl.analysis.wall_thickness import Plaque, WallThickness, thickness_by_frame
from carotid_marl.analysis.waveform import Waveform, anchored_waveform
from carotid_marl.scans.scan import spacing_at

GIVEN_COLUMNS = {"subject", "side", "visit", "angle", "date", "age", "sex", "systolic_mmhg", "diastolic_mmhg"}


class Findings(NamedTuple):
    record: Record
    details: Details  # With the calibration that stands.
    walls: StandingWalls
    verdicts: HeldVerdicts
    counted: Columns  # (frames, n) for each distance.
    frames: Columns  # FRAME_COLUMNS
    plaques: list[Plaque]
    beats: list[Beat]
    summary: Summary

    @property
    def reported_walls(self) -> np.ndarray:
        """(frames, 3, n): NW, LI and MA, without those of refused frames."""
        return np.where(self.frames["status"][:, None, None] == "refused", np.nan, self.walls.rows[:, : MA + 1])

    @property
    def shown_frame(self) -> int:
        """The one to show first: end-diastolic if there is one, and as near as can be to the stored picture."""
        measured = np.flatnonzero(self.frames["status"] == self.summary.status).tolist()
        feet = [foot for foot in self.summary.end_diastolic_frames if foot in measured]
        first = self.details.picture_frame
        return min(
            feet or self.summary.end_diastolic_frames or measured or [first], key=lambda frame: abs(frame - first)
        )

    def used(self, frame: int) -> np.ndarray:
        """(3, n): the points of each wall that count towards a value."""
        cald, cimt = (self.counted[name][frame] for name in PAIRS)
        return np.stack([cald, cald | cimt, cimt if cimt.any() else self.counted["iad"][frame]])


def _calibrated(details: Details, walls: StandingWalls, corrections: Corrections) -> Details:
    """By the reader's ruler, or else by the panel that their walls lie in."""
    spacing, source = corrections.spacing, "ruler"
    if not spacing and details.panels and walls.drawn.any():
        spacing = spacing_at(details.panels, walls.x.mean(), walls.rows[walls.drawn].mean())
        source = details.calibration_source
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
    if corrections.plaque is False:
        thickness = {frame: found._replace(in_plaque=found.in_plaque & False) for frame, found in thickness.items()}
    counted = counted_points(walls, record.frames["cause"], thickness, limits)
    frames, steady = frame_values(record.frames, walls, counted, verdicts, details, limits)
    lumen, gain = _waveform(record, frames, walls, verdicts)
    frames |= {"waveform_px": lumen, "waveform_mm": lumen * details.row_mm}
    beats = find_beats(lumen, frames["time_s"], record.frames["widening_error_px"], frames["repeated"], limits)

    row: dict[str, Any] = {
        "source": details.origin.source,
        "frames": len(record.frames) or None,
        "review": review_mark(corrections, verdicts),
        **details.origin.options.model_dump(include=GIVEN_COLUMNS),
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
        row |= _values(details, frames, beats) | _stretch(details, walls, counted, frames, notes, limits)
        row |= protocol_columns(record, details, corrections, walls, notes, limits)
        row |= _pulse(details, frames, beats, gain, row, notes, limits)
        if steady.events:
            row["steady_frames"] = first, last = steady.frames[0], steady.frames[-1]
            notes.append(f"{', and '.join(steady.events[:3])}, so only frames {first} to {last} count")
        if not details.spacing:
            notes.append("no calibration, so no millimetres; give --mm-per-px")
        thickness = {
            frame: found
            for frame, found in thickness.items()
            if frames["status"][frame] != "refused" or not walls.drawn[frame].any()
        }
        plaques, plaque, greatest = _plaque(details, walls, counted["cimt"] & trusted[:, None], thickness, limits)
        if plaque or np.isfinite(row["cimt_px"]):
            row |= {
                "plaque": plaque,
                "max_thickness_mm": np.fmax(greatest or np.nan, row["cimt_max_px"]) * details.row_mm,
            }
        if corrections.plaque is not None:
            row["plaque"] = corrections.plaque
            notes.append("a reader decided on plaque")
    elif details.failure == "error":
        row |= {"status": "error", "reason": details.reason}
    else:
        own = frames["reason"][walls.drawn.any((1, 2))] if walls.drawn.any() else frames["reason"]
        row |= {"status": "refused", "reason": commonest(own) if len(own) else details.reason}
    row["note"] = "; ".join(filter(None, notes))
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in row.items()}
    summary = Summary(**{name: value for name, value in plain.items() if value == value})
    look_at = reasons_to_look(
        summary,
        [details.look_at, "the loop is not steady" * bool(summary.steady_frames)],
        walls,
        corrections,
        verdicts,
        limits,
    )
    return Findings(
        record, details, walls, verdicts, counted, frames, plaques, beats, replace(summary, look_at=look_at)
    )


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
    trusted = trusted_frames(frames)
    name, column = ("cimt", "cimt_px") if np.isfinite(frames["cimt_px"][trusted]).any() else ("cald", "lumen_px")
    chosen = np.flatnonzero(trusted & np.isfinite(frames[column]))[:50]
    lengths = arc_lengths(walls.x, known_mean(walls.rows[chosen, LI], 0), details.aspect)
    both = counted[name][chosen, 1:] & counted[name][chosen, :-1]
    length_mm = round(np.median(both @ lengths) * details.row_mm, 1)
    if length_mm < limits.stretch_mm:
        notes.append(f"measured over only {length_mm:.1f} mm of wall")
    return {"stretch_x0": round(walls.x[0], 1), "stretch_x1": round(walls.x[-1], 1), "stretch_mm": length_mm}


def _waveform(record: Record, frames: Columns, walls: StandingWalls, verdicts: HeldVerdicts) -> Waveform:
    """A reader's lumen stands as they drew it, and a rejected frame has none."""
    trusted, drawn = trusted_frames(frames), walls.drawn[:, [NW, LI]].any((1, 2))
    tracked = frames["steady"] & np.roll(frames["steady"], 1) & ~np.isin(record.frames["cause"], ("colour", "marks"))
    widening = np.where(tracked, np.where(frames["repeated"], 0, record.frames["widening_px"]), np.nan)
    lumen, gain = anchored_waveform(
        clock(frames["time_s"]), np.where(trusted & ~drawn, frames["lumen_px"], np.nan), widening
    )
    lumen[drawn] = np.where(trusted, frames["cald_px"], np.nan)[drawn]
    lumen[[frame for frame in verdicts.rejected if frame != WHOLE_SCAN]] = np.nan
    return Waveform(lumen, gain)


def _at(feet: list[int], values: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    """The values at those frames, or between the nearest trusted ones."""
    known = np.flatnonzero(trusted & np.isfinite(values))
    return np.interp(feet, known, values[known]) if len(known) else np.full(len(feet), np.nan)


def _values(details: Details, frames: Columns, beats: list[Beat]) -> dict[str, Any]:
    feet, trusted = [beat.foot for beat in beats if not beat.left_out], trusted_frames(frames)

    def typical(values: np.ndarray) -> float:
        known = values[trusted & np.isfinite(values)]
        return _at(feet, values, trusted).mean() if feet else np.median(known) if len(known) else np.nan

    # An interval is laid around the value itself, since a reader's frames have none of their own.
    names = [*(f"{name}_px" for name in DISTANCES), *(f"{name}_margin_px" for name in PAIRS)]
    values: dict[str, Any] = {name: typical(frames[name]) for name in names}
    if feet:
        lumen = frames["waveform_px"][feet].mean()
        values["cald_px"] = lumen if np.isfinite(values["cald_px"]) else np.nan
        values["iad_px"] = lumen + typical(frames["iad_px"] - frames["lumen_px"])
    row: dict[str, Any] = with_intervals(values, details.row_mm)
    whole = np.isfinite([row["cald_px"], row["cimt_px"]]).all()
    return row | {
        "status": "ok" if whole else "partial",
        "reason": "" if whole else commonest(frames["reason"][trusted]),
        "phase": "end-diastole" if feet else "unknown",
        "uncertainty": typical(frames["uncertainty"]),
        "cimt_max_px": (greatest := typical(frames["cimt_max_px"])),
        "cimt_max_mm": greatest * details.row_mm,
        "trusted_frames": trusted.sum(),
        "doubtful_frames": frames["doubtful"].sum(),
    }


def _pulse(
    details: Details,
    frames: Columns,
    beats: list[Beat],
    gain: float,
    row: dict[str, Any],
    notes: list[str],
    limits: Thresholds,
) -> dict[str, Any]:
    options = details.origin.options
    if row["phase"] != "end-diastole":
        if len(frames["frame"]) > 1 or options.systolic_mmhg:
            notes.append("no whole beat, so no end-diastolic values, distension, heart rate or stiffness")
        return {}
    pulse = beat_values(beats, gain, row, details.row_mm, options)
    if row["status"] == "ok" and np.isnan(frames["cimt_px"][list(pulse["end_diastolic_frames"])]).all():
        notes.append("CIMT is from the nearest frames that have one, which need not be end-diastolic")
    if not np.isfinite(frames["time_s"]).all():
        notes.append("no frame times, so no heart rate; give --fps")
    elif np.isfinite(np.diff(lengths := np.array([beat.length_s for beat in beats]))).any():
        frame_s = np.median(np.diff(frames["time_s"][~frames["repeated"]]))
        pulse["irregular_rhythm"] = is_irregular(lengths, frame_s, limits)
    return pulse


def beat_rows(found: Findings) -> Iterator[dict[str, Any]]:
    frames, mm = found.frames, found.details.row_mm
    cimt = _at([beat.foot for beat in found.beats], frames["cimt_px"], trusted_frames(frames))
    for number, (beat, wall) in enumerate(zip(found.beats, cimt, strict=True)):
        lumen = frames["waveform_px"][beat.foot] if found.summary.cald_px else np.nan
        sizes = {"cald": lumen, "cimt": wall, "distension": beat.distension_px}
        yield {
            "source": found.summary.source,
            "beat": number,
            "foot_frame": beat.foot,
            "peak_frame": beat.peak,
            **{
                f"{name}_{unit}": size * scale
                for name, size in sizes.items()
                for unit, scale in (("px", 1), ("mm", mm))
            },
            "length_s": beat.length_s,
            "used": not beat.left_out,
            "reason": beat.left_out,
        }
