"""A reviewer's changes to one scan, and the record that results from them."""

from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from carotid_marl.analysis.geometry import LI, MA, NW, PAIRS, WALLS, Polylines, common_columns, gap, rows_at
from carotid_marl.analysis.plaque import find_plaque
from carotid_marl.analysis.record import VALUES, Details, Record
from carotid_marl.scans.options import ScanOptions
from carotid_marl.settings import Settings

UNDO_STEPS = 200

Verdict = Literal["accepted", "rejected"] | None
Points = Annotated[list[tuple[float, float]], Field(max_length=2000)]


class FrameEdit(Settings):
    verdict: Verdict = None
    walls: tuple[Points, Points, Points] | None = None  # (x, y) along NW, LI and MA, in place of the model's.

    @property
    def polylines(self) -> Polylines:
        return [np.array(sorted(points), float).reshape(-1, 2) for points in self.walls or ()]

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        walls = self.polylines
        for upper, lower in ((NW, LI), (LI, MA), (NW, MA)) if walls else ():
            x = common_columns(walls[upper], walls[lower])
            if (rows_at(x, walls[upper]) >= rows_at(x, walls[lower])).any():
                raise ValueError(f"{WALLS[upper].upper()} must stay above {WALLS[lower].upper()}")
        return self


class Edits(Settings):
    verdict: Verdict = None
    frames: dict[NonNegativeInt, FrameEdit] = {}
    columns: tuple[NonNegativeInt, PositiveInt] | None = None
    mm_per_px: tuple[PositiveFloat, PositiveFloat] | None = None  # From the ruler.

    def options(self, original: ScanOptions) -> ScanOptions:
        """What to measure the scan with. If they differ from `original`, it is measured again."""
        changes = {"mm_per_px": self.mm_per_px, "override_spacing": True} if self.mm_per_px else {}
        return ScanOptions.load(original.model_dump() | changes | {"columns": self.columns or original.columns})

    @property
    def label(self) -> str:
        changed = self.frames or self.columns or self.mm_per_px
        return " ".join(filter(None, ["edited" if changed else "", self.verdict]))


class History(Settings):
    """An edits file. A change is an `Edits` that holds only the frames it touches."""

    format_version: Literal[1] = 1
    revision: int = 0
    current: Edits = Edits()
    undo: list[Edits] = []
    redo: list[Edits] = []

    def changed(self, change: Edits) -> "History":
        return self._after(change, undo=[*self.undo, self._inverse(change)][-UNDO_STEPS:], redo=[])

    def undone(self) -> "History":
        if not self.undo:
            return self
        return self._after(self.undo[-1], undo=self.undo[:-1], redo=[*self.redo, self._inverse(self.undo[-1])])

    def redone(self) -> "History":
        if not self.redo:
            return self
        return self._after(self.redo[-1], undo=[*self.undo, self._inverse(self.redo[-1])], redo=self.redo[:-1])

    def _inverse(self, change: Edits) -> Edits:
        frames = {index: self.current.frames.get(index, FrameEdit()) for index in change.frames}
        return self.current.model_copy(update={"frames": frames})

    def _after(self, change: Edits, undo: list[Edits], redo: list[Edits]) -> "History":
        frames = {
            index: edit for index, edit in (self.current.frames | change.frames).items() if edit.verdict or edit.walls
        }
        current = change.model_copy(update={"frames": frames})
        return History(revision=self.revision + 1, current=current, undo=undo, redo=redo)


def walls_of(record: Record, edits: Edits, frame: int) -> Polylines:
    """The reviewer's walls in this frame, or else the model's."""
    if (edit := edits.frames.get(frame)) and edit.walls:
        return edit.polylines
    return [np.stack([record.x, wall], 1)[np.isfinite(wall)] for wall in record.walls[frame]]


def edited(record: Record, edits: Edits) -> Record:
    frames, details = record.frames.copy(), record.details
    if details.failure == "error":
        return record
    if edits.mm_per_px:
        details = details.model_copy(update={"calibration_source": "ruler"})
    for index, edit in sorted(edits.frames.items()):
        if edit.walls:
            details = _measure_by_hand(frames[index : index + 1], index, edit.polylines, record, details)
        frames["vouched"][index] = bool(edit.walls) or edit.verdict == "accepted"
    rejected = [index for index, edit in edits.frames.items() if edit.verdict == "rejected"]
    for name, value in ({"status": "refused", "cause": "rejected"} | dict.fromkeys(VALUES, np.nan)).items():
        frames[name][slice(None) if edits.verdict == "rejected" else rejected] = value
    if details.failure == "refused" and (frames["status"] != "refused").any():
        frames["cause"][frames["cause"] == "scan"] = "not-placed"
        details = details.model_copy(update={"failure": None, "reason": ""})
    return replace(record, details=details, frames=frames)


def _measure_by_hand(row: np.ndarray, index: int, walls: Polylines, record: Record, details: Details) -> Details:
    """Fills in the frame's row. Returns the details, with what its far wall says about plaque."""

    def distances(name: str) -> tuple[np.ndarray, np.ndarray]:
        upper, lower = (walls[wall] for wall in PAIRS[name])
        x = common_columns(upper, lower)
        x = record.x if len(x) and len(record.x) and np.allclose(x[[0, -1]], record.x[[0, -1]], atol=0.02) else x
        return x, gap(x, np.interp(x, *upper.T), np.interp(x, *lower.T), details.aspect) if len(x) else x

    far_x, thickness = distances("cimt")
    everywhere = np.ones(len(far_x), bool)
    plaque = find_plaque(thickness, everywhere, everywhere, details.spacing[1] if details.spacing else None)
    for name in VALUES:
        row[name] = np.nan
    for name in PAIRS:
        x, distance = distances(name)
        used = record.used.copy() if x is record.x else np.ones(len(x), bool)
        if len(far_x) and (free := used & (np.interp(x, far_x, plaque.columns) < 0.5)).any():
            used = free
        elif name == "cimt":
            continue
        row[f"{name}_px"] = distance[used].mean() if len(x) else np.nan
    found = np.isfinite([row["cald_px"], row["cimt_px"]]).sum()
    row["status"] = ("refused", "partial", "ok")[found]
    row["cause"] = "" if found == 2 else "all-plaque" if len(far_x) and plaque.columns.all() else "not-placed"

    if not len(far_x) or (details.max_thickness_px and index != details.picture_frame):
        return details
    elsewhere = details.max_thickness_x is not None and not far_x[0] <= details.max_thickness_x <= far_x[-1]
    if elsewhere and (details.max_thickness_px or 0) > plaque.max_thickness_px:
        return details.model_copy(update={"plaque": plaque.present or details.plaque})
    return details.model_copy(update={"plaque": plaque.present, "max_thickness_px": plaque.max_thickness_px})
