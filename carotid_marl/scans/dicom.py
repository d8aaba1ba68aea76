"""DICOM files. Only the attributes that describe the pixels are read, so no patient detail can get out."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from pydicom.pixels import get_decoder

from carotid_marl.errors import RefusedError, UnreadableError
from carotid_marl.scans.bit_depth import ToEightBit, eight_bit, sampled
from carotid_marl.scans.calibration import calibration, pixel_aspect
from carotid_marl.scans.colour_space import true_colours
from carotid_marl.scans.dicom_header import PixelData, first_number, read_header
from carotid_marl.scans.fragments import END_OF_IMAGE, Fragment, find_fragments, group_frames, is_encapsulated, joined
from carotid_marl.scans.frame_times import frame_times
from carotid_marl.scans.grey_levels import grey_levels
from carotid_marl.scans.jpeg import DAMAGED, decode_jpeg, jpeg_components
from carotid_marl.scans.sample_layout import GREY, PLANAR, SUBSAMPLED, declared_layout, find_layout
from carotid_marl.scans.scan import Frame, Notes, Scan, check_size, reading

SUFFIXES = {".dcm", ".dicom"}
_SCAN_MODALITIES = ("US", "OT", "SC", "")
_LOSSY_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_COLOUR_NOTE = "the colour header does not fit the pixels, so the colour space was taken from them"


class Stored(NamedTuple):
    """A frame's values as its decoder gives them."""

    pixels: np.ndarray
    is_ybr: bool = False
    unconverted: Callable[[], np.ndarray] | None = None


Frames = Callable[[], Iterator[Frame]]
Load = Callable[[int], Stored]  # Safe to call from any thread.


def open_dicom(path: Path) -> Scan:
    header, data = read_header(path)
    if not (header.get("Rows") and header.get("Columns") and data):
        raise UnreadableError("this DICOM file holds no picture: it is a report or directory, or it was cut short")
    if header.get("Modality", "") not in _SCAN_MODALITIES:
        raise RefusedError("this DICOM file is not ultrasound")
    declared = int(number) if (number := first_number(header, "NumberOfFrames")) >= 1 else 1
    check_size(header.Columns, header.Rows, declared)
    panels, source, note = calibration(header)
    notes = {"calibration": note}
    stored_frames, count = (_compressed if is_encapsulated(data) else _uncompressed)(header, data, declared, notes)
    if count != declared:
        says = f"says {declared}" if number >= 1 else "is missing"
        notes["count"] = f"the file holds {count} frames, though its frame count (NumberOfFrames) {says}"
    times, notes["times"] = frame_times(header, count)

    def frames() -> Iterator[Frame]:
        for index, frame in enumerate(stored_frames()):
            yield frame if times is None else frame._replace(time_s=times[index])

    return Scan(frames, count, header.Columns, header.Rows, panels, source, pixel_aspect(header), notes)


def _decoder_options(header: Dataset) -> dict[str, Any]:
    colours, samples = header.get("PhotometricInterpretation") or "", header.get("SamplesPerPixel") or 1
    stored = header.get("BitsStored") or header.BitsAllocated  # Old scanners put them at the top: see HighBit.
    return {
        "rows": header.Rows,
        "columns": header.Columns,
        "number_of_frames": 1,
        "samples_per_pixel": samples,
        "photometric_interpretation": "MONOCHROME2" if samples == 1 else colours if "YBR" in colours else "RGB",
        "planar_configuration": header.get("PlanarConfiguration") or 0,
        "bits_allocated": header.BitsAllocated,
        "bits_stored": min(max(stored, (header.get("HighBit") or 0) + 1), header.BitsAllocated),
        "pixel_representation": header.get("PixelRepresentation") or 0,
        "pixel_keyword": "PixelData",
    }


def _decode(syntax: uid.UID, source: Any, index: int, options: dict[str, Any]) -> Stored:
    pixels, properties = get_decoder(syntax).as_array(source, index=index, raw=True, **options)
    return Stored(pixels, str(properties["photometric_interpretation"]).startswith(("YBR_FULL", "YBR_PARTIAL")))


def _uncompressed(header: Dataset, data: PixelData, declared: int, notes: Notes) -> tuple[Frames, int]:
    layout, count = find_layout(header, data, declared)
    if layout != declared_layout(header):
        notes["colour"] = _COLOUR_NOTE
    syntax = uid.ExplicitVRLittleEndian if header.original_encoding[1] else uid.ExplicitVRBigEndian
    full_colour = "YBR_FULL" if "YBR" in str(header.get("PhotometricInterpretation")) else "RGB"
    options = _decoder_options(header) | {
        "number_of_frames": count,
        "samples_per_pixel": 1 if layout == GREY else 3,
        "photometric_interpretation": {GREY: "MONOCHROME2", SUBSAMPLED: "YBR_FULL_422"}.get(layout, full_colour),
        "planar_configuration": int(layout == PLANAR),
        "pixel_vr": data.vr,
    }

    def load(index: int) -> Stored:
        with data.open() as file:
            return _decode(syntax, file, index, options)

    return _shown(header, load, count, notes), count


def _compressed(header: Dataset, data: PixelData, declared: int, notes: Notes) -> tuple[Frames, int]:
    syntax = header.file_meta.get("TransferSyntaxUID") or uid.JPEGBaseline8Bit  # A bare data set does not say.
    fragments, is_closed = find_fragments(data)
    if syntax in uid.MPEGTransferSyntaxes:
        frames, count = _video(data, fragments)
    else:
        groups, options = group_frames(fragments, declared), _decoder_options(header)

        def load(index: int) -> Stored:
            with data.open() as file:
                content = joined(file, groups[index])
            if syntax in _LOSSY_JPEG and options["bits_stored"] <= 8:
                # The usual form of a loop. libjpeg-turbo is several times faster than pydicom's plug-ins.
                return Stored(decode_jpeg(content), False, partial(jpeg_components, content))
            if syntax != uid.RLELossless and END_OF_IMAGE not in content:  # The plug-ins make up the rest.
                raise UnreadableError(DAMAGED)
            return _decode(syntax, encapsulate([content]), 0, options)

        frames, count = _shown(header, load, len(groups), notes), len(groups)
    if not is_closed:
        if count != declared or not (fragments[-1].ends_image or syntax == uid.RLELossless):
            raise UnreadableError("the file is cut short: its pixel data have no end")
        notes["end"] = "the file is cut short after its last frame"
    return frames, count


def _video(data: PixelData, fragments: list[Fragment]) -> tuple[Frames, int]:
    from carotid_marl.scans.video import count_frames, open_video  # PyAV is slow to import.

    with data.open() as file:
        opener = partial(BytesIO, joined(file, fragments))
    return open_video(opener).frames, count_frames(opener)


def _shown(header: Dataset, load: Load, count: int, notes: Notes) -> Frames:
    def samples() -> list[np.ndarray]:
        found = []
        for index in sampled(count):
            with suppress(UnreadableError), reading():  # A loop can do without a frame.
                found.append(load(index).pixels)
        return found or [load(0).pixels]

    @cache
    def grey_scale() -> ToEightBit:
        scale, notes["window"] = grey_levels(header, samples)
        return scale

    @cache
    def colour_scale() -> ToEightBit:
        return eight_bit(samples(), header.get("BitsStored"))

    def decode(index: int) -> np.ndarray:
        pixels, is_ybr, unconverted = load(index)
        if pixels.ndim == 2:
            return np.ascontiguousarray(grey_scale()(pixels))
        pixels = np.ascontiguousarray(pixels if pixels.dtype == np.uint8 else colour_scale()(pixels))
        pixels, contradicted = true_colours(pixels, is_ybr, unconverted)
        # JPEG data in RGB need no marker of their own where the header says so.
        if contradicted and not (unconverted and header.get("PhotometricInterpretation") == "RGB"):
            notes["colour"] = _COLOUR_NOTE
        return pixels

    return lambda: (Frame(partial(decode, index)) for index in range(count))
