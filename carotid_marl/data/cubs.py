"""The clinical and the technical layout of CUBS (Meiburger et al. 2021, 2022)."""

import re
from pathlib import Path

import numpy as np

from carotid_marl.data.labelled import LabelledFrame, Problems, polyline
from carotid_marl.errors import UsageError
from carotid_marl.files import real_path
from carotid_marl.scans.pictures import SUFFIXES
from carotid_marl.settings import unknown_name


def _folders(root: Path, *names: str) -> list[Path]:
    return (
        sorted(path for path in root.iterdir() if path.name.lower() in names and path.is_dir()) if root.is_dir() else []
    )


def cubs_methods(root: Path) -> dict[str, Path]:
    """Each method's folder of profiles. Empty if this is not a CUBS folder."""
    groups = _folders(root, "segmentations", "lima-profiles")
    return {method.name: method for group in groups for method in sorted(group.iterdir()) if method.is_dir()}


def read_profile(path: Path) -> np.ndarray:
    """One `x y` pair a line, or a line of x and a line of y. CUBS counts pixels from 1, and the result from 0."""
    try:
        values = np.array([line.split() for line in path.read_text("utf-8-sig").splitlines() if line.strip()], float)
    except ValueError:
        values = np.zeros(1)
    if values.size and (values.ndim != 2 or 2 not in values.shape):
        raise UsageError(f"{path}: expected one `x y` pair a line, or a line of x and a line of y")
    # Two points fit both forms, but a wall is longer than it is steep.
    if values.size and (values.shape[1] != 2 or (len(values) == 2 and np.ptp(values[:, 1]) >= np.ptp(values[:, 0]))):
        values = values.T
    return polyline(values[np.isfinite(values).all(1)] - 1 if values.size else [])


def far_wall(method: Path, image: str) -> list[np.ndarray]:
    """LI and MA. A profile that the method lacks has no points."""
    paths = (method / f"{image}-{name}.txt" for name in ("LI", "MA"))
    return [read_profile(path) if path.is_file() else polyline([]) for path in paths]


def read_cubs(root: Path, method: str, problems: Problems) -> list[LabelledFrame]:
    methods = cubs_methods(root)
    if method not in methods:
        raise UsageError(f"{root}: {unknown_name('method', method, methods)}")
    images = (path for folder in _folders(root, "images") for path in sorted(folder.iterdir()))
    frames = []
    for image in (path for path in images if path.suffix.lower() in SUFFIXES):
        with problems.gathering():
            if any(map(len, walls := far_wall(methods[method], image.stem))):
                patient, place = re.sub("_[LR]$", "", image.stem), methods[method] / f"{image.stem}-LI.txt"
                frames.append(LabelledFrame(patient, real_path(image), 0, [polyline([]), *walls], str(place)))
    return frames
