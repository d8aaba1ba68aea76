"""8-bit JPEG. Lost bytes shift the rest of the picture, and with it one wall, yet most decoders pass them over."""

import re
from io import BytesIO

import numpy as np
import simplejpeg
from PIL import Image

from carotid_marl.errors import UnreadableError
from carotid_marl.scans.scan import check_size

_LOST_DATA = re.compile("premature end|bad Huffman code|instead of RST", re.IGNORECASE)  # libjpeg's warnings.


def decode_jpeg(data: bytes) -> np.ndarray:
    """(H, W) or (H, W, 3), as stored."""
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        check_size(width, height)
        if colours == "Gray":
            return simplejpeg.decode_jpeg(data, "GRAY")[..., 0]
        return simplejpeg.decode_jpeg(data, fastupsample=True)  # That coarsens only the colour.
    except ValueError as complaint:
        if _LOST_DATA.search(str(complaint)):
            raise UnreadableError("a JPEG frame is damaged or cut short") from None
    picture = Image.open(BytesIO(data), formats=["JPEG"])  # Padding and odd header fields do no harm.
    check_size(*picture.size)
    return np.asarray(picture.convert("RGB"))
