"""Picture files, folders of numbered frames, and arrays."""

import re
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from carotid_marl.errors import RefusedError, UnreadableError, UsageError
from carotid_marl.scans.jpeg import decode_jpeg
from carotid_marl.scans.scan import MAX_PIXELS, Frame, Scan, check_size, decoded, eight_bit

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".gif", ".webp"}
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "GIF", "WEBP")
_TIFF_SUBFILE_TYPE = 254  # Its lowest bit marks a thumbnail.

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # Our own limit is lower.


def _pages(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=_FORMATS) as file:
            for page in [file] if file.format == "MPO" else ImageSequence.Iterator(file):
                if not getattr(page, "tag_v2", {}).get(_TIFF_SUBFILE_TYPE, 0) & 1:
                    check_size(*page.size)
                    yield page
    except UnidentifiedImageError:
        raise UnreadableError("not a picture, video or DICOM file that can be decoded") from None
    except Image.DecompressionBombError:
        raise RefusedError(f"it is over the limit of {MAX_PIXELS:,} pixels a frame; export it smaller") from None


def _pixels(page: Image.Image) -> np.ndarray:
    page = ImageOps.exif_transpose(page)
    if page.mode not in ("L", "RGB", "F") and not page.mode.startswith("I"):
        page = Image.alpha_composite(Image.new("RGBA", page.size, "black"), page.convert("RGBA")).convert("RGB")
    return eight_bit(np.asarray(page))


def _first_page(path: Path) -> np.ndarray:
    pages = _pages(path)
    page = next(pages)
    if page.format in ("JPEG", "MPO"):
        decode_jpeg(path.read_bytes())  # Pillow does not report damage.
    return _pixels(page)


def open_picture(path: Path) -> Scan:
    first, count = _first_page(path), 0
    for count, _ in enumerate(_pages(path), 1):
        check_size(1, 1, count)
    height, width = first.shape[:2]
    return Scan(lambda: decoded([first] if count == 1 else map(_pixels, _pages(path))), count, width, height)


def frame_number(path: Path) -> tuple[str, int] | None:
    """The name with its last number replaced by `#`, and that number."""
    match = re.fullmatch(r"(.*?)(\d+)(\D*)", path.stem)
    return (f"{match[1]}#{match[3]}{path.suffix}", int(match[2])) if match else None


def open_numbered_frames(folder: Path) -> Scan:
    files = (path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES and not path.name.startswith("."))
    numbered = sorted((found, path) for path in files if (found := frame_number(path)))
    if not numbered:
        raise UnreadableError("the folder holds no numbered pictures")
    (pattern, first), _ = numbered[0]
    for expected, ((name, number), path) in enumerate(numbered, first):
        if name != pattern:
            raise UnreadableError(f"the folder mixes two series, {pattern} and {name}; give each its own folder")
        if number != expected:
            raise UnreadableError(f"frames must be numbered without gaps: expected {expected}, found {path.name}")
    height, width = _first_page(numbered[0][1]).shape[:2]
    return Scan(lambda: (Frame(partial(_first_page, path)) for _, path in numbered), len(numbered), width, height)


def open_array(array: np.ndarray) -> Scan:
    colour = array.ndim > 2 and array.shape[-1] in (1, 3, 4)
    if array.ndim - colour not in (2, 3) or array.dtype.kind not in "uif":
        raise UsageError(f"expected numbers shaped (H, W), (H, W, 3), (T, H, W) or (T, H, W, 3), not {array.shape}")
    if colour:
        array = array[..., 0] if array.shape[-1] == 1 else array[..., :3]
    loop = array if array.ndim == 3 + (colour and array.shape[-1] == 3) else array[None]

    def frames() -> Iterator[Frame]:
        return decoded(eight_bit(np.ascontiguousarray(frame)) for frame in loop)

    return Scan(frames, len(loop), loop.shape[2], loop.shape[1])
