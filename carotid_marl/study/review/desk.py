"""What the review page reads and changes, apart from HTTP."""

import threading
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from carotid_marl.analysis.corrections import NO_CORRECTIONS, WHOLE_SCAN, Corrections, standing_walls
from carotid_marl.analysis.findings import Findings
from carotid_marl.analysis.frame_values import FRAME_COLUMNS
from carotid_marl.analysis.geometry import WALLS, mask_at
from carotid_marl.data.drawing import encode_picture
from carotid_marl.errors import UsageError
from carotid_marl.scans.frame_window import FrameWindow, check_unchanged
from carotid_marl.scans.options import ScanOptions
from carotid_marl.study.edits import (
    CalibrationChange,
    Change,
    Edit,
    History,
    VerdictChange,
    WallChange,
    corrected_pieces,
    one_point_per_column,
)
from carotid_marl.study.folder import FolderBusyError, Results
from carotid_marl.study.format_1_edits import adopt_format_1_edits
from carotid_marl.study.publish import first_copies, marked_as_copy
from carotid_marl.study.report import doubtful_first
from carotid_marl.study.review.publisher import Publisher

PUBLISH_WAIT_S = 0.4  # A large study's tables catch up in the background.


class OpenScan(NamedTuple):
    history: History
    corrections: Corrections
    found: Findings
    measurement: str  # The fingerprint of the model's walls.

    @property
    def revision(self) -> str:
        """Changes with every edit, and when the scan is measured again."""
        return f"{self.history.revision}-{self.measurement}"

    def verdict(self, frame: int) -> str | None:
        """The one that holds."""
        held = frame in self.found.verdicts.accepted | self.found.verdicts.rejected
        return self.corrections.verdicts[frame].kind if held else None

    def tracing(self, frame: int, wall: int) -> np.ndarray | None:
        """The reader's own points, if they have taken the place of the model's wall."""
        own = self.corrections.walls.get((frame, wall))
        return own.pieces[0] if own and len(own.pieces) == 1 and own.replaces_model(self.found.walls.x) else None


def _numbers(values: np.ndarray) -> list[float | None]:
    return [None if np.isnan(value) else value for value in values.round(4).tolist()]


class Desk:
    def __init__(self, folder: Path, model: Path | None, reader: str) -> None:
        self.results, self.reader = Results(folder), reader
        recorded = self.results.run.model_folder
        self.model = model or (Path(recorded) if recorded else None)
        with suppress(FolderBusyError), self.results.locked(0):  # Whoever holds it has done this already.
            adopt_format_1_edits(self.results)
        self.origins = self.results.origins()
        self._firsts, self._lock = first_copies(self.origins), threading.RLock()
        self._open: tuple[object, OpenScan] | None = None
        self._window: FrameWindow | None = None
        summaries = ((key, self._scan(key).found.summary) for key in self.origins)
        self._summaries = dict(sorted(summaries, key=lambda item: doubtful_first(item[1])))
        self.publisher = Publisher(self.results)

    def scans(self) -> list[dict[str, str]]:
        return [self._entry(key) for key in self._summaries]

    def _entry(self, key: str) -> dict[str, str]:
        summary = self._summaries[key]
        return {
            "key": key,
            "source": summary.source,
            "status": summary.status,
            "mark": summary.review or summary.look_at,
        }

    def state(self, key: str) -> dict[str, Any]:
        with self._lock:
            copies = [other for other, origin in self.origins.items() if origin.digest == self.origins[key].digest]
            self._summaries |= {other: self._scan(other).found.summary for other in (*(set(copies) - {key}), key)}
            scan = self._scan(key)
        found = scan.found
        return {
            "key": key,
            "summary": vars(found.summary),
            "entries": list(map(self._entry, copies)),
            "revision": scan.revision,
            "verdict": scan.verdict(WHOLE_SCAN),
            "canUndo": bool(scan.history.done),
            "canRedo": bool(scan.history.undone),
            "aspect": found.details.aspect,
            "pictureFrame": found.details.picture_frame,
            "stretch": found.walls.x[[0, -1]].tolist() if len(found.walls.x) else None,
            "diameter": _numbers(found.frames["waveform_px"]),
        }

    def frame_count(self, key: str) -> int:
        return len(self._scan(key).found.record.frames)

    def frame(self, key: str, index: int) -> dict[str, Any]:
        scan = self._scan(key)
        found, lines, used, aside = scan.found, scan.found.walls.polylines(index), [], []
        for wall, counts in enumerate(found.used(index) | found.walls.drawn[index, : len(WALLS)]):
            if (tracing := scan.tracing(index, wall)) is not None:
                lines[wall] = tracing
            elif (own := scan.corrections.walls.get((index, wall))) and not found.walls.drawn[index, wall].any():
                aside += [piece.round(2).tolist() for piece in own.pieces]
            used.append((mask_at(lines[wall][:, 0], found.walls.x, counts) | (tracing is not None)).tolist())
        values = {name: found.frames[name][index : index + 1].tolist()[0] for name in FRAME_COLUMNS}
        return {
            "walls": [line.round(2).tolist() for line in lines],
            "used": used,
            "outsideStretch": aside,
            "edited": bool(found.walls.drawn[index].any()),
            "verdict": scan.verdict(index),
            "outdated": index in found.verdicts.outdated,
            "values": {name: value if value == value else None for name, value in values.items()},
        }

    def png(self, key: str, index: int) -> bytes:
        with self._lock:
            if self._window is None or self._window.origin != self.origins[key]:
                self._window = FrameWindow(self.origins[key])
            return encode_picture(self._window.pixels(index))

    def change(self, key: str, revision: str, change: Change | Literal["undo", "redo"]) -> None:
        """It is on disk when this returns."""
        with self._lock, self.results.locked(30, ".edits-lock"):
            scan = self._scan(key)
            if revision != scan.revision:
                raise UsageError(
                    "this scan was changed in another window, or measured again; that version is now shown"
                )
            if isinstance(change, str):
                history = scan.history.undo() if change == "undo" else scan.history.redo()
            elif changes := self._completed(scan, change):
                time, model = datetime.now(UTC).isoformat(timespec="seconds"), self.results.run.model_fingerprint
                edit = Edit(reader=self.reader, time=time, model=model, measurement=scan.measurement, changes=changes)
                history = scan.history.after(edit)
            else:
                return
            self._measure_stretch(self.origins[key].digest, history.corrections.columns)
            self.results.save_history(self.origins[key], history)
        self.publisher.catch_up(PUBLISH_WAIT_S)

    def close(self) -> None:
        self.publisher.close()

    def _completed(self, scan: OpenScan, change: Change) -> list[Change]:
        """What the page asked for, checked, and tied to the walls that it shows."""
        walls = scan.found.walls
        if scan.found.summary.status == "error":
            raise UsageError("the scan cannot be read, so it cannot be reviewed")
        if (frame := getattr(change, "frame", None)) is not None and frame >= len(walls.rows):
            raise UsageError(f"the scan has only {len(walls.rows)} frames")
        match change:
            case VerdictChange():
                return [change.model_copy(update={"walls_seen": walls.fingerprint(change.place)})]
            case WallChange() if change.traced or scan.tracing(change.frame, WALLS.index(change.wall)) is not None:
                if len(one_point_per_column(change.points)) < 2:
                    raise UsageError("a wall needs at least two points, in different columns")
                return [change.model_copy(update={"traced": True})]
            case WallChange():
                return list(corrected_pieces(change, walls)) if len(walls.x) else []
            case CalibrationChange():
                ScanOptions.load({"mm_per_px": change.mm_per_px})
        return [change]

    def _measure_stretch(self, digest: str, columns: tuple[int, int] | None) -> None:
        for origin in self.origins.values():
            if columns and origin.digest == digest and not self.results.stretch_path(origin, columns).exists():
                from carotid_marl.study.batch import measure_stretch  # Only this needs torch.

                check_unchanged(origin)
                measure_stretch(self.results, origin, columns, self.model)

    def _scan(self, key: str) -> OpenScan:
        """Read again whenever another process has replaced its files."""
        with self._lock:
            paths = self.results.record_path(key), self.results.history_path(self.origins[key])
            if not paths[0].exists():
                raise UsageError("this scan has left the results, or is being measured again; start the review again")
            stamp = (
                key,
                [(stat.st_mtime_ns, stat.st_ino, stat.st_size) for stat in (p.stat() for p in paths if p.exists())],
            )
            if self._open is None or self._open[0] != stamp:
                record = self.results.record(key)
                origin = self.origins[key] = record.details.origin
                history = self.results.history(origin)
                found = self.results.findings(record, history)[1]
                found = found._replace(summary=marked_as_copy(found.summary, self._firsts.get(origin.digest, origin)))
                measurement = standing_walls(found.record, NO_CORRECTIONS).fingerprint(WHOLE_SCAN)
                self._open = stamp, OpenScan(history, history.corrections, found, measurement)
            return self._open[1]
