"""What scanners and people add to the picture: margins, text, rulers, calipers and compression."""

import string

import cv2
import numpy as np
from numpy.random import Generator

from carotid_marl.data.simulator.scene import Still


def compress(image: np.ndarray, quality: int) -> np.ndarray:
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_GRAYSCALE)


def write_text(image: np.ndarray, rng: Generator, x: float, y: float, height: float) -> None:
    text = "".join(rng.choice(list(string.ascii_uppercase + string.digits + "  ./"), rng.integers(2, 10)))
    cv2.putText(image, text, (int(x), int(y)), cv2.FONT_HERSHEY_SIMPLEX, height / 22, int(rng.integers(150, 256)))


def on_screen(still: Still, rng: Generator) -> Still:
    """The still as a whole screen capture."""
    height, width = still.image.shape
    top, bottom, left, right = (rng.uniform(0, 0.42, 4) * [height, height, width, width]).astype(int)
    image = np.pad(still.image, ((top, bottom), (left, right)), constant_values=rng.choice([0, 0, 0, 16, 40, 255]))
    rows, columns = image.shape
    if rng.random() < 0.4:
        image[: int(top * rng.random())] = rng.integers(20, 130)
    if rng.random() < 0.7:
        bar = image[top : top + height // 3, max(left - columns // 25, 0) :][:, : columns // 50]
        bar[:] = np.linspace(255, 0, len(bar))[:, None]
    ruler = min(left + width + 2, columns - 6)
    image[top : top + height : max(round(5 / still.mm_per_px), 1), ruler : ruler + 5] = 220
    for _ in range(rng.integers(3, 16)):
        x, y = rng.uniform(0, columns), rng.uniform(0, rows)
        if not (left - columns / 8 < x < left + width and top < y < top + height * 0.85):
            write_text(image, rng, x, y, rows / rng.uniform(30, 55))
    if rng.random() < 0.2:  # An ECG trace.
        along = np.arange(left, left + width)
        wave = top + height * (0.95 - 0.08 * np.sin(along / rng.uniform(10, 40)) ** 40)
        cv2.polylines(image, [np.stack([along, wave], 1).astype(np.int32)], False, 200)
    walls = np.pad(still.walls + top, ((0, 0), (left, right)), constant_values=np.nan)
    return Still(image, walls, still.mm_per_px, np.pad(still.in_bulb, (left, right)))


def add_calipers(still: Still, rng: Generator) -> np.ndarray:
    """Draws measuring marks over the walls. Returns the pixels that they cover."""
    marks = np.zeros_like(still.image)
    width = marks.shape[1]
    size, weight = int(rng.uniform(0.3, 0.9) / still.mm_per_px) + 2, int(rng.choice([1, 1, 2]))
    if rng.random() < 0.65:
        kind = int(rng.choice([cv2.MARKER_CROSS, cv2.MARKER_TILTED_CROSS]))
        for x in rng.integers(width, size=rng.integers(1, 4)):
            ends = still.walls[[1, 2] if rng.random() < 0.7 else [0, 1], x].astype(int)
            for y in ends:
                cv2.drawMarker(marks, (int(x), int(y)), 1, kind, 2 * size, weight)
            marks[max(ends[0], 0) : max(ends[1], 0) : 5, x] = 1
    else:  # An automatic tracing, solid or dotted.
        first = rng.integers(width // 2)
        x = np.arange(first, rng.integers(first + width // 4, width), rng.choice([1, 1, 3, 5]))
        for wall in still.walls[1:]:
            for offset in range(weight):
                marks[np.clip(wall[x].round().astype(int) + offset, 0, len(marks) - 1), x] = 1
    still.image[marks > 0] = rng.integers(200, 256)
    return marks


def other_picture(rng: Generator, tissue: np.ndarray) -> np.ndarray:
    """Not a linear scan at all: a sector with a Doppler spectrum, or shapes and bands as in photographs and slides."""
    height, width = tissue.shape
    image = np.zeros_like(tissue)
    if rng.random() < 0.4:
        reach, angle = int(height * rng.uniform(0.4, 1)), rng.uniform(25, 45)
        cv2.ellipse(image, (width // 2, 0), (reach, reach), 90, -angle, angle, 1, -1)
        image *= tissue
        beat = np.arange(width) / rng.uniform(0.1, 0.4) / width % 1
        above = height * rng.uniform(0.8, 0.95) - np.arange(height)[:, None]
        spectrum = (above > 0) & (above < height * rng.uniform(0, 0.35) * (0.25 + np.exp(-6 * beat)))
        image[spectrum] = rng.integers(40, 220, spectrum.sum())
        return image
    image[:] = rng.integers(256)
    for _ in range(rng.integers(2, 40)):
        centre, grey = (int(rng.integers(width)), int(rng.integers(height))), int(rng.integers(256))
        axes = int(width * rng.random() ** 2), int(height * 0.3 * rng.random() ** 2)
        if rng.random() < 0.5:
            cv2.ellipse(image, centre, axes, rng.normal(0, 40), 0, 360, grey, -1)
        else:
            cv2.rectangle(image, np.subtract(centre, axes).tolist(), np.add(centre, axes).tolist(), grey, -1)
    blurred = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 3))
    return cv2.convertScaleAbs(blurred + rng.normal(0, rng.uniform(0, 10), image.shape))
