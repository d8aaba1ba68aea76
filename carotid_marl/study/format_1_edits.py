"""Turning the edits files of format 1, which held states and were named by path, into logs."""

from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from carotid_marl.analysis.corrections import WHOLE_SCAN, StandingWalls, standing_walls
from carotid_marl.analysis.record import Record
from carotid_marl.scans.origin import Origin
from carotid_marl.settings import Settings, read_versioned
from carotid_marl.study.edits import (
    CalibrationChange,
    Change,
    Edit,
    FrameReset,
    History,
    StretchChange,
    VerdictChange,
    WallChange,
    WallName,
    corrected_pieces,
    corrections_of,
)
from carotid_marl.study.folder import Results, key_of, short_hash, write_file
from carotid_marl.study.record_file import read_record, record_bytes

KEPT = "edits/format-1"  # The files as they were.

State = dict[str, Any]
UNEDITED: State = {"verdict": None, "frames": {}, "columns": None, "mm_per_px": None}
UNEDITED_FRAME = {"verdict": None, "walls": None}


class StoredStates(Settings):
    """Each entry of `undo` and `redo` holds only the frames that it touches."""

    format_version: Literal[1] = 1
    revision: int
    current: State
    undo: list[State]
    redo: list[State]

    def reached_by(self, steps: list[State]) -> list[State]:
        states = [self.current]
        for step in reversed(steps):
            states.append(step | {"frames": states[-1]["frames"] | step["frames"]})
        return states[1:]


def format_1_files(results: Results, origin: Origin) -> list[Path]:
    return sorted(results.folder.glob(f"{KEPT}/*-{origin.digest[:8]}.json"))


def adopt_format_1_edits(results: Results) -> None:
    """For each scan that has a record. Files that no scan fits wait for theirs."""
    by_content = defaultdict(list)
    for path in sorted(results.folder.glob("edits/*-*.json"), key=lambda path: path.stat().st_mtime):
        by_content[path.stem.split("-")[1]].append(path)
    origins = results.origins() if by_content else {}
    for origin in origins.values():
        if not (paths := by_content.pop(origin.digest[:8], None)):
            continue
        # A moved scan left its earlier file behind. Copies could each have their own, and the latest goes on top.
        own = [path for path in paths if path.stem.split("-")[0] in origins] or paths[-1:]
        if not results.history_path(origin).exists():
            history = History()
            for path in own:
                history = _Replay(results, origins.get(path.stem.split("-")[0], origin), path).after(history)
            results.save_run(results.run)  # From now on an earlier release refuses the folder by name.
            results.save_history(origin, history)
        (results.folder / KEPT).mkdir(exist_ok=True)
        for path in paths:
            path.replace(results.folder / KEPT / path.name)


class _Replay:
    """Goes through one file's states, so that each verdict is tied to the walls of its time."""

    def __init__(self, results: Results, origin: Origin, path: Path) -> None:
        self.results, self.origin, self.record = results, origin, results.record(key_of(origin))
        self.stored, self.model = read_versioned(path, StoredStates), results.run.model_fingerprint
        self.time = datetime.fromtimestamp(path.stat().st_mtime, UTC).isoformat(timespec="seconds")
        self.changes: list[Change] = []

    def after(self, earlier: History) -> History:
        self.changes = [change for edit in earlier.done for change in edit.changes]
        past = [*reversed(self.stored.reached_by(self.stored.undo)), self.stored.current]
        states = [*past, *self.stored.reached_by(self.stored.redo)]
        edits = [self._edit(before, state) for before, state in zip([UNEDITED, *states], states, strict=False)]
        done, undone = edits[not edits[0].changes : len(past)], edits[len(past) :]
        return History(revision=self.stored.revision, done=earlier.done + done, undone=undone[::-1])

    def _columns(self, state: State) -> tuple[int, int] | None:
        """Calibrating used to choose the stretch anew. That measurement is kept, as a stretch that the reader set."""
        columns, spacing = (state[name] and tuple(state[name]) for name in ("columns", "mm_per_px"))
        path = self.results.derived_folder(self.origin) / f"{short_hash(repr((columns, spacing)))}.npz"
        if not path.exists() or not len((own := read_record(path)).x):
            return columns
        columns = columns or (round(own.x[0]), round(own.x[-1]))
        calibration = self.record.details.model_dump(include={"spacing", "calibration_source"}) if spacing else {}
        own = replace(own, details=own.details.model_copy(update=calibration))
        write_file(self.results.stretch_path(self.origin, columns), record_bytes(own))
        return columns

    def _base(self) -> Record:
        return self.results.on_stretch(self.record, corrections_of(self.changes).columns)

    def _walls(self) -> StandingWalls:
        return standing_walls(self._base(), corrections_of(self.changes))

    def _edit(self, before: State, state: State) -> Edit:
        start = len(self.changes)
        if (state["columns"], state["mm_per_px"]) != (before["columns"], before["mm_per_px"]):
            self.changes += [
                StretchChange(columns=self._columns(state)),
                CalibrationChange(mm_per_px=state["mm_per_px"]),
            ]
        for name in sorted(state["frames"].keys() | before["frames"].keys(), key=int):
            if (now := state["frames"].get(name, UNEDITED_FRAME)) != before["frames"].get(name, UNEDITED_FRAME):
                self._set_frame(int(name), now)
        if state["verdict"] != before["verdict"]:
            self.changes.append(
                VerdictChange(verdict=state["verdict"], walls_seen=self._walls().fingerprint(WHOLE_SCAN))
            )
        measurement = standing_walls(self._base(), corrections_of([])).fingerprint(WHOLE_SCAN)
        return Edit(reader="", time=self.time, model=self.model, measurement=measurement, changes=self.changes[start:])

    def _set_frame(self, frame: int, stored: State) -> None:
        """It held all three walls, whichever the reader had touched."""
        self.changes.append(FrameReset(frame=frame))
        model = self._walls()
        for wall, points in zip(get_args(WallName), stored["walls"] or (), strict=False):
            change = WallChange(frame=frame, wall=wall, points=points, traced=True)
            dragged = len(points) == len(model.x) > 0 and np.allclose(sorted(x for x, _ in points), model.x, atol=0.01)
            self.changes += corrected_pieces(change, model) if dragged else [change] * bool(points)
        if stored["verdict"]:
            seen = self._walls().fingerprint(frame)
            self.changes.append(VerdictChange(frame=frame, verdict=stored["verdict"], walls_seen=seen))
