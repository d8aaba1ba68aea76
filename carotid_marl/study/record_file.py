"""Records on disk."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from threading import RLock
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile

from carotid_marl.analysis.geometry import LI, NW, gap
from carotid_marl.analysis.record import DOUBTS, Details, Record, WholeArtery, blank_frames
from carotid_marl.errors import UsageError
from carotid_marl.settings import read_versioned

_READING = RLock()  # NumPy parses headers with `ast`, which Python 3.11 cannot run in two threads at once.


def record_bytes(record: Record) -> bytes:
    stream, details = BytesIO(), json.dumps(record.details.model_dump()).encode()
    np.savez(
        stream,
        details=np.frombuffer(details, np.uint8),
        picture=np.frombuffer(record.picture, np.uint8),
        frames=record.frames,
        x=record.x,
        used=record.used,
        walls=record.walls,
        artery=np.vstack(record.artery),
    )
    return stream.getvalue()


def read_details(path: Path) -> Details:
    with _opened(path) as stored:
        return read_versioned(path, Details, stored["details"].tobytes(), _details_from_format_1)


def read_record(path: Path) -> Record:
    with _opened(path) as stored:
        details = read_versioned(path, Details, stored["details"].tobytes(), _details_from_format_1)
        if "artery" not in stored:
            return _record_from_format_1(details, dict(stored))
        rows = stored["artery"]
        artery = WholeArtery(rows[0], rows[1:5], rows[5:7] > 0, rows[7] > 0)
        arrays = {name: stored[name] for name in ("frames", "x", "used", "walls")}
        return Record(details, artery=artery, picture=stored["picture"].tobytes(), **arrays)


@contextmanager
def _opened(path: Path) -> Iterator[NpzFile]:
    try:
        with _READING, path.open("rb") as file, NpzFile(file) as stored:
            yield stored
    except (BadZipFile, EOFError, KeyError) as error:
        raise UsageError(f"{path} is damaged: delete it, and measure again") from error


def _details_from_format_1(keys: dict[str, Any]) -> dict[str, Any]:
    far_wall = {name: keys.pop(name) for name in ("plaque", "max_thickness_px", "max_thickness_x")}
    return keys | {"far_wall_findings": None if keys["failure"] else far_wall}


def _record_from_format_1(details: Details, stored: dict[str, np.ndarray]) -> Record:
    """It kept values beside the walls. They show whether the model measured at right angles."""
    old, x, used, walls = (stored[name] for name in ("frames", "x", "used", "walls"))
    frames = blank_frames(len(old), "")
    for name in ("cause", "time_s", *DOUBTS):
        frames[name] = old[name]
    if used.any():
        by_rows, at_right_angles = (
            np.nansum(np.abs(gap(x, walls[:, NW], walls[:, LI], details.aspect, way)[:, used].mean(1) - old["cald_px"]))
            for way in (False, True)
        )
        details = details.model_copy(update={"perpendicular": bool(at_right_angles <= by_rows)})
    walls = np.pad(walls, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
    return Record(details, frames, x, used, walls, picture=stored["picture"].tobytes())
