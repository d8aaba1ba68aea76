"""Deeper pixel values to 8 bits, on one scale for a whole loop."""

from collections.abc import Callable
from functools import partial

import numpy as np

SAMPLED_FRAMES = 5
MAX_OVERLAY_SHARE = 0.1  # Of the picture: text and marks that are drawn at the container's white.
MIN_PEAK = 0.25  # Of the full scale. A picture that stays below it has fewer bits.
NEARLY_FULL = 0.9
MAX_BLACK = 0.5  # Of the peak. Blood is darker than that, unless all values have an offset.

ToEightBit = Callable[[np.ndarray], np.ndarray]


def sampled(count: int) -> list[int]:
    """The frames that a loop's scale is taken from."""
    return sorted({index * (count - 1) // (SAMPLED_FRAMES - 1) for index in range(SAMPLED_FRAMES)})


def sample_values(pictures: list[np.ndarray]) -> np.ndarray:
    """Blank pictures say nothing of the scale."""
    telling = [picture for picture in pictures if picture.min() != picture.max()] or pictures
    return np.nan_to_num(np.concatenate([picture.ravel() for picture in telling]), posinf=0, neginf=0)


def _nearly_fills_its_bits(peak: float) -> bool:
    return peak >= NEARLY_FULL * 2 ** int(peak).bit_length()


def _full_scale(values: np.ndarray, declared_bits: int | None) -> float:
    peak = float(values.max())
    for scale in (2**8 - 1, 2**10 - 1, 2**12 - 1):
        # Echoes fill the range without a gap. Only an overlay lies far above it.
        above, tissue = values[values > scale], np.count_nonzero(values > scale // 8)
        apart = np.count_nonzero(above <= 2 * scale) < 0.05 * len(above)
        if apart and len(above) < min(MAX_OVERLAY_SHARE * len(values), tissue / 2):
            return scale
    if declared_bits and MIN_PEAK * 2**declared_bits < peak < 2**declared_bits:
        return 2**declared_bits - 1
    depth = max(int(peak).bit_length(), 8)
    return 2 ** (depth + (depth % 2 and not _nearly_fills_its_bits(peak))) - 1  # An odd depth is rarer than a dim scan.


def _scaled(black: float, full_scale: float, pixels: np.ndarray) -> np.ndarray:
    values = np.nan_to_num(pixels.astype(np.float32)) - black
    values = values * (256 / (full_scale + 1)) if full_scale > 255 else (values * (255 / full_scale)).round()
    return values.clip(0, 255).astype(np.uint8)


def eight_bit(samples: list[np.ndarray], declared_bits: int | None = None) -> ToEightBit:
    """Scales by the bits that the samples use, since 8-, 10- and 12-bit data all come in 16-bit containers."""
    if all(sample.dtype == np.uint8 for sample in samples) and declared_bits in (None, 8):
        return lambda pixels: pixels if pixels.dtype == np.uint8 else eight_bit([pixels])(pixels)
    values = sample_values(samples).astype(np.float32)
    low, peak = float(values.min()), float(values.max())
    has_offset = low > MAX_BLACK * peak and not _nearly_fills_its_bits(peak)  # Or it is dim and inverted.
    black = low if low < 0 or has_offset else 0
    if samples[0].dtype.kind == "f" and peak - black <= 1:
        return partial(_scaled, black, 1)
    return partial(_scaled, black, _full_scale(values - black, declared_bits))
