"""A results folder: one record per file, the readers' edits, and the settings that they all share."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote, unquote

from filelock import FileLock, Timeout

from carotid_marl.analysis.findings import Findings, findings
from carotid_marl.analysis.record import Record
from carotid_marl.analysis.reference import Reference
from carotid_marl.analysis.thresholds import DEFAULT_THRESHOLDS, Thresholds
from carotid_marl.errors import UsageError
from carotid_marl.files import replace_file
from carotid_marl.scans import RESULTS_MARKER as MARKER
from carotid_marl.scans.options import ScanOptions
from carotid_marl.scans.origin import Origin
from carotid_marl.settings import Settings, read_versioned
from carotid_marl.study.edits import History
from carotid_marl.study.record_file import read_details, read_record, record_bytes


class FolderBusyError(UsageError):
    """Another process holds the folder."""


class Run(Settings):
    """The content of the marker file."""

    format_version: Literal[2] = 2
    version: str
    model_folder: str | None  # None is the shipped model.
    model_fingerprint: str
    model_intervals: str
    options: ScanOptions
    loops: bool
    thresholds: Thresholds = DEFAULT_THRESHOLDS
    reference: Reference = Reference()
    rectify: dict[str, Any] | None = None  # How `rectified.csv` was asked for, so that it can be kept up to date.

    def differences(self, other: "Run") -> list[str]:
        """Releases that differ only in their last number place the same walls."""
        mine, theirs = (
            run.options.model_dump()
            | {"model": run.model_fingerprint, "loop": run.loops, "version": run.version.rpartition(".")[0]}
            | run.thresholds.model_dump()
            for run in (self, other)
        )
        return [f"{name} was {mine[name]}, now {theirs[name]}" for name in mine if mine[name] != theirs[name]]


def short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]


def key_of(origin: Origin) -> str:
    return short_hash(origin.path)


def overlay_name(origin: Origin) -> str:
    stem = re.sub(r"[^\w.-]+", "_", Path(origin.path).stem)[:40]
    return f"overlays/{stem}-{key_of(origin)}.png"


def write_file(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, content)


class Results:
    def __init__(self, folder: Path, blind: str | None = None) -> None:
        """`blind` names a reading with edits of its own, which the tables never take in."""
        self.folder, self.blind = folder, blind
        self.unpublished = folder / ".unpublished"  # There while the tables lag behind the edits.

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

    @cached_property
    def thresholds(self) -> Thresholds:
        return self.run.thresholds

    def save_run(self, run: Run) -> None:
        replace_file(self.folder / MARKER, json.dumps(run.model_dump(), indent=1) + "\n")
        self.thresholds = run.thresholds

    @contextmanager
    def locked(self, wait_s: float = 5, name: str = ".lock") -> Iterator[None]:
        try:
            with FileLock(self.folder / name, timeout=wait_s):
                yield
        except Timeout:
            raise FolderBusyError(f"another carotid-marl is writing to {self.folder}") from None

    def record_path(self, key: str) -> Path:
        return self.folder / "records" / f"{key}.npz"

    def derived_folder(self, origin: Origin) -> Path:
        """For what is made again from the scan when it is missing: a reader's own stretches, and their picture."""
        return self.folder / "records" / key_of(origin)

    def record(self, key: str) -> Record:
        return read_record(self.record_path(key))

    def origins(self) -> dict[str, Origin]:
        """By key, in the order of the tables."""
        found = {path.stem: read_details(path).origin for path in self.folder.glob("records/*.npz")}
        return dict(sorted(found.items(), key=lambda item: item[1].source))

    def save(self, record: Record) -> None:
        self._remove_derived(record.details.origin)
        write_file(self.record_path(key_of(record.details.origin)), record_bytes(record))

    def remove(self, origin: Origin) -> None:
        """What the model found. The edits stay."""
        self.record_path(key_of(origin)).unlink(missing_ok=True)
        self._remove_derived(origin)

    def _remove_derived(self, origin: Origin) -> None:
        (self.folder / overlay_name(origin)).unlink(missing_ok=True)
        shutil.rmtree(self.derived_folder(origin), ignore_errors=True)

    def move(self, moves: list[tuple[Origin, Origin]]) -> None:
        """Each scan is now in another place, which may be one that another has left."""
        targets = {key_of(new) for _, new in moves}

        def content(old: Origin) -> tuple[Record, dict[str, bytes]]:
            return self.record(key_of(old)), {
                path.name: path.read_bytes() for path in self.derived_folder(old).glob("*.npz")
            }

        displaced = {key_of(old): content(old) for old, _ in moves if key_of(old) in targets}
        for old, new in moves:
            record, stretches = displaced.get(key_of(old)) or content(old)
            self.save(replace(record, details=record.details.model_copy(update={"origin": new})))
            for name, stored in stretches.items():
                write_file(self.derived_folder(new) / name, stored)
            if key_of(old) not in targets:
                self.remove(old)

    def history_path(self, origin: Origin) -> Path:
        """Edits belong to the file's content, wherever it lies and whatever it is called."""
        edits = self.folder / "edits"
        return (edits / f"blind-{quote(self.blind, ' ')}" if self.blind else edits) / f"{origin.digest[:16]}.json"

    def blind_readings(self) -> list[str]:
        return sorted(unquote(path.name.removeprefix("blind-")) for path in self.folder.glob("edits/blind-*"))

    def history(self, origin: Origin) -> History:
        path = self.history_path(origin)
        return read_versioned(path, History) if path.exists() else History()

    def save_history(self, origin: Origin, history: History) -> None:
        self.unpublished.touch()  # Before, in case of a crash, and after, in case a publisher has just cleared it.
        write_file(self.history_path(origin), history.model_dump_json().encode())
        self.unpublished.touch()

    def stretch_path(self, origin: Origin, columns: tuple[int, int]) -> Path:
        """Where the record of a reader's own stretch belongs."""
        return self.derived_folder(origin) / "{}-{}.npz".format(*columns)

    def on_stretch(self, record: Record, columns: tuple[int, int] | None) -> Record:
        """The measurement that a reader's corrections are laid over."""
        origin = record.details.origin
        if not columns or record.details.failure == "error":
            return record
        if not (path := self.stretch_path(origin, columns)).exists():
            pending = "the stretch set in review is not yet applied; run `measure` on this scan again"
            return replace(record, details=record.details.model_copy(update={"note": pending, "look_at": pending}))
        own = read_record(path)
        return replace(own, details=own.details.model_copy(update={"origin": origin}))

    def findings(self, record: Record, history: History) -> tuple[Findings, Findings]:
        """The model's own, and those that stand after review, whose summary has the model's values beside its own."""
        model = final = findings(record, limits=self.thresholds)
        names = ("status", "cald_px", "cimt_px", "cald_mm", "cimt_mm")
        added: dict[str, Any] = {f"model_{name}": getattr(model.summary, name) for name in names}
        if (corrections := history.corrections) and record.details.failure != "error":
            final = findings(self.on_stretch(record, corrections.columns), corrections, self.thresholds)
            readers = dict.fromkeys(edit.reader for edit in history.done if edit.reader)
            added |= {"reader": "; ".join(readers), "reviewed_at": history.done[-1].time}
        return model, final._replace(summary=replace(final.summary, **added))
