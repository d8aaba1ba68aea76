"""Pictures of walls over a scan."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from carotid_marl.analysis.geometry import runs

WALL_COLOURS = ((86, 180, 233), (240, 228, 66), (230, 97, 0))  # RGB, distinct with any colour vision.
PLAQUE_COLOUR = (204, 121, 167)
_SHIFT = 4  # OpenCV takes sub-pixel positions as fixed-point numbers.


def _fixed_point(points: np.ndarray, zoom: float) -> np.ndarray:
    return (((points + 0.5) * zoom - 0.5) * 2**_SHIFT).round().astype(np.int32)


def draw_outline(picture: np.ndarray, points: np.ndarray, zoom: float) -> None:
    """A plaque's, on an RGB picture that is already enlarged."""
    cv2.polylines(picture, [_fixed_point(points, zoom)], True, PLAQUE_COLOUR, 2, cv2.LINE_AA, _SHIFT)


def draw_walls(image: np.ndarray, x: np.ndarray, rows: np.ndarray, zoom: float = 1, dots: bool = False) -> np.ndarray:
    """An RGB copy of a grey or RGB image with up to three walls on it. NaN points are left out."""
    picture = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    picture = cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB) if picture.ndim == 2 else picture
    for wall, colour in zip(rows, WALL_COLOURS, strict=False):
        points = _fixed_point(np.stack([x, np.nan_to_num(wall)], 1), zoom)
        cv2.polylines(picture, [points[run] for run in runs(np.isfinite(wall))], False, colour, 1, cv2.LINE_AA, _SHIFT)
        for point in points[np.isfinite(wall)].tolist() if dots else ():
            cv2.circle(picture, point, round(2 * zoom * 2**_SHIFT), colour, -1, cv2.LINE_AA, _SHIFT)
    return picture


def encode_picture(picture: np.ndarray, suffix: str = ".png") -> bytes:
    """File content for a grey or RGB picture."""
    return cv2.imencode(suffix, cv2.cvtColor(picture, cv2.COLOR_RGB2BGR) if picture.ndim == 3 else picture)[1].tobytes()


def write_gif(path: Path, pictures: list[np.ndarray]) -> None:
    """An animation that rests on its first and last pictures."""
    first, *rest = (Image.fromarray(picture) for picture in pictures)
    durations = [700, *[110] * (len(rest) - 1), 1800][: len(pictures)]
    first.save(path, save_all=True, append_images=rest, duration=durations, loop=0)
