"""Simulated scans with known walls, and short ways to run the commands."""

import csv
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from carotid_marl.analysis.geometry import PAIRS, gap
from carotid_marl.cli.main import main
from carotid_marl.data.simulator.dataset import demo_loop, ultrasound_dicom

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
MM_PER_PX = 0.06


def scene(**vessel):
    """The demo's clear artery, with some of its fields changed."""
    base = demo_loop().scene
    return replace(base, vessel=replace(base.vessel, **vessel))


def still_of(seed=0, **vessel):
    return scene(**vessel).still(np.random.default_rng(seed))


def without_intima(still, columns=slice(None)):
    """Blood reaches down to the far adventitia."""
    rows = np.arange(len(still.image))[:, None]
    hidden = np.zeros(still.image.shape, bool)
    hidden[:, columns] = ((rows > still.walls[1] - 8) & (rows < still.walls[2] - 1))[:, columns]
    return cv2.GaussianBlur(np.where(hidden, np.roll(still.image, 30, 0), still.image), (0, 0), 0.8)


def loop_stills(**changes):
    return list(replace(demo_loop(), **{"blurred": frozenset()} | changes).stills(np.random.default_rng(0)))


def true_mm(still, x, name):
    upper, lower = (np.interp(x, np.arange(still.walls.shape[1]), still.walls[wall]) for wall in PAIRS[name])
    return gap(x, upper, lower).mean() * still.mm_per_px


def with_ruler(image, pitch, column, missing=None):
    """Long and short ticks in turn."""
    image = image.copy()
    for tick, row in enumerate(np.arange(6, len(image) - 3, pitch).round().astype(int)):
        if tick != missing:
            image[row : row + 2, column : column + (4 if tick % 2 else 9)] = 230
    return image


def save_png(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path)
    return path


def dicom(images, fps=None, jpeg=False):
    return ultrasound_dicom(list(images), MM_PER_PX, fps, jpeg)


def save_dicom(path, header):
    path.parent.mkdir(parents=True, exist_ok=True)
    header.save_as(path, enforce_file_format=True)
    return path


def cli(*arguments):
    return main([str(argument) for argument in arguments])


def run(program, *arguments, check=True, **options):
    """An installed command, in a process of its own."""
    options.setdefault("env", os.environ)
    options["env"] = {**options["env"], "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run([BIN / program, *map(str, arguments)], capture_output=True, text=True, timeout=400, **options)
    assert not (check and done.returncode), done.stdout[-3000:] + done.stderr[-3000:]
    return done


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def by_name(out):
    return {Path(row["source"]).name: row for row in read_csv(out / "summary.csv")}


def numbers(rows, column):
    return np.array([float(row[column] or "nan") for row in rows])
