"""Recognising a DICOM file, and reading its header up to the pixels."""

import logging
import re
import warnings
from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pydicom
from pydicom import Dataset, uid

_PREAMBLE_BYTES, _MAGIC = 128, b"DICM"
# The magic word, or else a first element of group 2 or 8 with its VR or a short length, in either byte order.
_WITHOUT_PREAMBLE = re.compile(rb"DICM\x02\0|[\x02\x08]\0.\0([A-Z]{2}|.\0\0\0)|\0\x08\0.[A-Z]{2}", re.DOTALL)
_PIXEL_DATA_TAGS = (b"\xe0\x7f\x10\0", b"\x7f\xe0\0\x10")

# pydicom's complaints quote header values.
warnings.filterwarnings("ignore", module="pydicom")
logging.getLogger("pydicom").disabled = True


class PixelData(NamedTuple):
    """Where the element's value lies."""

    opener: Callable[[], BinaryIO]
    offset: int
    length: int  # As declared.
    vr: str

    def open(self) -> BinaryIO:
        file = self.opener()
        file.seek(self.offset)
        return file


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_PREAMBLE_BYTES + len(_MAGIC))


def is_dicom(path: Path) -> bool:
    start = _start(path)
    return start[_PREAMBLE_BYTES:] == _MAGIC or bool(_WITHOUT_PREAMBLE.match(start))


def _opener(path: Path) -> Callable[[], BinaryIO]:
    if (start := _start(path)).startswith(_MAGIC) and not start.endswith(_MAGIC):  # pydicom needs both or neither.
        return partial(BytesIO, bytes(_PREAMBLE_BYTES) + path.read_bytes())
    return lambda: path.open("rb")


def read_header(path: Path) -> tuple[Dataset, PixelData | None]:
    opener = _opener(path)
    with opener() as file:
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True, defer_size=2**20)
        if header.file_meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
            file.seek(0)
            pixels = pydicom.dcmread(file, force=True).get("PixelData")
            return header, PixelData(partial(BytesIO, pixels), 0, len(pixels), "OW") if pixels else None
        position, start = file.tell(), file.read(12)
    if not start.startswith(_PIXEL_DATA_TAGS):
        return header, None
    size = 12 if start[4:6] in (b"OB", b"OW", b"UN") else 8  # As an implicit length, these bytes would be odd.
    length = int.from_bytes(start[size - 4 : size], "little" if start.startswith(_PIXEL_DATA_TAGS[0]) else "big")
    return header, PixelData(opener, position + size, length, "OB" if start[4:6] == b"OB" else "OW")


def is_document(path: Path) -> bool:
    """A DICOM object that is not meant to hold a picture, such as a DICOMDIR or a report."""
    header, _ = read_header(path)
    kind = uid.UID(header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID", ""))
    return "Rows" not in header and kind.type == "SOP Class" and not re.search("(Image|Volume) Storage", kind.name)


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return np.nan


def numbers(header: Dataset, keyword: str) -> np.ndarray:
    """The values of an attribute that holds numbers as text, with NaN for each that is no number."""
    element = header.get_item(keyword)
    value = element.value if element else None
    if isinstance(value, bytes):  # Not yet converted, which one flaw would make fail as a whole.
        value = [_number(text) for text in value.decode("latin-1").strip(" \0").split("\\")] if value.strip() else None
    return np.array([] if value is None else value, float).ravel()


def first_number(header: Dataset, keyword: str) -> float:
    return float(next(iter(numbers(header, keyword)), np.nan))


def functional_groups(header: Dataset, keyword: str) -> list[Dataset]:
    """An enhanced object's items of this sequence, shared or for each frame. Other objects' attributes stand alone."""
    groups = [*header.get("SharedFunctionalGroupsSequence", ()), *header.get("PerFrameFunctionalGroupsSequence", ())]
    return [item for group in groups for item in group.get(keyword, ())] or [header]
