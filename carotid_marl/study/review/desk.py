"""What the review page reads and changes, apart from HTTP."""

import threading
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import numpy as np

from carotid_marl.analysis.corrections import NO_CORRECTIONS, WHOLE_SCAN, standing_walls
from carotid_marl.analysis.findings import Findings
from carotid_marl.analysis.frame_values import FRAME_COLUMNS, trusted_frames
from carotid_marl.analysis.geometry import WALLS, mask_at
from carotid_marl.analysis.subjects import view_of, visit_of, visit_order
from carotid_marl.data.drawing import encode_picture
from carotid_marl.errors import RefusedError, UnreadableError, UsageError
from carotid_marl.scans.frame_window import FrameWindow, check_unchanged
from carotid_marl.scans.scan import grey
from carotid_marl.study.edits import CalibrationChange, Change, Edit
from carotid_marl.study.folder import FolderBusyError, Results, short_hash
from carotid_marl.study.format_1_edits import adopt_format_1_edits
from carotid_marl.study.publish import first_copies, marked_as_copy
from carotid_marl.study.report import doubtful_first
from carotid_marl.study.review.publisher import Publisher
from carotid_marl.study.review.tools import OpenScan, completed
from carotid_marl.study.review.wording import in_page_words
from carotid_marl.tracing.marks import without_marks
from carotid_marl.tracing.ruler import Ruler, find_ruler

SHOWN_BLIND = {"status", "reason", "review", "phase", "plaque", "calibration_source", "bulb_x", "doubtful"}
PUBLISH_WAIT_S = 0.4  # A large study's tables catch up in the background.


def _numbers(values: np.ndarray) -> list[float | None]:
    return [None if np.isnan(value) else value for value in values.round(4).tolist()]


def _moves_summary(found: Findings, frame: int) -> bool:
    """Whether the frame's walls enter the scan's CIMT. End-diastolic frames without one borrow their neighbours'."""
    feet, known = (
        found.summary.end_diastolic_frames,
        trusted_frames(found.frames) & np.isfinite(found.frames["cimt_px"]),
    )
    near = (known[min(frame, foot) : max(frame, foot) + 1].sum() == known[frame] for foot in feet)
    return bool(found.frames["steady"][frame] and (not feet or any(near)))


class Desk:
    def __init__(self, results: Results, model: Path | None, reader: str) -> None:
        self.results, self.reader, self.blind = results, reader, results.blind is not None
        standing = Results(results.folder)
        recorded = self.results.run.model_folder
        self.model = model or (Path(recorded) if recorded else None)
        with suppress(FolderBusyError), standing.locked(0):  # Whoever holds it has done this already.
            adopt_format_1_edits(standing)
        self.origins = self.results.origins()
        self._firsts, self._lock = first_copies(self.origins), threading.RLock()
        self._open: tuple[object, OpenScan] | None = None
        self._window: FrameWindow | None = None
        summaries = ((key, self._scan(key).found.summary) for key in self.origins)
        if self.blind:  # In an order that tells nothing, and another for each reading.
            self._summaries = dict(sorted(summaries, key=lambda item: short_hash(f"{results.blind}{item[0]}")))
        else:
            self._summaries = dict(sorted(summaries, key=lambda item: doubtful_first(item[1])))
        self._numbers = {key: number for number, key in enumerate(self._summaries, 1)}
        self.publisher = Publisher(standing)

    def scans(self) -> list[dict[str, str]]:
        return [self._entry(key) for key in self._summaries]

    def _entry(self, key: str) -> dict[str, str]:
        summary = self._summaries[key]
        entry = {"key": key, "source": f"Scan {self._numbers[key]}", "status": summary.status, "mark": summary.review}
        if self.blind:
            return entry
        place = filter(None, (summary.subject, summary.visit and f"visit {summary.visit}", *view_of(summary)))
        return entry | {
            "source": summary.source,
            "place": ", ".join(place),
            "mark": summary.review or in_page_words(summary.look_at),
        }

    def _shown(self, values: dict[str, Any]) -> dict[str, Any]:
        shown = {name: value for name, value in values.items() if name in SHOWN_BLIND or not self.blind}
        if self.blind and values["status"] == "error":
            shown["reason"] = "the file cannot be read"  # The true cause may name it.
        shown |= {name: in_page_words(shown[name]) for name in ("reason", "note", "look_at") if name in shown}
        return {name: value if value == value else None for name, value in shown.items()}

    def _earlier_visit(self, key: str) -> str | None:
        """The same subject's same view, at the latest visit before this one."""
        scan = self._summaries[key]
        own = {k: other for k, other in self._summaries.items() if visit_of(other)[0] == visit_of(scan)[0]}
        if self.blind or not scan.subject:
            return None
        order = visit_order(list(own.values()))
        earlier = [k for k, other in own.items() if view_of(other) == view_of(scan) and order(other) < order(scan)]
        return max(earlier, key=lambda k: (order(own[k]), own[k].status == "ok"), default=None)

    def state(self, key: str) -> dict[str, Any]:
        with self._lock:
            copies = [other for other, origin in self.origins.items() if origin.digest == self.origins[key].digest]
            self._summaries |= {other: self._scan(other).found.summary for other in (*(set(copies) - {key}), key)}
            scan = self._scan(key)
        found, diameter = scan.found, scan.found.frames["waveform_mm" if scan.found.details.spacing else "waveform_px"]
        return {
            "key": key,
            "name": self._entry(key)["source"],
            "blind": self.blind,
            "summary": self._shown(vars(found.summary)),
            "entries": list(map(self._entry, copies)),
            "revision": scan.revision,
            "verdict": scan.verdict(WHOLE_SCAN),
            "canUndo": bool(scan.history.done),
            "canRedo": bool(scan.history.undone),
            "aspect": found.details.aspect,
            "firstFrame": found.shown_frame,
            "earlier": self._earlier_visit(key),
            "plaques": [plaque.outline.round(2).tolist() for plaque in found.plaques],
            "plaqueOverruled": scan.corrections.plaque,
            "times": _numbers(found.frames["time_s"]),
            "feet": found.summary.end_diastolic_frames,
            "peaks": found.summary.peak_systolic_frames,
            "unit": "" if self.blind else "mm" if found.details.spacing else "px",
            "stretch": found.walls.x[[0, -1]].tolist() if len(found.walls.x) else None,
            "diameter": _numbers(diameter / np.fmax.reduce(diameter, initial=0) if self.blind else diameter),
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
            "counts": _moves_summary(found, index),
            "values": self._shown(values),
        }

    def png(self, key: str, index: int) -> bytes:
        with self._lock:
            if self._window is None or self._window.origin != self.origins[key]:
                self._window = FrameWindow(self.origins[key])
            pixels = self._window.pixels(index)
        return encode_picture(without_marks(grey(pixels)) if self.blind else pixels)  # Text and calipers would tell.

    def _ruler(self, key: str) -> tuple[tuple[int, ...], Ruler | None]:
        with suppress(RefusedError, UnreadableError):
            pixels = FrameWindow(self.origins[key]).pixels(self._scan(key).found.details.picture_frame)
            return pixels.shape[:2], find_ruler(pixels)
        return (), None

    def share_calibration(self, key: str) -> list[dict[str, str]]:
        """Gives the scan's drawn calibration to those that have none and show the same ruler. Returns their entries."""
        if not (spacing := self._scan(key).corrections.spacing):
            raise UsageError("use Calibrate on this scan first")
        size, ruler = self._ruler(key)
        if not ruler:
            raise UsageError("no ruler can be read on this scan, so others with the same one cannot be found")
        changed = []
        for other in [other for other, summary in self._summaries.items() if not summary.mm_per_px]:
            other_size, own = self._ruler(other)
            if own and other_size == size and own.same_as(ruler):
                if not (scan := self._scan(other)).found.details.spacing:  # A copy has it by now.
                    self.change(other, scan.revision, CalibrationChange(mm_per_px=spacing), wait_s=0)
                self._summaries[other] = self._scan(other).found.summary
                changed.append(self._entry(other))
        return changed

    def change(
        self, key: str, revision: str, change: Change | Literal["undo", "redo"], wait_s: float = PUBLISH_WAIT_S
    ) -> None:
        """It is on disk when this returns."""
        with self._lock, self.results.locked(30, ".edits-lock"):
            scan = self._scan(key)
            if revision != scan.revision:
                raise UsageError(
                    "this scan was changed in another window, or measured again; that version is now shown"
                )
            if isinstance(change, str):
                history = scan.history.undo() if change == "undo" else scan.history.redo()
            elif changes := completed(scan, change, self.results.thresholds):
                time, model = datetime.now(UTC).isoformat(timespec="seconds"), self.results.run.model_fingerprint
                edit = Edit(reader=self.reader, time=time, model=model, measurement=scan.measurement, changes=changes)
                history = scan.history.after(edit)
            else:
                return
            self._measure_stretch(self.origins[key].digest, history.corrections.columns)
            self.results.save_history(self.origins[key], history)
        self.publisher.catch_up(wait_s)

    def close(self) -> None:
        self.publisher.close()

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
