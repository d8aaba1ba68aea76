"""Simulated cine loops: the pulse, the hand that holds the probe, and the recorder."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from carotid_marl.data.simulator.noise import log_uniform, wander
from carotid_marl.data.simulator.scene import Scene, Still, lift_probe

FIRST_FOOT = 0.3  # In beats from the loop's start.
SYSTOLE = 0.3  # Of a usual beat. The rest of it stretches or shrinks with the rhythm.
BREATH_HZ, TREMOR_HZ = 0.27, 4.0


def pulse_wave(beats: np.ndarray) -> np.ndarray:
    """Diameter over a beat, from 0 at end-diastole (0) to 1 at peak systole, with a dicrotic wave."""
    beats = beats % 1
    rise = np.sin(np.pi / 2 * beats / 0.16) ** 2
    fall = (1 - (beats - 0.16) / 0.84).clip(0, 1) ** 1.5 + 0.12 * np.exp(-0.5 * ((beats - 0.48) / 0.06) ** 2)
    return np.where(beats < 0.16, rise, fall)


@dataclass(frozen=True)
class Loop:
    scene: Scene
    frames: int = 100
    fps: float = 30.0
    heart_rate_bpm: float = 70.0
    distension_mm: float = 0.5  # Of the lumen.
    beat_lengths: tuple[float, ...] = (1.0,)  # In usual beats, over and over.
    wall_thinning: float = 0.0  # The share of its thickness that the wall loses in systole.
    drift_mm_per_s: float = 0.0
    tremor_mm: float = 0.0
    breathing_mm: float = 0.0
    out_of_plane_mm: float = 0.0  # How far the plane strays from the axis, which narrows the lumen that it shows.
    intima_fading_db: float = 0.0
    repeats: int = 1  # How often the recorder stores each picture.
    blurred: frozenset[int] = frozenset()
    lifted: frozenset[int] = frozenset()  # Frames in which the probe has lost contact.

    @classmethod
    def handheld(cls, rng: Generator, scene: Scene, seconds: float) -> "Loop":
        """At any rate from 8 to 60 pictures a second, with a random share of all the troubles."""
        rate, repeats = log_uniform(rng, 8, 60), int(rng.choice([1, 1, 1, 2, 4]))
        repeats = repeats if rate * repeats <= 60 else 1
        rhythms = [rng.normal(1, 0.03, 9), rng.uniform(0.6, 1.4, 9), np.array([0.65, 1.35])]
        return cls(
            scene,
            round(seconds * rate) * repeats,
            rate * repeats,
            heart_rate_bpm=rng.uniform(50, min(100, 7.5 * rate)),
            distension_mm=scene.vessel.lumen * rng.uniform(0.04, 0.12),
            beat_lengths=tuple(rhythms[rng.choice(3, p=[0.7, 0.2, 0.1])].tolist()),
            wall_thinning=rng.uniform(0, 0.08),
            tremor_mm=rng.uniform(0, 0.15),
            breathing_mm=rng.uniform(0, 0.8),
            out_of_plane_mm=rng.uniform(0, 0.8),
            intima_fading_db=rng.uniform(5, 25) * (rng.random() < 0.5),
            repeats=repeats,
        )

    @cached_property
    def feet_s(self) -> np.ndarray:
        """The start of every upstroke, from one before the loop to one after it."""
        beats = int(self.frames / self.fps * self.heart_rate_bpm / 60 / min(self.beat_lengths)) + 2
        return (np.r_[-1, 0, np.resize(self.beat_lengths, beats).cumsum()] + FIRST_FOOT) * 60 / self.heart_rate_bpm

    def pulse(self, times: np.ndarray) -> np.ndarray:
        systoles = self.feet_s + SYSTOLE * 60 / self.heart_rate_bpm
        beats = np.arange(len(self.feet_s))
        return pulse_wave(np.interp(times, np.c_[self.feet_s, systoles].ravel(), np.c_[beats, beats + SYSTOLE].ravel()))

    def stills(self, speckle: Generator) -> Iterator[Still]:
        times, hand = np.arange(self.frames) / self.fps, np.random.default_rng([self.scene.vessel.seed, 2])
        breath = np.sin(2 * np.pi * (BREATH_HZ * times + hand.random()))
        depth = (
            self.drift_mm_per_s * times
            + self.breathing_mm * breath
            + self.tremor_mm * wander(hand, times, 0.16 / TREMOR_HZ)
        )
        aside = self.out_of_plane_mm * wander(hand, times, 1.2).clip(-1.5, 1.5) / 1.5
        fading = self.intima_fading_db * wander(hand, times, 0.4).clip(0, 1)
        vessel, scanner, window = self.scene.vessel, self.scene.scanner, self.scene.window
        for index, pulse in enumerate(self.pulse(times).tolist()):
            if index % self.repeats == 0:
                now = replace(
                    vessel,
                    lumen=float(np.sqrt(vessel.lumen**2 - 4 * aside[index] ** 2)),
                    cimt=vessel.cimt * (1 - self.wall_thinning * pulse),
                    intima_loss_db=float(fading[index]),
                )
                moved = window._replace(top=window.top - float(depth[index]))
                lens = replace(scanner, blur_mm=0.3) if index in self.blurred else scanner
                still = replace(self.scene, vessel=now, scanner=lens, window=moved).still(
                    speckle, self.distension_mm * pulse
                )
            yield lift_probe(still, speckle) if index in self.lifted else still
