"""Everything that measuring found in one scan. The tables and the report are made from these."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Literal
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile

from carotid_marl.analysis.geometry import Polylines
from carotid_marl.errors import UsageError
from carotid_marl.scans.origin import Origin
from carotid_marl.settings import Settings, read_versioned

VALUES = ("cald_px", "cimt_px", "uncertainty", "cosine_distance", "cald_margin_px", "cimt_margin_px")
FRAME = np.dtype(
    [("time_s", "f8"), ("status", "U7"), ("cause", "U16"), ("vouched", "?"), *((name, "f8") for name in VALUES)]
)


def blank_frames(count: int, cause: str) -> np.ndarray:
    return np.array([(np.nan, "refused", cause, False, *[np.nan] * len(VALUES))] * count, FRAME)


class Details(Settings):
    format_version: Literal[1] = 1
    origin: Origin
    failure: Literal["refused", "error"] | None = None  # Of the scan as a whole.
    reason: str = ""
    note: str = ""
    spacing: tuple[float, float] | None = None
    aspect: float = 1.0
    calibration_source: str = ""
    max_thickness_px: float | None = None
    max_thickness_x: float | None = None
    plaque: bool | None = None
    picture_frame: int = 0
    picture_box: tuple[int, int, int, int] = (0, 0, 0, 0)


@dataclass(frozen=True)
class Record:
    details: Details
    frames: np.ndarray = field(default_factory=lambda: blank_frames(0, ""))
    x: np.ndarray = field(default_factory=lambda: np.zeros(0))  # (n,) the contour's columns.
    used: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))  # (n,) those that count.
    walls: np.ndarray = field(default_factory=lambda: np.zeros((0, 3, 0)))  # (frames, 3, n), NaN where unknown.
    picture: bytes = b""  # JPEG of the measured region alone.

    def polylines(self, frame: int) -> Polylines:
        return [np.stack([self.x, wall], 1)[np.isfinite(wall)] for wall in self.walls[frame]]

    def to_bytes(self) -> bytes:
        stream = BytesIO()
        details = json.dumps(self.details.model_dump()).encode()
        np.savez(
            stream,
            details=np.frombuffer(details, np.uint8),
            picture=np.frombuffer(self.picture, np.uint8),
            frames=self.frames,
            x=self.x,
            used=self.used,
            walls=self.walls,
        )
        return stream.getvalue()

    @staticmethod
    def read_details(path: Path) -> Details:
        with _opened(path) as stored:
            return read_versioned(path, Details, stored["details"].tobytes())

    @classmethod
    def read(cls, path: Path) -> "Record":
        with _opened(path) as stored:
            details = read_versioned(path, Details, stored["details"].tobytes())
            arrays = {name: stored[name] for name in ("frames", "x", "used", "walls")}
            return cls(details, picture=stored["picture"].tobytes(), **arrays)


@contextmanager
def _opened(path: Path) -> Iterator[NpzFile]:
    try:
        with path.open("rb") as file, NpzFile(file) as stored:
            yield stored
    except (BadZipFile, EOFError, KeyError) as error:
        raise UsageError(f"{path} is damaged: delete it, and measure again") from error
