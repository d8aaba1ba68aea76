"""The shape of a simulated artery, in millimetres."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from carotid_marl.data.simulator.noise import bump, log_uniform, wander
from carotid_marl.data.simulator.ranges import SimSettings


class Interfaces(NamedTuple):
    """Depths of the tissue boundaries at each column."""

    axis: np.ndarray
    slope: np.ndarray
    near_ma: np.ndarray
    nw: np.ndarray
    li: np.ndarray
    ma: np.ndarray
    plaque: np.ndarray  # Height of the far wall's plaque.
    near_plaque: np.ndarray
    widening: np.ndarray  # 0 in the common carotid, growing in the bulb.


@dataclass(frozen=True)
class Vessel:
    """x is 0 at the middle of the probe, and depth is 0 at the skin."""

    seed: int  # For the detail that has no field here.
    depth: float
    tilt: float
    curvature: float
    lumen: float
    cimt: float
    plaque_height: float
    plaque_x: float
    plaque_width: float
    bulb_x: float  # 0 for no bulb. It lies beyond this column, away from the middle.
    vein: bool
    shadow: bool
    dropout: bool
    diffuse: bool
    oblique: bool
    clutter: bool
    gradual: bool
    near_plaque_height: float
    near_plaque_x: float
    intima_loss_db: float = 0.0  # As the plane leaves the axis, in a loop.

    @classmethod
    def draw(cls, rng: Generator, settings: SimSettings) -> "Vessel":
        low, high = settings.lumen_mm
        lumen = low + (high - low) * rng.beta(2, 2.4)
        steepest = settings.max_tilt_degrees
        tilt = np.tan(np.radians(rng.uniform(-steepest, steepest) * rng.choice([0.3, 1, 1])))
        return cls(
            seed=int(rng.integers(2**63)),
            depth=lumen / 2 + rng.uniform(4, 17) + 10 * abs(tilt),
            tilt=float(tilt),
            curvature=rng.normal(0, 0.004) * rng.choice([0.4, 0.4, 1, 1, 2, 3]) * steepest / 27,
            lumen=lumen,
            cimt=log_uniform(rng, *settings.cimt_mm) if rng.random() < 0.8 else rng.uniform(*settings.cimt_mm),
            plaque_height=log_uniform(rng, 0.4, min(3.2, 0.5 * lumen)) * (rng.random() < settings.plaque),
            plaque_x=rng.uniform(-9, 9),
            plaque_width=rng.uniform(1.1, 3.5),
            bulb_x=rng.choice([-1, 1]) * rng.uniform(5, 14) * (rng.random() < settings.bulb),
            vein=rng.random() < settings.vein,
            shadow=rng.random() < settings.shadow,
            dropout=rng.random() < settings.dropout,
            oblique=rng.random() < settings.oblique,
            clutter=rng.random() < settings.clutter,
            diffuse=rng.random() < settings.diffuse,
            gradual=rng.random() < settings.gradual,
            near_plaque_height=log_uniform(rng, 0.5, min(2.6, 0.35 * lumen)) * (rng.random() < settings.near_plaque),
            near_plaque_x=rng.uniform(-9, 9),
        )

    def interfaces(self, x: np.ndarray, distension: float = 0.0) -> Interfaces:
        rng = np.random.default_rng([self.seed, 0])
        axis = self.depth + self.tilt * x + self.curvature * x**2 + rng.uniform(0, 0.15) * wander(rng, x, 7)
        slope = np.gradient(axis, x)
        secant = np.hypot(1, slope)
        beyond = (x - self.bulb_x) * np.sign(self.bulb_x)
        widening = rng.uniform(0.3, 0.8) * bool(self.bulb_x) * (1 + np.tanh((beyond - 4) / rng.uniform(2, 4))) / 2
        lumen = (self.lumen * (1 + rng.uniform(0, 0.035) * wander(rng, x, 10)) + distension) * secant
        upward = rng.random()
        near = axis - lumen * (0.5 + upward * widening)
        far = axis + lumen * (0.5 + (1 - upward) * widening)
        wall = self.cimt * (1 + rng.uniform(0, 0.1) * wander(rng, x, 3)) * (1 + 0.5 * widening) * secant
        plaque = self.plaque_height * secant * bump(x, self.plaque_x, self.plaque_width) ** rng.uniform(0.8, 1.2)
        near_plaque = self.near_plaque_height * secant * bump(x, self.near_plaque_x, rng.uniform(1.3, 3.5))
        rough = rng.uniform(0, 0.02) * wander(rng, x, 0.8)
        near_ma = near - wall * rng.uniform(0.75, 1.2)
        return Interfaces(
            axis, slope, near_ma, near + near_plaque, far - plaque + rough, far + wall, plaque, near_plaque, widening
        )
