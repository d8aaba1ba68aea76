"""A scan as every reader presents it: frames that decode on demand, and the calibrated regions."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from carotid_marl.errors import RefusedError, UnreadableError

MAX_PIXELS = 25_000_000
MAX_SIDE = 16_000
MAX_FRAMES = 100_000

Spacing = tuple[float, float]  # mm per pixel: across, then down.


class Box(NamedTuple):
    """`right` and `bottom` are one past the last pixel."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def area(self) -> int:
        return max(self.right - self.left, 0) * max(self.bottom - self.top, 0)

    def holds(self, x: float, y: float) -> bool:
        return self.left <= x < self.right and self.top <= y < self.bottom

    def within(self, other: "Box") -> "Box":
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def cut(self, image: np.ndarray) -> np.ndarray:
        return image[self.top : self.bottom, self.left : self.right]


class Region(NamedTuple):
    """A B-mode panel of the screen."""

    box: Box
    spacing: Spacing | None


def spacing_at(regions: Iterable[tuple[Box, Spacing | None]], x: float, y: float) -> Spacing | None:
    """That of the smallest panel around the point."""
    around = [region for region in regions if region[0].holds(x, y)]
    return min(around, key=lambda region: region[0].area)[1] if around else None


class Frame(NamedTuple):
    decode: Callable[[], np.ndarray]  # Gives (H, W) or (H, W, 3) uint8. Safe to call from any thread.
    time_s: float = np.nan


Notes = dict[str, str]  # By topic, so that a remark stands once however many frames give rise to it.


@dataclass(frozen=True)
class Scan:
    frames: Callable[[], Iterator[Frame]]
    count: int | None  # As declared; a video may not say.
    width: int
    height: int
    panels: tuple[Region, ...] = ()  # Empty means that the whole picture is one uncalibrated panel.
    calibration_source: str = ""
    aspect: float = 1.0  # Pixel width over height, for uncalibrated panels.
    notes: Notes = field(default_factory=dict)  # Decoding can add to them.
    lost: set[int] = field(default_factory=set)  # Frames that come out black because they cannot be decoded.

    def __post_init__(self) -> None:
        check_size(self.width, self.height, self.count or 1)

    @property
    def note(self) -> str:
        """Complete once the frames have been decoded."""
        return "; ".join(text for _, text in sorted(self.notes.items()) if text)

    @property
    def box(self) -> Box:
        return Box(0, 0, self.width, self.height)

    @property
    def regions(self) -> tuple[Region, ...]:
        return self.panels or (Region(self.box, None),)


def check_size(width: int, height: int, frames: int = 1) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        limit = f"{MAX_PIXELS:,} pixels a frame and {MAX_SIDE:,} a side"
        raise RefusedError(f"{width}×{height} pixels is over the limit of {limit}; export it smaller")
    if frames > MAX_FRAMES:
        raise RefusedError(f"it is over the limit of {MAX_FRAMES:,} frames; split the recording")
    if min(width, height, frames) < 1:
        raise UnreadableError("it holds no picture")


@contextmanager
def reading() -> Iterator[None]:
    """Turns whatever a decoder raises on a damaged file into a one-line cause."""
    try:
        yield
    except (RefusedError, UnreadableError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise UnreadableError(f"cannot be read: {error.strerror}") from error
        words = re.sub(r"<[^<>]*>", "", getattr(error, "strerror", None) or str(error)).split()  # No Python objects.
        detail = f" ({' '.join(words)[:160]})" if words else ""
        raise UnreadableError(f"cannot be decoded: it is damaged, cut short or of an unknown kind{detail}") from error


def decoded(pictures: Iterable[np.ndarray]) -> Iterator[Frame]:
    return (Frame(lambda picture=picture: picture) for picture in pictures)  # type: ignore[misc]


def grey(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
