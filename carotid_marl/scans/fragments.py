"""Compressed DICOM pixel data (PS3.5, A.4), divided into frames without trusting NumberOfFrames."""

import os
from itertools import pairwise
from typing import BinaryIO, NamedTuple

from carotid_marl.errors import UnreadableError
from carotid_marl.scans.dicom_header import PixelData

ITEM, DELIMITER, ITEM_HEADER_BYTES = b"\xfe\xff\0\xe0", b"\xfe\xff\xdd\xe0", 8
END_OF_IMAGE = b"\xff\xd9"
_STARTS = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP")  # JPEG and JPEG-LS, and both forms of JPEG 2000.


class Fragment(NamedTuple):
    offset: int
    length: int
    starts_image: bool
    ends_image: bool


def is_encapsulated(data: PixelData) -> bool:
    with data.open() as file:
        return data.length == 0xFFFFFFFF or file.read(len(ITEM)) == ITEM


def find_fragments(data: PixelData) -> tuple[list[Fragment], bool]:
    """Those after the offset table, and whether the data end as they should."""
    fragments: list[Fragment] = []
    with data.open() as file:
        size, position = file.seek(0, os.SEEK_END), file.seek(data.offset)
        while position != data.offset + data.length:
            header = file.read(ITEM_HEADER_BYTES)
            if len(header) < ITEM_HEADER_BYTES or header.startswith(DELIMITER):
                return fragments[1:], len(header) == ITEM_HEADER_BYTES
            if not header.startswith(ITEM):
                raise UnreadableError("the pixel data is damaged or cut short")
            offset, length = position + ITEM_HEADER_BYTES, int.from_bytes(header[4:], "little")
            if (position := offset + length) > size:
                raise UnreadableError("the file is cut short, in the middle of a frame")
            head = file.read(min(length, 8))
            file.seek(position - min(length, 8))
            tail = file.read(min(length, 8))
            fragments.append(Fragment(offset, length, head.startswith(_STARTS), END_OF_IMAGE in tail))
    return fragments[1:], True


def group_frames(fragments: list[Fragment], declared: int) -> list[list[Fragment]]:
    starts = [index for index, fragment in enumerate(fragments) if fragment.starts_image]
    unsplit = 2 * len(starts) > len(fragments) or any(fragments[index].ends_image for index in starts)
    if (len(fragments) == declared and unsplit) or not starts:  # RLE has no markers, and one fragment a frame.
        return [[fragment] for fragment in fragments]
    if len(starts) != declared:  # A blank frame has no marker either.
        starts = sorted({0, *starts, *(index for index, before in enumerate(fragments[:-1], 1) if before.ends_image)})
    return [fragments[first:last] for first, last in pairwise([*starts, len(fragments)])]


def joined(file: BinaryIO, fragments: list[Fragment]) -> bytes:
    def content(fragment: Fragment) -> bytes:
        file.seek(fragment.offset)
        return file.read(fragment.length)

    return b"".join(map(content, fragments))
