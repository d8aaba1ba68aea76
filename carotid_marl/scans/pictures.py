"""Picture files, folders of numbered frames, and arrays."""

import base64
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from carotid_marl.errors import RefusedError, UnreadableError, UsageError
from carotid_marl.scans.bit_depth import eight_bit, sampled
from carotid_marl.scans.jpeg import decode_jpeg
from carotid_marl.scans.scan import MAX_PIXELS, Frame, Scan, check_size, decoded, reading

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".gif", ".webp"}
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "GIF", "WEBP")
_TIFF_SUBFILE_TYPE = 254  # Its lowest bit marks a thumbnail.
_ENDINGS = (b"\0;", b"IEND\xaeB`\x82")  # Of a GIF and a PNG.

Source = Path | bytes

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # Our own limit is lower.
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # The reason says that the file is damaged.


def _pages(source: Source) -> Iterator[Image.Image]:
    try:
        with Image.open(BytesIO(source) if isinstance(source, bytes) else source, formats=_FORMATS) as file:
            for page in [file] if file.format == "MPO" else ImageSequence.Iterator(file):
                if not getattr(page, "tag_v2", {}).get(_TIFF_SUBFILE_TYPE, 0) & 1:
                    check_size(*page.size)
                    yield page
    except UnidentifiedImageError:
        raise UnreadableError("not a picture, video or DICOM file that can be decoded") from None
    except Image.DecompressionBombError:
        raise RefusedError(f"it is over the limit of {MAX_PIXELS:,} pixels a frame; export it smaller") from None


def _content(source: Source) -> np.ndarray:
    return np.frombuffer(source, np.uint8) if isinstance(source, bytes) else np.memmap(source, mode="r")


def _stored(source: Source, page: Image.Image) -> np.ndarray:
    """Upright, and in the file's own bit depth."""
    if page.format in ("JPEG", "MPO"):
        decode_jpeg(_content(source).tobytes())  # Pillow does not report damage.
    deep_colour = page.mode in ("RGB", "RGBA") and any(";16" in str(tile[3]) for tile in getattr(page, "tile", ()))
    if deep_colour and page.format in ("PNG", "TIFF"):  # Pillow keeps the upper 8 bits, which 12-bit data hardly use.
        page.load()  # It names damage, where OpenCV would print it.
        flags, number = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR, page.tell()
        return cv2.cvtColor(
            cv2.imdecodemulti(_content(source), flags, range=(number, number + 1))[1][0], cv2.COLOR_BGR2RGB
        )
    page = ImageOps.exif_transpose(page)
    if page.mode not in ("L", "RGB", "F") and not page.mode.startswith("I"):
        page = Image.alpha_composite(Image.new("RGBA", page.size, "black"), page.convert("RGBA")).convert("RGB")
    return np.asarray(page)


def _first_page(source: Source) -> np.ndarray:
    pages = _pages(source)
    return _stored(source, next(pages))


def _is_finished(source: Source, last: Image.Image) -> bool:
    """Pillow ends a sequence of pages wherever its data do."""
    if last.format == "TIFF":
        return getattr(last.tag_v2, "next", None) == 0  # type: ignore[attr-defined]
    if last.format == "GIF" or (last.format == "PNG" and getattr(last, "is_animated", False)):
        return _content(source)[-64:].tobytes().rstrip(b"\0").endswith(_ENDINGS)
    return True


def open_picture(source: Source) -> Scan:
    first = _first_page(source)
    for count, page in enumerate(_pages(source), 1):  # noqa: B007 (the last page is used below)
        check_size(1, 1, count)
    notes = {} if _is_finished(source, page) else {"end": "the file is cut short after its first picture"}
    if notes and count > 1:
        raise UnreadableError(f"the file is cut short after {count} frames")
    samples = [first]
    if first.dtype != np.uint8:
        later = set(sampled(count)) - {0}
        samples += [_stored(source, page) for index, page in enumerate(_pages(source)) if index in later]
    shown = eight_bit(samples)

    def frames() -> Iterator[Frame]:
        return decoded(map(shown, [first] if count == 1 else (_stored(source, page) for page in _pages(source))))

    return Scan(frames, count, first.shape[1], first.shape[0], notes=notes)


def open_embedded_picture(path: Path) -> Scan:
    """The picture inside a LabelMe file."""
    content = json.loads(path.read_bytes())
    if not (isinstance(content, dict) and content.get("imageData")):
        raise UnreadableError("this JSON file holds no picture")
    return open_picture(base64.b64decode(content["imageData"]))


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
    paths, samples = [path for _, path in numbered], []
    for index in sampled(len(paths)):
        with suppress(UnreadableError), reading():  # A loop can do without a frame.
            samples.append(_first_page(paths[index]))
    samples = samples or [_first_page(paths[0])]
    shown, (height, width) = eight_bit(samples), samples[0].shape[:2]

    def decode(path: Path) -> np.ndarray:
        return shown(_first_page(path))

    return Scan(lambda: (Frame(partial(decode, path)) for path in paths), len(paths), width, height)


def open_array(array: np.ndarray) -> Scan:
    colour = array.ndim > 2 and array.shape[-1] in (1, 3, 4)
    if array.ndim - colour not in (2, 3) or array.dtype.kind not in "uif":
        raise UsageError(f"expected numbers shaped (H, W), (H, W, 3), (T, H, W) or (T, H, W, 3), not {array.shape}")
    if colour:
        array = array[..., 0] if array.shape[-1] == 1 else array[..., :3]
    loop = array if array.ndim == 3 + (colour and array.shape[-1] == 3) else array[None]

    def frames() -> Iterator[Frame]:
        shown = eight_bit([loop[index] for index in sampled(len(loop))])
        return decoded(shown(np.ascontiguousarray(frame)) for frame in loop)

    return Scan(frames, len(loop), loop.shape[2], loop.shape[1])
