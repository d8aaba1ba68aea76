"""How strongly the neck echoes. Levels are in dB against the far adventitia."""

import numpy as np
from numpy.random import Generator

from carotid_marl.data.simulator.noise import bump, from_db, log_uniform, texture, wander
from carotid_marl.data.simulator.ranges import SimSettings
from carotid_marl.data.simulator.vessel import Interfaces, Vessel

BLOOD_DB = -70.0


class Tissue:
    """Scattering power on a grid in mm, painted layer by layer from the skin down."""

    def __init__(self, rng: Generator, x: np.ndarray, y: np.ndarray, axis: np.ndarray) -> None:
        self.rng, self.x, self.y = rng, x, y[:, None]
        self.row_mm = float(y[1] - y[0])
        along = self.y - (axis * rng.choice([1, 1, rng.random()])).astype(np.float32)
        self.fibres = texture(rng, x, along, log_uniform(rng, 1.5, 8), rng.uniform(0.2, 0.6))
        self.patches = texture(rng, x, along, log_uniform(rng, 2, 10), rng.uniform(0.8, 3))
        self.power = np.zeros_like(along)
        self.mirrors: list[tuple[np.ndarray, np.ndarray]] = []  # Depth and power of each specular interface.
        self.transmission: np.ndarray | float = 1.0
        self.ma_delay_mm = 0.0  # How far past its border a gradual adventitia shows its edge.

    def below(self, depth: np.ndarray | float) -> np.ndarray:
        """The share of each cell that lies under `depth`."""
        return np.clip((self.y - np.asarray(depth, np.float32)) * np.float32(1 / self.row_mm) + 0.5, 0, 1)

    def paint(self, share: np.ndarray, level: np.ndarray | float) -> None:
        self.power *= 1 - share
        self.power += share * from_db(level)

    def layer(self, top: np.ndarray, bottom: np.ndarray, level: np.ndarray | float) -> None:
        self.paint(np.maximum(self.below(top) - self.below(bottom), 0), level)

    def varying(self, level: float, spread: float, length: float = 4) -> np.ndarray:
        return level + self.rng.uniform(0, spread) * wander(self.rng, self.x, length)

    def grainy(self, level: float) -> np.ndarray:
        return level + self.rng.uniform(0.5, 5) * self.fibres + self.rng.uniform(0, 4.5) * self.patches

    def muscle(self) -> np.ndarray:
        """Dark, with sparse bright fibres: at low gain it looks like a lumen."""
        streaks = np.clip(self.fibres - self.rng.uniform(0.3, 1.5), 0, 1.2)
        return self.rng.uniform(-42, -17) + self.rng.uniform(6, 18) * streaks + 2 * self.patches + self.fibres

    def oval(self, x: float, y: np.ndarray | float, half_width: float, half_height: float) -> np.ndarray:
        radius = np.hypot((self.x - x) / half_width, (self.y - y) / half_height).astype(np.float32)
        return np.clip((1 - radius) * np.float32(half_height / self.row_mm), 0, 1)


def _overlying(tissue: Tissue, floor: np.ndarray, layered: bool, vein: bool) -> None:
    """Skin, fat, muscle and the jugular vein, down to `floor`."""
    rng, x = tissue.rng, tissue.x
    tissue.power = from_db(tissue.grainy(rng.uniform(-26, -9)))
    sheath = floor - np.maximum(rng.choice([0, 0.6, 1.8]) * (1 + 0.5 * wander(rng, x, 7)), 0)
    if vein:
        height = log_uniform(rng, 1, 9) * (1 + rng.normal(0, 0.04) * x + 0.15 * wander(rng, x, 8))
        roof = np.maximum(sheath - np.maximum(height, 0), np.minimum(sheath, 2))
    else:
        roof = sheath
    if layered:
        fascia = rng.uniform(1.5, 5) + rng.normal(0, 0.06) * x + 0.4 * wander(rng, x, 9)
        tissue.layer(fascia, roof, tissue.muscle())
        tissue.layer(roof - 0.2 * vein, floor, tissue.varying(rng.uniform(-20, -5), 4) + 4 * tissue.fibres)
        for _ in range(rng.integers(3)):
            sheet = fascia + (roof - fascia) * np.clip(rng.uniform(-0.2, 0.8) + rng.normal(0, 0.025) * x, 0, 1)
            tissue.layer(sheet, sheet + rng.uniform(0.1, 0.7), tissue.varying(rng.uniform(-20, -4), 6))
    if vein:
        tissue.layer(roof, sheath, rng.uniform(BLOOD_DB, -36) + 3 * tissue.patches)
        tissue.mirrors.append((roof, from_db(tissue.varying(rng.uniform(-24, -5), 4))))


def _underlying(tissue: Tissue, ceiling: np.ndarray, layered: bool) -> None:
    """Connective tissue, the deep neck muscle and the spine."""
    rng, x = tissue.rng, tissue.x
    tissue.paint(tissue.below(ceiling), tissue.grainy(rng.uniform(-24, -6)))
    if not layered:
        return
    top = ceiling + np.maximum(log_uniform(rng, 0.2, 4) * (1 + 0.5 * wander(rng, x, 8)), 0.1)
    bone = top + np.maximum(rng.uniform(1, 9) + rng.uniform(0.3, 1.6) * wander(rng, x, 3.5), 0.3)
    if rng.random() < 0.6:
        tissue.layer(top, bone, tissue.muscle() + rng.uniform(0, 8))
    if rng.random() < 0.5:  # A second bright line, easily taken for the adventitia.
        tissue.layer(top, top + rng.uniform(0.15, 0.9), tissue.varying(rng.uniform(-10, 3), 5))
    if rng.random() < 0.65:
        fading = np.minimum(np.maximum(tissue.y - bone, 0) * rng.uniform(2, 16), rng.uniform(20, 50))
        tissue.paint(tissue.below(bone), tissue.varying(rng.uniform(-10, 4), 7, 2) - fading + 3 * tissue.patches)


def _lumen_level(tissue: Tissue, vessel: Vessel, walls: Interfaces) -> np.ndarray:
    rng = tissue.rng
    reverberation = rng.uniform(-55, -26) - rng.uniform(1.5, 12) * np.maximum(tissue.y - walls.nw, 0)
    level = np.maximum(reverberation + rng.uniform(0, 4) * tissue.fibres, rng.uniform(BLOOD_DB, -42))
    if vessel.clutter:
        haze = rng.uniform(-44, -29) + rng.uniform(0, 5) * tissue.patches + rng.uniform(0, 4) * tissue.fibres
        level = np.maximum(level, haze + tissue.varying(0, 5, 6))
        for _ in range(rng.integers(3)):  # Repeats of the layers above, which cross the lumen as faint lines.
            line = walls.nw + rng.uniform(0.1, 0.9) * vessel.lumen + rng.normal(0, 0.05) * tissue.x
            strength = rng.uniform(-36, -20) - np.abs(tissue.x - rng.uniform(-12, 12)) * log_uniform(rng, 0.5, 8)
            level = np.maximum(level, strength + 2 * tissue.fibres - np.abs(tissue.y - line) * rng.uniform(20, 120))
    return level


def _plaque_echo(tissue: Tissue, height: np.ndarray) -> np.ndarray:
    """How much more a plaque scatters than the media."""
    return np.clip(height / 0.4, 0, 1) * (tissue.rng.uniform(-4, 14) + tissue.rng.uniform(0, 4) * tissue.patches)


def _artery(tissue: Tissue, vessel: Vessel, walls: Interfaces, settings: SimSettings, layered: bool) -> None:
    rng, x = tissue.rng, tissue.x
    glancing = -rng.uniform(0, 25) * np.minimum(walls.slope**2 + 0.5 * walls.widening, 0.4)
    intima = tissue.varying(rng.uniform(*settings.intima_db), 3.5, 2.5) + glancing - 2 * vessel.gradual
    media = np.minimum(intima.mean() - rng.uniform(0, 14), rng.uniform(-20, -11)) + tissue.varying(0, 2)
    if vessel.diffuse:
        intima = np.minimum(intima, -5) + 1
        media = np.minimum(intima.mean() - rng.uniform(-1, 10), -8) + tissue.varying(0, 2)
    intima, media = intima - vessel.intima_loss_db, media - 0.7 * vessel.intima_loss_db
    if vessel.dropout:
        fade = rng.uniform(10, 32) * bump(x, rng.uniform(-9, 9), log_uniform(rng, 1.5, 40))
        intima, media = intima - fade, media - fade * rng.uniform(0.5, 1)
    adventitia = log_uniform(rng, 0.3, 1.9) * (1 + rng.uniform(0, 0.25) * wander(rng, x, 4))
    grain = rng.uniform(0, 2) * tissue.fibres + layered * rng.uniform(0, 2) * tissue.fibres
    lining = rng.uniform(0.03, 0.2) if rng.random() < 0.75 else rng.uniform(0.15, 0.45) * vessel.cimt
    lining = rng.uniform(0.2, 0.55) * vessel.cimt if vessel.diffuse else lining
    lining_loss = 0 if vessel.diffuse else rng.uniform(0, 8)

    near_loss = tissue.varying(-rng.uniform(0, 17 if layered else 6), 5 if layered else 2, 6)
    near_intima = intima + near_loss * rng.uniform(0.3, 1.2) + tissue.varying(rng.uniform(-5, 2), 3)
    near_top = walls.near_ma - adventitia * rng.uniform(0.5, 1.2)
    _overlying(tissue, near_top, layered, vessel.vein)
    tissue.paint(tissue.below(near_top), near_loss + grain)
    near_body = np.minimum(media + rng.uniform(-2, 6) + _plaque_echo(tissue, walls.near_plaque), -5)
    tissue.paint(tissue.below(walls.near_ma), near_body + near_loss * rng.uniform(0.5, 1) + grain)
    tissue.paint(tissue.below(walls.nw - lining), near_intima - lining_loss)
    tissue.paint(tissue.below(walls.nw), _lumen_level(tissue, vessel, walls))

    beyond_ma = tissue.y - walls.ma.astype(np.float32)
    body = np.minimum(media + _plaque_echo(tissue, walls.plaque), -5).astype(np.float32) + grain
    tissue.paint(tissue.below(walls.li), intima - lining_loss)
    tissue.paint(tissue.below(walls.li + lining), body)
    if vessel.oblique:
        tissue.paint(tissue.below(walls.li), -4 + np.minimum(beyond_ma, 0) * rng.uniform(12, 40) / vessel.cimt + grain)
    outer = tissue.varying(0, 3) + glancing / 2 + grain
    if layered and rng.random() < 0.4:  # Sheets of collagen, with dark gaps between them.
        sheets = texture(rng, x, beyond_ma, rng.uniform(2, 9), rng.uniform(0.12, 0.3))
        outer = outer + rng.uniform(2, 7) * np.minimum(sheets, 0.5) * np.clip(beyond_ma * 4 - 0.6, 0, 1)
    # In real depth profiles the media stays dark up to the border, and the adventitia peaks up to 0.4 mm past it.
    border = np.float32(vessel.gradual * rng.uniform(0.15, 0.55) * min(media.mean() + 1, 0))
    if vessel.gradual:
        peak = rng.uniform(0.1, 0.4)
        tissue.ma_delay_mm = peak * min(-float(border) / 24, 0.5)
        outer += border * np.clip(1 - beyond_ma / peak, 0, 1) + 1 - np.clip(beyond_ma - peak, 0, 2) * rng.uniform(0, 12)
    tissue.paint(tissue.below(walls.ma), outer)
    _underlying(tissue, walls.ma + adventitia, layered)

    if not (vessel.diffuse or vessel.oblique):
        tissue.mirrors += [
            (walls.nw, from_db(near_intima)),
            (walls.li, from_db(intima)),
            (walls.ma, from_db(tissue.varying(rng.uniform(-12, 3) + float(border), 3) + glancing)),
            (walls.near_ma, from_db(near_loss + rng.uniform(-16, 1) + glancing)),
        ]
    if vessel.shadow:
        from_plaque = vessel.plaque_height > 0
        start = walls.li + 0.5 if from_plaque else walls.near_ma - rng.uniform(0, 6)
        beam = bump(x, vessel.plaque_x, rng.uniform(0.6, 2.5)) * rng.uniform(10, 40)
        tissue.transmission = from_db(-beam * np.clip(tissue.y - start, 0, 1))


def long_axis(vessel: Vessel, walls: Interfaces, x: np.ndarray, y: np.ndarray, settings: SimSettings) -> Tissue:
    """The artery along its length. The same vessel always gets the same surroundings."""
    rng = np.random.default_rng([vessel.seed, 1])
    tissue = Tissue(rng, x, y, walls.axis)
    _artery(tissue, vessel, walls, settings, layered=rng.random() < 0.7)
    if rng.random() < 0.25:  # A small vessel or a node beside the artery.
        at, size = rng.uniform(-15, 15), rng.uniform(0.4, 1.2)
        beside = walls.near_ma - 1.5 - size if rng.random() < 0.5 else walls.ma + 1.5 + size
        tissue.paint(tissue.oval(at, beside, size * rng.uniform(1, 5), size), rng.uniform(-50, -22))
    return tissue


def without_artery(rng: Generator, x: np.ndarray, y: np.ndarray, vein: bool) -> Tissue:
    """Neck or other tissue with no artery along the image, often with vessels cut across."""
    floor = rng.uniform(5, 25) + rng.normal(0, 0.12) * x + rng.uniform(0, 2) * wander(rng, x, 7)
    tissue = Tissue(rng, x, y, floor)
    layered = rng.random() < 0.6
    _overlying(tissue, floor, layered, vein)
    if vein:
        tissue.mirrors.append((floor, from_db(tissue.varying(rng.uniform(-20, 0), 4))))
    elif layered:
        tissue.power = np.maximum(tissue.power, from_db(tissue.grainy(rng.uniform(-32, -22))))
    _underlying(tissue, floor, layered)
    for _ in range(0 if vein else rng.integers(4)):
        radius = rng.uniform(2, 6)
        centre, width = (rng.uniform(-14, 14), rng.uniform(8, 25)), radius * rng.uniform(0.9, 1.7)
        rim = rng.uniform(-8, 2) - 14 * np.minimum(np.abs(x - centre[0]) / width, 1) + 2 * tissue.fibres
        tissue.paint(tissue.oval(*centre, width + 1, radius + rng.uniform(0.3, 1.5)), rim)
        tissue.paint(tissue.oval(*centre, width, radius), rng.uniform(BLOOD_DB, -32))
    return tissue
