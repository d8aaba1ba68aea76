"""Telling whether an input is the one that was measured before."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from carotid_marl.scans import pictures
from carotid_marl.scans.options import ScanOptions
from carotid_marl.scans.reader import cubs_calibration_file
from carotid_marl.settings import Settings
from carotid_marl.spreadsheet import FORMULA_STARTS

BLOCKS, BLOCK_BYTES = 256, 2**16  # A file over 16 MB is sampled all along, so that its size costs no time.


class Origin(Settings):
    """The input, and how to tell whether it has changed."""

    source: str  # As the user gave it.
    path: str = ""
    digest: str = ""
    sidecar: str = ""  # The content of its calibration file.
    options: ScanOptions = ScanOptions()


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(file for file in path.iterdir() if file.suffix.lower() in pictures.SUFFIXES)
    return [path] if path.is_file() else []


def origin_of(path: Path, options: ScanOptions) -> Origin:
    """A file that cannot be opened gets the digest of nothing. Measuring it will say why."""
    digest, sidecar = hashlib.sha256(), ""
    with suppress(OSError):
        for file in _files(path):
            with file.open("rb") as stream:
                size = stream.seek(0, os.SEEK_END)
                digest.update(str(size).encode())
                for start in range(0, size, max(size // BLOCKS, BLOCK_BYTES)):
                    stream.seek(start)
                    digest.update(stream.read(BLOCK_BYTES))
        if calibration := cubs_calibration_file(path):
            sidecar = calibration.read_bytes()[:64].strip().hex()
    source = f".{os.sep}{path}" if str(path).startswith(FORMULA_STARTS) else str(path)
    return Origin(
        source=source, path=os.path.realpath(path), digest=digest.hexdigest(), sidecar=sidecar, options=options
    )
