"""How uncompressed DICOM pixels are laid out. The header says so, and the data's size and rows can overrule it."""

import os
from typing import NamedTuple

import numpy as np
from pydicom import Dataset

from carotid_marl.errors import UnreadableError
from carotid_marl.scans.dicom_header import PixelData

COMPARED_VALUES = 2**19
CLEARLY_SMOOTHER = 0.8


class Layout(NamedTuple):
    values_per_pixel: int
    row_widths: int  # From one value to the one below it, in picture widths.


GREY, SUBSAMPLED, INTERLEAVED, PLANAR = Layout(1, 1), Layout(2, 2), Layout(3, 3), Layout(3, 1)


def declared_layout(header: Dataset) -> Layout:
    if header.get("SamplesPerPixel") != 3:
        return GREY
    if str(header.get("PhotometricInterpretation")).endswith("_422"):
        return SUBSAMPLED
    return PLANAR if header.get("PlanarConfiguration") else INTERLEAVED


def _roughness(header: Dataset, data: PixelData, strides: list[int]) -> list[float]:
    """The mean step between values that far apart, in the middle of the data. It is least between neighbours."""
    size = header.BitsAllocated // 8
    with data.open() as file:
        file.seek(max(data.length // size - COMPARED_VALUES, 0) // 2 * size, os.SEEK_CUR)
        content = file.read(min(COMPARED_VALUES, data.length // size) * size)
    values = np.frombuffer(content, f"{'<' if header.original_encoding[1] else '>'}u{size}")
    steps = (np.abs(values[stride::7].astype(float) - values[:-stride:7]) for stride in strides)
    return [step.sum() / max(len(step), 1) for step in steps]


def find_layout(header: Dataset, data: PixelData, declared_count: int) -> tuple[Layout, int]:
    """The layout, and the number of frames that the data hold."""
    with data.open() as file:
        if file.seek(0, os.SEEK_END) < data.offset + data.length:
            raise UnreadableError("the file is cut short: it holds less pixel data than it declares")
    if header.get("BitsAllocated") not in (8, 16, 32):
        raise UnreadableError("BitsAllocated is not 8, 16 or 32")

    def frames_and_rest(layout: Layout) -> tuple[int, int]:
        return divmod(data.length, header.Rows * header.Columns * layout.values_per_pixel * header.BitsAllocated // 8)

    def fits(layout: Layout) -> bool:
        count, rest = frames_and_rest(layout)
        return count == declared_count and rest <= 1  # An odd length is padded.

    layout = declared_layout(header)
    count, rest = frames_and_rest(layout)
    if layout == GREY and fits(SUBSAMPLED):  # Twice the frames, or two values a pixel.
        next_value, next_but_one = _roughness(header, data, [1, 2])
        if next_but_one < CLEARLY_SMOOTHER * next_value:
            raise UnreadableError("the pixels are twice the size that BitsAllocated and the colour header give")
    elif others := [other for other in (GREY, SUBSAMPLED, INTERLEAVED, PLANAR) if other != layout and fits(other)]:
        own, *roughness = _roughness(header, data, [each.row_widths * header.Columns for each in (layout, *others)])
        if rest > 1 or min(roughness) < CLEARLY_SMOOTHER * own:
            return others[int(np.argmin(roughness))], declared_count
    if not count or (count != declared_count and rest > 1):
        raise UnreadableError("the pixel data's size does not fit Rows, Columns and NumberOfFrames: is it cut short?")
    return layout, count
