"""8-bit JPEG. Lost bytes shift the rest of the picture, and with it one wall, yet most decoders pass them over."""

import re
from io import BytesIO

import numpy as np
import simplejpeg
from PIL import Image

from carotid_marl.errors import UnreadableError
from carotid_marl.scans.scan import check_size

_LOST_DATA = re.compile("premature end|bad Huffman code|instead of RST", re.IGNORECASE)  # libjpeg's warnings.
DAMAGED = "a JPEG frame is damaged or cut short"


def decode_jpeg(data: bytes) -> np.ndarray:
    """(H, W), or (H, W, 3) converted to RGB as the JPEG's own markers suggest."""
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        check_size(width, height)
        if colours == "Gray":
            return simplejpeg.decode_jpeg(data, "GRAY")[..., 0]
        return simplejpeg.decode_jpeg(data, fastupsample=True)  # That coarsens only the colour.
    except ValueError as complaint:
        if _LOST_DATA.search(str(complaint)):
            raise UnreadableError(DAMAGED) from None
    return _leniently(data)  # Padding and odd header fields do no harm.


def jpeg_components(data: bytes) -> np.ndarray:
    """(H, W, 3) without the conversion from YCbCr. For data that `decode_jpeg` has passed."""
    return _leniently(data, "YCbCr")


def _leniently(data: bytes, mode: str | None = None) -> np.ndarray:
    try:
        picture = Image.open(BytesIO(data), formats=["JPEG"])
        check_size(*picture.size)
        picture.draft(mode, None)
        return np.asarray(picture.convert("RGB") if picture.mode == "CMYK" else picture)
    except OSError:
        raise UnreadableError(DAMAGED) from None
