"""What scanners and people add to the picture: margins, text, rulers, calipers and compression."""

import string

import cv2
import numpy as np
from numpy.random import Generator

from carotid_marl.data.simulator.scene import Still


def compress(image: np.ndarray, quality: int) -> np.ndarray:
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_GRAYSCALE)


def write_text(image: np.ndarray, rng: Generator, x: float, y: float, height: float, longest: int = 9) -> None:
    text = "".join(rng.choice(list(string.ascii_uppercase + string.digits + "  ./"), rng.integers(2, longest + 1)))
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
    edges = np.pad(
        np.vstack([still.walls, still.near_adventitia]) + top, ((0, 0), (left, right)), constant_values=np.nan
    )
    return Still(image, edges[:3], still.mm_per_px, np.pad(still.in_bulb, (left, right)), edges[3])


def _calipers(marks: np.ndarray, still: Still, rng: Generator) -> None:
    size, weight = int(rng.uniform(0.25, 0.8) / still.mm_per_px) + 2, int(rng.choice([1, 1, 2]))
    kind, open_centre = int(rng.choice([cv2.MARKER_CROSS] * 2 + [cv2.MARKER_TILTED_CROSS])), rng.random() < 0.4
    for x in rng.integers(marks.shape[1], size=rng.integers(1, 4)).tolist():
        ends = (still.walls[[1, 2] if rng.random() < 0.75 else [0, 1], x] + rng.normal(0, 1, 2)).astype(int).tolist()
        marks[max(ends[0], 0) : max(ends[1], 0) : 5, x] = 255
        for y in ends:
            cv2.drawMarker(marks, (x, y), 255, kind, 2 * size, weight)
            if open_centre:
                cv2.circle(marks, (x, y), weight, 0, -1)


def _tracing(marks: np.ndarray, still: Still, rng: Generator) -> None:
    """A scanner's own, solid or dotted."""
    width, weight = marks.shape[1], int(rng.choice([1, 1, 2]))
    first = rng.integers(width // 2)
    x = np.arange(first, rng.integers(first + width // 4, width), rng.choice([1, 1, 3, 5]))
    for wall in still.walls[1:]:
        for offset in range(weight):
            marks[np.clip(wall[x].round().astype(int) + offset, 0, len(marks) - 1), x] = 255


def _label(marks: np.ndarray, still: Still, rng: Generator) -> None:
    x, mm = int(rng.integers(marks.shape[1])), 1 / still.mm_per_px
    y = rng.uniform(still.walls[0, x] - 2 * mm, still.walls[2, x] + 3 * mm)
    write_text(marks, rng, x - rng.uniform(0, 8) * mm, y, max(rng.uniform(0.5, 1.1) * mm, 7), longest=24)


def _gain_curve(marks: np.ndarray, still: Still, rng: Generator) -> None:
    """Or a cursor's line: either crosses the artery."""
    x = rng.integers(marks.shape[1]) + rng.normal(0, 0.4 / still.mm_per_px, 3).cumsum()
    cv2.polylines(marks, [np.stack([x, np.linspace(0, len(marks), 3)], 1).astype(np.int32)], False, 255)


def add_marks(still: Still, rng: Generator) -> np.ndarray:
    """Draws calipers, a tracing, text or a gain curve over the artery. Returns the pixels that they cover."""
    marks = np.zeros_like(still.image)
    kinds = (_calipers, _tracing, _label, _gain_curve)
    for kind in rng.choice(len(kinds), rng.integers(1, 3), p=[0.42, 0.1, 0.36, 0.12]):
        kinds[kind](marks, still, rng)
    covered = cv2.dilate(marks, np.ones((3, 3), np.uint8)) if rng.random() < 0.5 else marks  # A black outline.
    still.image[covered > 0] = 0
    still.image[marks > 0] = rng.integers(150, 256)
    return covered > 0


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
