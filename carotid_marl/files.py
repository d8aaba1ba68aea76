"""Writing files so that a crash or a full disk leaves the old version whole."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from carotid_marl.errors import UsageError

_IN_USE = (errno.EACCES, errno.EBUSY)  # On Windows, and on a Windows share that is mounted elsewhere.


class FileInUseError(OSError):
    """Another program holds `filename` open, as Excel does with a table. The old version is still whole."""

    def __str__(self) -> str:
        return f"{self.strerror}: {self.filename}"


def real_path(path: Path) -> Path:
    """Like `Path.resolve`, which before Python 3.13 raises on a link to itself."""
    return Path(os.path.realpath(path))


@contextmanager
def _naming_if_in_use(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _IN_USE or not path.is_file():
            raise
        advice = "close this file, which is open in another program or read-only"
        raise FileInUseError(error.errno, advice, str(path)) from error


@contextmanager
def replacing(path: Path, binary: bool = False) -> Iterator[IO[Any]]:
    """A stream whose content takes the place of `path` once it is complete."""
    partial = path.with_name(f".{path.name}.partial")
    text: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
    try:
        with partial.open("wb") if binary else partial.open("w", **text) as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        with _naming_if_in_use(path):
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def replace_file(path: Path, content: bytes | str) -> None:
    with replacing(path, isinstance(content, bytes)) as stream:
        stream.write(content)


def remove_file(path: Path) -> None:
    with _naming_if_in_use(path):
        path.unlink(missing_ok=True)


def make_empty_folder(out: Path) -> None:
    """Refuses one that already holds something."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise UsageError(f"{out} is not an empty folder")
    out.mkdir(parents=True, exist_ok=True)
