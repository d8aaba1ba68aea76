"""Measuring from Python."""

import os
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from carotid_marl.analysis.findings import beat_rows, findings
from carotid_marl.analysis.frame_values import FRAME_COLUMNS
from carotid_marl.analysis.summary import Summary
from carotid_marl.analysis.wall_thickness import Plaque
from carotid_marl.policies.model import Model, fingerprint, model_folder
from carotid_marl.scans.options import ScanOptions
from carotid_marl.scans.origin import Origin
from carotid_marl.tracing.pipeline import measure_scan


@dataclass(frozen=True, kw_only=True, eq=False)
class Result(Summary):
    """The columns of `summary.csv` as attributes, with None for an empty cell, and the values behind them."""

    per_frame: dict[str, np.ndarray] = field(repr=False)  # The columns of `frames.csv`.
    plaques: list[Plaque] = field(repr=False)  # The rows of `plaques.csv`, in pixels.
    per_beat: list[dict[str, Any]] = field(repr=False)  # The rows of `beats.csv`.
    x: np.ndarray = field(repr=False)  # (n,) the contour's columns.
    used: np.ndarray = field(repr=False)  # (n,) those that count: seen, and free of plaque.
    walls: np.ndarray = field(repr=False)  # (frames, 3, n) rows of NW, LI and MA; NaN where not measured.


@lru_cache(maxsize=4)
def _loaded(folder: Path, device: str, _fingerprint: str) -> Model:
    return Model.load(folder, device)


def measure(
    scan: str | os.PathLike[str] | np.ndarray,
    *,
    model: str | os.PathLike[str] | None = None,
    device: str = "cpu",
    **options: Any,
) -> Result:
    """Measures a file, a folder of numbered frames, or an array shaped (H, W), (H, W, 3), (T, H, W) or (T, H, W, 3).

    The options are `mm_per_px` (a number, or across and down), `ruler_mm`, `fps`, `override_spacing`, `override_fps`,
    `protocol`, `columns=(x0, x1)`, `roi=(x, y, width, height)`, `systolic_mmhg` and `diastolic_mmhg`.
    A scan that cannot be measured raises nothing: look at `status` and `reason`.
    """
    source = scan if isinstance(scan, np.ndarray) else Path(scan)
    origin = Origin(source=str(source) if isinstance(source, Path) else "array", options=ScanOptions.load(options))
    folder = model_folder(model)
    found = findings(measure_scan(_loaded(folder, device, fingerprint(folder)), source, origin))
    return Result(
        **vars(found.summary),
        per_frame={name: found.frames[name] for name in FRAME_COLUMNS},
        plaques=found.plaques,
        per_beat=list(beat_rows(found)),
        x=found.record.x,
        used=found.record.used,
        walls=found.reported_walls,
    )
