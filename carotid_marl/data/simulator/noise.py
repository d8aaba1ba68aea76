"""Random numbers, curves and textures for the simulator."""

import cv2
import numpy as np
from numpy.random import Generator


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def from_db(level: np.ndarray | float) -> np.ndarray:
    """Power for a level in decibels."""
    return np.exp(np.asarray(level, np.float32) * np.float32(np.log(10) / 10))


def wander(rng: Generator, x: np.ndarray, length: float) -> np.ndarray:
    """A smooth random curve of unit spread that changes over about `length` mm."""
    frequency, offset = rng.uniform(0.3, 2, (4, 1)) / length, rng.uniform(0, 2 * np.pi, (4, 1))
    return (np.sin(frequency * x + offset).sum(0) / np.sqrt(2)).astype(np.float32)


def bump(x: np.ndarray, centre: float, width: float) -> np.ndarray:
    return np.exp(-0.5 * np.minimum(((x - centre) / width) ** 2, 60))


def texture(rng: Generator, x: np.ndarray, y: np.ndarray, length: float, thickness: float) -> np.ndarray:
    """Smooth noise of about unit spread at the points (x, y), in patches of the given size in mm."""
    tile = cv2.resize(rng.standard_normal((48, 16), np.float32), None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
    across = np.tile(x * np.float32(3 / length) % tile.shape[1], (len(y), 1))
    down = y * np.float32(3 / thickness)
    down -= np.floor(down / len(tile)) * len(tile)
    return cv2.remap(tile, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
