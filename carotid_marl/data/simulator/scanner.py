"""From echo strengths to the picture: pulse, speckle, compounding, log compression and filters."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from carotid_marl.data.simulator.noise import bump, from_db, log_uniform, wander
from carotid_marl.data.simulator.ranges import SimSettings
from carotid_marl.data.simulator.tissue import Tissue

WIDTH_PER_SIGMA = 2.355


def _blur(image: np.ndarray, across: float, down: float) -> np.ndarray:
    size = (2 * int(3.5 * across + 1) + 1, 2 * int(3.5 * down + 1) + 1)
    return cv2.GaussianBlur(image, size, sigmaX=max(across, 0.01), sigmaY=max(down, 0.01))


@dataclass(frozen=True)
class Scanner:
    seed: int  # For the detail that has no field here.
    mm_per_px: float
    pulse_mm: float
    beam_mm: float
    looks: int
    noise_db: float
    gain_db: float
    dynamic_range_db: float
    blur_mm: float
    ghost_echo_mm: float
    side_lobes: bool
    dark_map: bool

    @classmethod
    def draw(cls, rng: Generator, settings: SimSettings) -> "Scanner":
        dynamic_range, dark_map = log_uniform(rng, *settings.dynamic_range_db), rng.random() < settings.dark_map
        brightness = min(rng.uniform(*settings.wall_brightness), 0.85 if dark_map else np.inf)
        return cls(
            seed=int(rng.integers(2**63)),
            mm_per_px=float(np.sqrt(log_uniform(rng, *settings.mm_per_px) * rng.uniform(*settings.mm_per_px))),
            pulse_mm=log_uniform(rng, *settings.pulse_mm),
            beam_mm=log_uniform(rng, 0.3, 1.1 if rng.random() < 0.7 else 1.7),
            looks=int(rng.integers(1, 4)),
            noise_db=rng.uniform(-78, -38),
            gain_db=(brightness - 1) * dynamic_range,
            dynamic_range_db=dynamic_range,
            blur_mm=rng.uniform(0.1, 0.35) * (rng.random() < settings.blur),
            ghost_echo_mm=settings.ghost_echo_mm,
            side_lobes=settings.side_lobes > 0 and rng.random() < settings.side_lobes,
            dark_map=dark_map,
        )

    def image(self, tissue: Tissue, slope: np.ndarray, speckle: Generator) -> np.ndarray:
        """Grey levels from 0 to 1 on the tissue's grid."""
        rng = np.random.default_rng(self.seed)
        cell = float(tissue.x[1] - tissue.x[0]), tissue.row_mm
        power = self._received(tissue, slope, cell, rng, speckle)
        level = np.log(power + np.float32(1e-10)) * np.float32(10 / np.log(10))
        # Depth gain that is not quite right, and poor contact at one end of the probe.
        level += rng.normal(0.05, 0.35) * np.clip(tissue.y - 18, -15, 8) + rng.uniform(0, 2) * wander(rng, tissue.x, 8)
        level -= (rng.random() < 0.2) * rng.uniform(10, 35) * bump(tissue.x, rng.choice([-21, 21]), rng.uniform(2, 6))
        grey = np.clip(1 + (level + self.gain_db) / self.dynamic_range_db, 0, 1.15).astype(np.float32)

        smoothing = rng.uniform(0, 0.07) * (rng.random() < 0.6)
        grey = _blur(grey, smoothing * rng.uniform(1, 4) / cell[0], smoothing / cell[1])
        if rng.random() < 0.3:  # Edge enhancement.
            grey += rng.uniform(0.1, 0.7) * (grey - _blur(grey, 0.25 / cell[0], 0.2 / cell[1]))
        grey = np.clip(grey, 0, 1)
        if self.dark_map:  # About the adventitia's own grey, so that the wall stays in view.
            wall = np.float32(1 + self.gain_db / self.dynamic_range_db)
            steepness = np.float32(self.dynamic_range_db * wall / rng.uniform(10, 21))
            grey = np.tanh(rng.uniform(0.35, 1.3) * (grey / wall) ** max(steepness, 1))
        else:
            grey **= np.float32(log_uniform(rng, 0.85, 1.8))
        grey += rng.uniform(0, 0.7) * (rng.random() < 0.35) * (grey * grey * (3 - 2 * grey) - grey)  # S-shaped map.
        black = rng.uniform(0, 0.08) * (rng.random() < 0.25)
        return black + (rng.choice([1, 1, rng.uniform(0.65, 1)]).item() - black) * grey

    def _received(
        self, tissue: Tissue, slope: np.ndarray, cell: tuple[float, float], rng: Generator, speckle: Generator
    ) -> np.ndarray:
        across, down = self.beam_mm / WIDTH_PER_SIGMA / cell[0], self.pulse_mm / WIDTH_PER_SIGMA / cell[1]
        smear = min(rng.uniform(0.6, 1.9), 1) * self.beam_mm * slope  # The beam's width lengthens a sloping echo.
        sigma = (np.hypot(self.pulse_mm, smear) / WIDTH_PER_SIGMA).astype(np.float32)
        specular = np.zeros_like(tissue.power)
        for depth, strength in tissue.mirrors:
            specular += np.sqrt(strength) * bump(tissue.y - depth.astype(np.float32), 0, sigma)
        specular *= np.sqrt(tissue.transmission)
        noise = from_db(self.noise_db + 14 * bool(self.blur_mm))
        scattering = tissue.power * tissue.transmission + noise
        # Blurring white noise shrinks it by this much; the two parts of the complex echo share the power.
        amplitude = np.sqrt(scattering * (max(1, 3.545 * across) * max(1, 3.545 * down) / 2))

        power = np.zeros_like(amplitude)
        roughness = rng.uniform(0, 0.5)
        for _ in range(self.looks):
            real, imaginary = (
                _blur(amplitude * part, across, down) for part in speckle.standard_normal((2, *power.shape), np.float32)
            )
            real += specular * (1 + roughness * wander(speckle, tissue.x, self.beam_mm))
            power += (real * real + imaginary * imaginary) / self.looks
        if rng.random() < 0.35:  # Speckle reduction.
            mean = _blur(scattering, across / np.sqrt(2), down / np.sqrt(2)) + specular * specular
            power += rng.uniform(0.2, 0.85) * (mean - power)
        if self.side_lobes:
            power += from_db(rng.uniform(-28, -10)) * _blur(power, rng.uniform(0.5, 2) / cell[0], 0)
        if self.ghost_echo_mm:
            power += 0.3 * np.roll(power, -round(self.ghost_echo_mm / cell[1]), axis=0)
        if self.blur_mm:
            power = _blur(np.sqrt(power), self.blur_mm / cell[0], self.blur_mm / cell[1]) ** 2
        return power
