"""A results folder: one record per scan, the reviewer's edits, and the settings that they all share."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from filelock import FileLock, Timeout

from carotid_marl.analysis.findings import Findings, findings
from carotid_marl.analysis.record import Record
from carotid_marl.data.drawing import draw_walls, encode_picture
from carotid_marl.errors import UsageError
from carotid_marl.files import replace_file
from carotid_marl.scans import RESULTS_MARKER as MARKER
from carotid_marl.scans.options import ScanOptions
from carotid_marl.scans.origin import Origin
from carotid_marl.settings import Settings, read_versioned
from carotid_marl.study.edits import Edits, History, edited

OVERLAY_WIDTH = 720


class Run(Settings):
    """The content of the marker file."""

    format_version: Literal[1] = 1
    version: str
    model_folder: str | None  # None is the shipped model.
    model_fingerprint: str
    model_intervals: str
    options: ScanOptions
    loops: bool
    rectify: dict[str, Any] | None = None  # How `rectified.csv` was asked for, so that it can be kept up to date.

    def differences(self, other: "Run") -> list[str]:
        mine, theirs = (
            run.options.model_dump() | {"model": run.model_fingerprint, "loop": run.loops, "version": run.version}
            for run in (self, other)
        )
        return [f"{name} was {mine[name]}, now {theirs[name]}" for name in mine if mine[name] != theirs[name]]


def _hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]


def key_of(origin: Origin) -> str:
    return _hash(origin.path)


def overlay_name(origin: Origin) -> str:
    stem = re.sub(r"[^\w.-]+", "_", Path(origin.path).stem)[:40]
    return f"overlays/{stem}-{key_of(origin)}.png"


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def exists(self) -> bool:
        return (self.folder / MARKER).is_file()

    def require(self) -> None:
        if not self.exists:
            raise UsageError(f"{self.folder} holds no results: name the --out folder of `carotid-marl measure`")

    @property
    def run(self) -> Run:
        self.require()
        return read_versioned(self.folder / MARKER, Run)

    def save_run(self, run: Run) -> None:
        replace_file(self.folder / MARKER, json.dumps(run.model_dump(), indent=1) + "\n")

    @contextmanager
    def locked(self, wait_s: float = 5) -> Iterator[None]:
        try:
            with FileLock(self.folder / ".lock", timeout=wait_s):
                yield
        except Timeout:
            raise UsageError(f"another carotid-marl is writing to {self.folder}") from None

    def record_path(self, key: str) -> Path:
        return self.folder / "records" / f"{key}.npz"

    def record(self, key: str) -> Record:
        return Record.read(self.record_path(key))

    def origins(self) -> dict[str, Origin]:
        """By key, in the order of the tables."""
        found = {path.stem: Record.read_details(path).origin for path in self.folder.glob("records/*.npz")}
        return dict(sorted(found.items(), key=lambda item: item[1].source))

    def save(self, record: Record) -> None:
        origin = record.details.origin
        self._remove_derived(origin)
        if record.picture:
            self._write(self.folder / overlay_name(origin), _overlay(record))
        self._write(self.record_path(key_of(origin)), record.to_bytes())

    def remove(self, origin: Origin) -> None:
        """What the model found. The edits stay."""
        self.record_path(key_of(origin)).unlink(missing_ok=True)
        self._remove_derived(origin)

    def _remove_derived(self, origin: Origin) -> None:
        for path in (self.folder / overlay_name(origin), *(self.folder / "records" / key_of(origin)).glob("*.npz")):
            path.unlink(missing_ok=True)

    def move(self, old: Origin, new: Origin) -> None:
        """The scan is now in another place."""
        record = self.record(key_of(old))
        if self._history_path(old).exists():
            self.save_history(new, self.history(old))
        self.save(replace(record, details=record.details.model_copy(update={"origin": new})))
        self.remove(old)

    def history(self, origin: Origin) -> History:
        path = self._history_path(origin)
        return read_versioned(path, History) if path.exists() else History()

    def save_history(self, origin: Origin, history: History) -> None:
        self._write(self._history_path(origin), history.model_dump_json().encode())

    def second_measurement(self, origin: Origin, edits: Edits) -> Path | None:
        """Where the record for the reviewer's own stretch or calibration belongs, if they set one."""
        if not (edits.columns or edits.mm_per_px):
            return None
        return self.folder / "records" / key_of(origin) / f"{_hash(repr((edits.columns, edits.mm_per_px)))}.npz"

    def save_second(self, path: Path, record: Record) -> None:
        self._write(path, record.to_bytes())

    def base_record(self, record: Record, edits: Edits) -> Record:
        """The measurement that the edits apply to."""
        path = self.second_measurement(record.details.origin, edits)
        if path and not path.exists():
            note = "the stretch or calibration set in review is not yet applied; run `measure` again"
            return replace(record, details=record.details.model_copy(update={"note": note}))
        return Record.read(path) if path else record

    def reviewed(self, model: Findings, edits: Edits) -> Findings:
        """The findings that stand, with the model's own values beside them."""
        final = findings(edited(self.base_record(model.record, edits), edits)) if edits.label else model
        own = {
            f"model_{name}": getattr(model.summary, name)
            for name in ("status", "cald_px", "cimt_px", "cald_mm", "cimt_mm")
        }
        overlay = overlay_name(model.record.details.origin) if model.record.picture else ""
        return final._replace(summary=replace(final.summary, review=edits.label, overlay=overlay, **own))

    def _history_path(self, origin: Origin) -> Path:
        """Edits belong to the file's content, so they never land on another picture saved under the same name."""
        return self.folder / "edits" / f"{key_of(origin)}-{origin.digest[:8]}.json"

    @staticmethod
    def _write(path: Path, content: bytes) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, content)


def _overlay(record: Record) -> bytes:
    left, top, right, _ = record.details.picture_box
    band = cv2.imdecode(np.frombuffer(record.picture, np.uint8), cv2.IMREAD_GRAYSCALE)
    walls = np.where(record.used, record.walls[record.details.picture_frame] - top, np.nan)
    return encode_picture(draw_walls(band, record.x - left, walls, zoom=max(OVERLAY_WIDTH // (right - left), 1)))
