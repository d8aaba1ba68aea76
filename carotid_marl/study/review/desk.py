"""What the review page reads and changes, apart from HTTP."""

import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np

from carotid_marl.analysis.findings import Findings, findings
from carotid_marl.errors import UsageError
from carotid_marl.study.edits import Edits, FrameEdit, History, walls_of
from carotid_marl.study.folder import Results
from carotid_marl.study.publish import publish
from carotid_marl.study.report import concern, doubtful_first
from carotid_marl.study.review.frame_window import FrameWindow, check_unchanged

PUBLISH_WAIT_S = 0.4  # A large study's tables catch up in the background.


def _numbers(values: np.ndarray) -> list[float | None]:
    return [None if np.isnan(value) else value for value in values.round(4).tolist()]


class Desk:
    def __init__(self, folder: Path, model: Path | None) -> None:
        self.results = Results(folder)
        recorded = self.results.run.model_folder
        self.model = model or (Path(recorded) if recorded else None)
        self.origins = self.results.origins()
        self._lock = threading.RLock()
        self._open: tuple[str, History, Findings] | None = None
        self._window: FrameWindow | None = None
        self._publisher = ThreadPoolExecutor(1)
        self._publishing: Future[None] | None = None
        summaries = ((key, self._scan(key)[1].summary) for key in self.origins)
        self._summaries = dict(sorted(summaries, key=lambda item: doubtful_first(item[1])))

    def scans(self) -> list[dict[str, str]]:
        return [
            {"key": key, "source": summary.source, "status": summary.status, "mark": summary.review or concern(summary)}
            for key, summary in self._summaries.items()
        ]

    def state(self, key: str) -> dict[str, Any]:
        history, found = self._scan(key)
        details, edits = found.record.details, history.current
        return {
            "key": key,
            "summary": vars(found.summary),
            "mark": found.summary.review or concern(found.summary),
            "revision": history.revision,
            "edits": edits.model_dump(exclude={"frames"}),
            "canUndo": bool(history.undo),
            "canRedo": bool(history.redo),
            "aspect": details.aspect,
            "pictureFrame": details.picture_frame,
            "used": found.record.used.tolist(),
            "diameter": _numbers(found.frames["cald_px"]),
            "doubtful": found.frames["doubtful"].tolist(),
        }

    def frame_count(self, key: str) -> int:
        return len(self._scan(key)[1].record.frames)

    def frame(self, key: str, index: int) -> dict[str, Any]:
        history, found = self._scan(key)
        values = {name: column[index : index + 1].tolist()[0] for name, column in found.frames.items()}
        return {
            "walls": [wall.round(2).tolist() for wall in walls_of(found.record, history.current, index)],
            "edit": history.current.frames.get(index, FrameEdit()).model_dump(),
            "values": {name: value if value == value else None for name, value in values.items()},
        }

    def png(self, key: str, index: int) -> bytes:
        with self._lock:
            if self._window is None or self._window.origin != self.origins[key]:
                self._window = FrameWindow(self.origins[key])
            return self._window.png(index)

    def change(self, key: str, revision: int, change: Edits | str) -> None:
        """`change` may also be "undo" or "redo". It is on disk when this returns."""
        with self._lock:
            origin, frames = self.origins[key], self.frame_count(key)
            history, self._open = self.results.history(origin), None
            if revision != history.revision:
                raise UsageError("this scan was changed in another window; that version is now shown")
            if isinstance(change, Edits) and any(index >= frames for index in change.frames):
                raise UsageError(f"the scan has only {frames} frames")
            if isinstance(change, Edits):
                history = history.changed(change)
            else:
                history = history.undone() if change == "undo" else history.redone()
            if (second := self.results.second_measurement(origin, history.current)) and not second.exists():
                from carotid_marl.study.batch import measure_again  # Only this needs torch.

                check_unchanged(origin)
                measure_again(self.results, origin, history.current, self.model)
            self.results.save_history(origin, history)
            self._summaries[key] = self._scan(key)[1].summary
            if self._publishing is None or self._publishing.running() or self._publishing.done():
                self._publishing = self._publisher.submit(self._publish)
        wait([self._publishing], PUBLISH_WAIT_S)

    def close(self) -> None:
        self._publisher.shutdown()

    def _publish(self) -> None:
        try:
            with self.results.locked():
                publish(self.results)
        except (OSError, UsageError) as error:
            print(f"The edit is saved, but the tables wait for the next edit or `measure`: {error}", file=sys.stderr)

    def _scan(self, key: str) -> tuple[History, Findings]:
        with self._lock:
            if self._open is None or self._open[0] != key:
                history = self.results.history(self.origins[key])
                self._open = key, history, self.results.reviewed(findings(self.results.record(key)), history.current)
            return self._open[1:]
