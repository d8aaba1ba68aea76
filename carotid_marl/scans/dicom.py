"""DICOM files. Only the attributes that describe the pixels are read, so no patient detail can get out."""

import logging
import warnings
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from itertools import islice
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.encaps import generate_fragments, generate_frames, parse_basic_offsets
from pydicom.pixels import apply_color_lut, iter_pixels

from carotid_marl.errors import RefusedError, UnreadableError
from carotid_marl.scans.calibration import calibration, frame_times, pixel_aspect
from carotid_marl.scans.jpeg import decode_jpeg
from carotid_marl.scans.scan import Frame, Scan, check_size, decoded, eight_bit

SUFFIXES = {".dcm", ".dicom"}
_SCAN_MODALITIES = ("US", "OT", "SC", "")
_PIXEL_DATA_HEADER_BYTES = 12

# pydicom's complaints quote header values.
warnings.filterwarnings("ignore", module="pydicom")
logging.getLogger("pydicom").disabled = True


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(132)
    without_preamble = start[:2] == b"\x08\x00" and start[3:4] == b"\x00"
    return start[128:] == b"DICM" or without_preamble


def _header(path: Path) -> tuple[Dataset, int]:
    """The attributes, and the file offset of the pixel data."""
    with path.open("rb") as file:
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True, defer_size=2**20)
        return header, file.tell() + _PIXEL_DATA_HEADER_BYTES


def is_document(path: Path) -> bool:
    """A DICOM object that is not meant to hold a picture, such as a DICOMDIR or a report."""
    header, _ = _header(path)
    kind = uid.UID(header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID", ""))
    return "Rows" not in header and kind.type == "SOP Class" and "Image Storage" not in kind.name


def open_dicom(path: Path) -> Scan:
    header, offset = _header(path)
    if not header.get("Rows") or not header.get("Columns"):
        raise UnreadableError("this DICOM file holds no picture: it is a report or directory, or it was cut short")
    if header.get("Modality", "") not in _SCAN_MODALITIES:
        raise RefusedError("this DICOM file is not ultrasound")
    width, height, count = int(header.Columns), int(header.Rows), int(header.get("NumberOfFrames") or 1)
    check_size(width, height, count)
    syntax = header.file_meta.get("TransferSyntaxUID")
    if syntax and not (syntax.is_compressed or syntax.is_deflated):
        samples = 2 if header.PhotometricInterpretation == "YBR_FULL_422" else header.SamplesPerPixel
        if path.stat().st_size - offset + 4 < width * height * count * samples * header.BitsAllocated // 8:
            raise UnreadableError("the file is cut short: it holds less pixel data than it declares")
    times = frame_times(header, count)

    def frames() -> Iterator[Frame]:
        index = -1
        for index, frame in enumerate(islice(_frames(path, header, offset, count), count)):
            yield frame if times is None else frame._replace(time_s=times[index])
        if index + 1 < count:
            raise UnreadableError(f"the file is cut short: it holds {index + 1} of its {count} frames")

    panels, source, note = calibration(header)
    return Scan(frames, count, width, height, panels, source, pixel_aspect(header), note)


def _frames(path: Path, header: Dataset, offset: int, count: int) -> Iterator[Frame]:
    syntax, colours = header.file_meta.get("TransferSyntaxUID"), header.PhotometricInterpretation
    if syntax in uid.MPEGTransferSyntaxes:
        from carotid_marl.scans.video import open_video  # PyAV is slow to import.

        with path.open("rb") as file:
            file.seek(offset)
            parse_basic_offsets(file)
            stream = b"".join(generate_fragments(file))
        yield from open_video(lambda: BytesIO(stream)).frames()
    elif syntax == uid.JPEGBaseline8Bit and colours in ("YBR_FULL_422", "YBR_FULL", "MONOCHROME2"):
        # The usual form of a loop. libjpeg-turbo decodes it several times faster than pydicom's plug-ins.
        yield from (Frame(partial(decode_jpeg, data)) for data in _encoded_frames(path, offset, count))
    else:
        for data in _encoded_frames(path, offset, count) if syntax == uid.JPEGBaseline8Bit else ():
            decode_jpeg(data)  # The plug-ins do not report damage.
        source: Path | Dataset = path
        if not syntax or syntax.is_deflated:  # pydicom cannot stream these.
            source = pydicom.dcmread(path, force=True)
            source.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        yield from decoded(_displayed(pixels, header) for pixels in iter_pixels(source))


def _encoded_frames(path: Path, offset: int, count: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(offset)
        yield from generate_frames(file, number_of_frames=count)


def _displayed(pixels: np.ndarray, header: Dataset) -> np.ndarray:
    if header.PhotometricInterpretation == "PALETTE COLOR":
        return np.ascontiguousarray(eight_bit(apply_color_lut(pixels, header)[..., :3]))
    if header.PhotometricInterpretation == "MONOCHROME1":
        return 255 - eight_bit(pixels)
    return np.ascontiguousarray(eight_bit(pixels))
