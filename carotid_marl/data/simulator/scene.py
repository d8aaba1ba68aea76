"""Simulated stills, with their true walls."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from carotid_marl.data.simulator.ranges import SimSettings
from carotid_marl.data.simulator.scanner import Scanner
from carotid_marl.data.simulator.tissue import long_axis, without_artery
from carotid_marl.data.simulator.vessel import Vessel


class Window(NamedTuple):
    """The part of the neck that is shown, in mm."""

    left: float
    top: float
    width: float
    height: float


class Still(NamedTuple):
    image: np.ndarray
    walls: np.ndarray  # (3, width): the visible edges' rows in every column, NaN where there is no artery.
    mm_per_px: float
    in_bulb: np.ndarray  # (width,)
    near_adventitia: np.ndarray  # (width,) rows of its border with the media.


@dataclass(frozen=True)
class Scene:
    """One artery under one scanner."""

    vessel: Vessel
    scanner: Scanner
    window: Window
    settings: SimSettings

    @classmethod
    def draw(cls, rng: Generator, settings: SimSettings) -> "Scene":
        vessel, width = Vessel.draw(rng, settings), rng.uniform(24, 42)
        height = vessel.depth + abs(vessel.tilt) * width / 4 + rng.uniform(8, 22)
        return cls(vessel, Scanner.draw(rng, settings), Window(-width / 2, 0, width, height), settings)

    def still(self, speckle: Generator, distension: float = 0.0, artery: bool = True) -> Still:
        pixel, window = self.scanner.mm_per_px, self.window
        width, height = round(window.width / pixel), round(window.height / pixel)

        def centres(start: float, pixels: int, cell_mm: float) -> np.ndarray:
            cells = max(round(pixels * pixel / cell_mm), 4)
            return (start + (np.arange(cells) + 0.5) * pixels * pixel / cells).astype(np.float32)

        # The echoes are worked out on a grid that suits the pulse, then scan-converted to pixels.
        x = centres(window.left, width, max(self.scanner.beam_mm / 3.2, 0.7 * pixel))
        y = centres(window.top, height, max(self.scanner.pulse_mm / 3.6, 0.6 * pixel))
        walls = self.vessel.interfaces(x, distension)
        if artery:
            tissue = long_axis(self.vessel, walls, x, y, self.settings)
        else:
            vein = self.settings.lone_vein > 0 and speckle.random() < self.settings.lone_vein
            tissue = without_artery(speckle, x, y, vein)
        grey = self.scanner.image(tissue, walls.slope, speckle)
        grey = cv2.resize(grey, (width, height), interpolation=cv2.INTER_CUBIC)
        image = cv2.convertScaleAbs(np.maximum(grey, 0), alpha=255)

        walls = self.vessel.interfaces(window.left + (np.arange(width) + 0.5) * pixel, distension)
        # An edge is seen where its echo is 6 to 8 dB under its peak. A diffuse one gets there nearer its interface.
        reach = self.scanner.pulse_mm * (0.3 if self.vessel.diffuse else 0.5)
        # A steep grey map hides the foot of the faint intima's echo.
        faint_reach = reach - 0.15 * self.scanner.pulse_mm * self.scanner.dark_map
        # On such a map, readers trace a gradual adventitia at the foot of its rise.
        ma = walls.ma - reach + tissue.ma_delay_mm * (not self.scanner.dark_map)
        edges = np.stack([walls.nw + faint_reach, walls.li - faint_reach, ma, walls.near_ma + reach])
        rows = (edges - window.top) / pixel - (0.5 if artery else np.nan)
        return Still(image, rows[:3], pixel, walls.widening > 0.1, rows[3])


def lift_probe(still: Still, rng: Generator) -> Still:
    """Only electronic noise is left."""
    noise = cv2.GaussianBlur(rng.rayleigh(rng.uniform(1, 14), still.image.shape), (0, 0), rng.uniform(0.5, 2))
    return still._replace(
        image=cv2.convertScaleAbs(noise), walls=still.walls * np.nan, near_adventitia=still.near_adventitia * np.nan
    )
