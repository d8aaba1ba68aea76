"""Finding the scans among a user's files and folders."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from carotid_marl.errors import UnreadableError
from carotid_marl.files import real_path
from carotid_marl.scans import RESULTS_MARKER, dicom, pictures
from carotid_marl.scans.dicom_header import is_dicom, is_document
from carotid_marl.scans.reader import VIDEO_SUFFIXES
from carotid_marl.scans.scan import reading


class Found(NamedTuple):
    scans: list[Path]
    passed_over: list[Path]


def _is_scan(path: Path) -> bool:
    """In doubt it is one, so that it gets a row and a reason."""
    if path.name.startswith(".") or (path.exists() and not path.is_file()):
        return False
    with suppress(UnreadableError), reading():
        if is_dicom(path):
            return not is_document(path)
        return path.suffix.lower() in pictures.SUFFIXES | VIDEO_SUFFIXES | dicom.SUFFIXES
    return True


def discover(inputs: Iterable[Path], loops: bool = False) -> Found:
    """Named files always count. With `loops`, a folder's numbered pictures are one scan, named by the folder."""
    scans: dict[Path, Path] = {}  # By resolved path, so that nothing is measured twice.
    passed_over: list[Path] = []
    visited = set()

    def add(path: Path) -> None:
        scans.setdefault(real_path(path), path)

    for given in inputs:
        if not given.is_dir():
            add(given)
            continue
        for name, folders, files in os.walk(given, onerror=lambda error: add(Path(error.filename)), followlinks=True):
            folder = Path(name)
            folders.sort()
            if folder.resolve() in visited:
                folders.clear()
                continue
            visited.add(folder.resolve())
            if RESULTS_MARKER in files and "overlays" in folders:
                folders.remove("overlays")
                passed_over += sorted((folder / "overlays").iterdir())
            for path in (folder / file for file in sorted(files)):
                if not _is_scan(path):
                    passed_over.append(path)
                else:
                    is_frame = loops and path.suffix.lower() in pictures.SUFFIXES and pictures.frame_number(path)
                    add(folder if is_frame else path)
    return Found(list(scans.values()), passed_over)
