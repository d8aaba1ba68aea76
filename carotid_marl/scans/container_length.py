"""The length that a video file declares for itself. FFmpeg takes a cut between two frames for the end."""

import os
from typing import BinaryIO

_HEAD_BYTES = 4096
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_RIFF_HEADER_BYTES = 8


def _mp4(file: BinaryIO, size: int) -> int | None:
    position, kinds = 0, []
    while position + 8 <= size:
        file.seek(position)
        box = file.read(16)
        length, kind = int.from_bytes(box[:4]), box[4:8]
        length = int.from_bytes(box[8:]) if length == 1 else length
        if length < 8 or not kind.isalnum():  # It runs to the end of the file, or is a recorder's trailer.
            break
        if position + length > size and kind not in (b"mdat", b"moov", b"moof", b"mfra"):
            break
        position += length
        kinds.append(kind)
    open_ended = b"mdat" not in kinds or (b"moof" in kinds and b"mfra" not in kinds)
    return None if open_ended and position <= size else position


def _avi(file: BinaryIO, size: int) -> int | None:
    position = 0
    while (chunk := file.read(_RIFF_HEADER_BYTES)).startswith(b"RIFF"):  # There is one for each gigabyte.
        if (length := int.from_bytes(chunk[4:], "little")) in (0, 0xFFFFFFFF):  # Written as a stream.
            return None
        position = file.seek(position + _RIFF_HEADER_BYTES + length)
    return None if position == size + _RIFF_HEADER_BYTES else position  # Some writers count the header twice.


def _matroska(file: BinaryIO, size: int) -> int | None:
    head = file.read(_HEAD_BYTES)
    start = head.index(_MATROSKA_SEGMENT) + len(_MATROSKA_SEGMENT)
    width = 9 - head[start].bit_length()
    unknown = 2 ** (7 * width) - 1
    length = int.from_bytes(head[start : start + width]) & unknown
    return None if length == unknown else start + width + length


def _asf(file: BinaryIO, size: int) -> int | None:
    _, _, properties = file.read(16 * _HEAD_BYTES).partition(_ASF_FILE_PROPERTIES)
    return int.from_bytes(properties[24:32], "little") or None


def is_whole(file: BinaryIO, container: str) -> bool | None:
    """None if the file does not tell. `container` is FFmpeg's name for the format."""
    declared_by = {"mov": _mp4, "avi": _avi, "matroska": _matroska, "asf": _asf}.get(container.split(",")[0])
    size, _ = file.seek(0, os.SEEK_END), file.seek(0)
    declared = declared_by(file, size) if declared_by else None
    return None if declared is None else declared <= size
