"""Stored DICOM values to what a viewer shows: palette, rescale, window and inversion (PS3.3, C.11)."""

from collections.abc import Callable
from functools import partial

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut

from carotid_marl.scans.bit_depth import ToEightBit, eight_bit, sample_values
from carotid_marl.scans.dicom_header import first_number, functional_groups

MAX_SATURATED_SHARE = 0.02  # A window that whitens more of the echoes would move their edges.
MIN_CONTRAST_KEPT = 0.6  # Of the range of grey levels that the pixels have without the window.

Samples = Callable[[], list[np.ndarray]]  # A few frames as stored. Ordinary 8-bit files need none.


def _tabulated(curve: ToEightBit, bits: int) -> ToEightBit:
    """The same curve, worked out once for each type of array."""
    tables: dict[np.dtype, np.ndarray] = {}

    def look_up(pixels: np.ndarray) -> np.ndarray:
        if (kind := pixels.dtype) not in tables:
            tables[kind] = curve(np.arange(256**kind.itemsize).astype(kind))
        return tables[kind].take(pixels, axis=0)  # A negative value counts from the end, which is where it lies.

    return look_up if bits <= 16 else curve


def _palette(header: Dataset) -> ToEightBit:
    table = apply_color_lut(np.arange(2**header.BitsAllocated, dtype=np.uint16), header)[:, :3]
    return partial(np.take, eight_bit([table])(table), axis=0)


def _rescale(header: Dataset) -> Dataset | None:
    item = functional_groups(header, "PixelValueTransformationSequence")[0]
    if item.get("ModalityLUTSequence"):
        return item
    slope, intercept = np.nan_to_num([first_number(item, "RescaleSlope"), first_number(item, "RescaleIntercept")])
    rescale = Dataset()
    rescale.RescaleSlope, rescale.RescaleIntercept = slope or 1, intercept
    return rescale if slope not in (0, 1) or intercept else None


def _window(header: Dataset) -> Callable[[np.ndarray], np.ndarray] | None:
    """From rescaled values to the range 0 to 255."""
    item = functional_groups(header, "FrameVOILUTSequence")[0]
    if tables := item.get("VOILUTSequence"):
        return lambda values: (
            apply_voi_lut(values.round().astype(int), item) * (255 / (2 ** tables[0].LUTDescriptor[2] - 1))
        )
    centre, width = first_number(item, "WindowCenter"), first_number(item, "WindowWidth")
    function = item.get("VOILUTFunction")
    window = Dataset()  # pydicom takes the range of its output from the bit depth.
    window.PhotometricInterpretation, window.BitsStored, window.PixelRepresentation = "MONOCHROME2", 8, 0
    window.VOILUTFunction = function if function in ("LINEAR_EXACT", "SIGMOID") else "LINEAR"
    if not (np.isfinite(centre) and width > (window.VOILUTFunction == "LINEAR")):
        return None
    window.WindowCenter, window.WindowWidth = centre, width
    return partial(apply_voi_lut, ds=window)


def _suits(windowed: ToEightBit, plain: ToEightBit, values: np.ndarray) -> bool:
    """Converters keep the window of other pixels."""
    shown, is_echo = windowed(values), (values > values.min()) & (values < values.max())
    saturated = (is_echo & (shown == 255)).mean()
    return np.ptp(shown) >= MIN_CONTRAST_KEPT * np.ptp(plain(values)) and saturated <= MAX_SATURATED_SHARE


def _unwindowed(header: Dataset, rescale: Dataset | None, samples: list[np.ndarray]) -> ToEightBit:
    bits = header.get("BitsStored") or header.BitsAllocated
    if rescale is None:
        return eight_bit(samples, bits)
    values = sample_values(samples)
    if "ModalityLUTSequence" in rescale:
        scale = eight_bit([apply_modality_lut(values, rescale)])
        return lambda pixels: scale(apply_modality_lut(pixels, rescale))
    # A slope's size changes no appearance, but its sign does, and the intercept can say where black is.
    sign, zero = np.sign(rescale.RescaleSlope), -rescale.RescaleIntercept / abs(rescale.RescaleSlope)
    lowest = (sign * values).min()
    black = zero if min(lowest, 0) - np.ptp(sign * values) / 4 <= zero <= lowest and sign * zero > 0 else min(lowest, 0)
    scale = eight_bit([sign * values - black], bits)
    return lambda pixels: scale(sign * pixels - black)


def grey_levels(header: Dataset, samples: Samples) -> tuple[ToEightBit, str]:
    """How to show a frame with one sample a pixel, and a note."""
    colours = header.get("PhotometricInterpretation")
    if colours == "PALETTE COLOR":
        return _palette(header), ""
    rescale, window = _rescale(header), _window(header)

    def upright(levels: np.ndarray) -> np.ndarray:
        return 255 - levels if colours == "MONOCHROME1" else levels

    if (
        header.BitsAllocated == header.get("BitsStored", 8) == 8
        and not header.get("PixelRepresentation")
        and not rescale
    ):
        levels = np.arange(256)
        if window is None or np.abs(window(levels) - levels).max() <= 2:
            return upright, ""

    frames = samples()
    scale = _unwindowed(header, rescale, frames)
    plain = _tabulated(lambda pixels: upright(scale(pixels)), header.BitsAllocated)
    if window is None:
        return plain, ""

    def windowed(pixels: np.ndarray) -> np.ndarray:
        levels = window(apply_modality_lut(pixels, rescale) if rescale else pixels)
        return upright(levels.clip(0, 255).round().astype(np.uint8))

    curve = _tabulated(windowed, header.BitsAllocated)
    if _suits(curve, plain, sample_values(frames)):
        return curve, ""
    return plain, "the file's window does not suit its pixels, so it is not used"
