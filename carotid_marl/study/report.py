"""The offline HTML report."""

import base64
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader

from carotid_marl.analysis.findings import Findings
from carotid_marl.analysis.geometry import WALLS, runs
from carotid_marl.analysis.summary import Summary
from carotid_marl.files import replacing
from carotid_marl.study.folder import Run
from carotid_marl.study.overlay import Overlay

PLOT_WIDTH, PLOT_HEIGHT = 600, 150
MAX_PLOT_POINTS = 1500


class Picture(NamedTuple):
    jpeg_base64: str
    frame: int
    width: int
    height: int
    aspect: float
    walls: dict[str, str]  # SVG paths.


class Waveform(NamedTuple):
    """SVG paths and axis labels."""

    line: str
    untrusted: str
    end_diastole: str
    peak_systole: str
    low: str
    high: str
    length: str


class ScanSection(NamedTuple):
    key: str
    summary: Summary
    picture: Picture | None
    waveform: Waveform | None


def doubtful_first(summary: Summary) -> tuple[bool, bool, float]:
    return not summary.look_at, summary.status == "ok", -(summary.uncertainty or np.inf) / (summary.cald_px or 1)


def _path(x: np.ndarray, y: np.ndarray) -> str:
    pieces = (zip(x[run].tolist(), y[run].tolist(), strict=True) for run in runs(np.isfinite(y)))
    return "".join("M" + " ".join(f"{a:.1f},{b:.1f}" for a, b in piece) for piece in pieces)


def _picture(overlay: Overlay, aspect: float) -> Picture:
    paths = {name: _path(overlay.x + 0.5, y + 0.5) for name, y in zip(WALLS, overlay.walls, strict=True)}
    if overlay.plaques:
        paths["plaque"] = "".join(_path(*(outline + 0.5).T) + "Z" for outline in overlay.plaques)
    return Picture(base64.b64encode(overlay.jpeg).decode(), overlay.frame, *overlay.size, aspect, paths)


def _waveform(found: Findings) -> Waveform | None:
    frames, summary = found.frames, found.summary
    unit = "mm" if summary.mm_per_px else "px"
    diameter = frames[f"waveform_{unit}"]
    if np.isfinite(diameter).sum() < 2:
        return None
    timed = np.isfinite(frames["time_s"]).all() and np.ptp(frames["time_s"]) > 0
    t = frames["time_s"] if timed else frames["frame"]
    middle, half = (np.nanmax(diameter) + np.nanmin(diameter)) / 2, (np.nanmax(diameter) - np.nanmin(diameter)) / 2
    half = 1.15 * max(half, 0.02 * middle)  # So that noise does not look like a pulse.
    x, y = (t - t[0]) / np.ptp(t) * PLOT_WIDTH, (middle + half - diameter) / (2 * half) * PLOT_HEIGHT
    step, every = PLOT_WIDTH / (len(t) - 1), len(t) // MAX_PLOT_POINTS + 1

    def dots(indices: tuple[int, ...]) -> str:
        return "".join(f"M{x[index]:.1f},{y[index]:.1f}h0" for index in indices)

    bands = "".join(
        "M{0:.1f},0H{1:.1f}V{2}H{0:.1f}Z".format(x[run.start] - step / 2, x[run.stop - 1] + step / 2, PLOT_HEIGHT)
        for run in runs(np.isnan(diameter))
    )
    drawn = np.flatnonzero(~frames["repeated"] | np.isnan(y))
    known = np.union1d(drawn[::every], np.flatnonzero(np.diff(np.isnan(y), prepend=False)))  # Gaps stay gaps.
    return Waveform(
        _path(x[known], y[known]),
        bands,
        dots(summary.end_diastolic_frames),
        dots(summary.peak_systolic_frames),
        f"{middle - half:.2f} {unit}",
        f"{middle + half:.2f} {unit}",
        f"{np.ptp(t):.1f} s" if timed else f"{len(t)} frames",
    )


def scan_section(key: str, found: Findings, overlay: Overlay | None) -> ScanSection:
    return ScanSection(key, found.summary, overlay and _picture(overlay, found.details.aspect), _waveform(found))


_TEMPLATES = Environment(
    loader=PackageLoader("carotid_marl.study"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


def write_report(path: Path, run: Run, sections: list[ScanSection]) -> None:
    page = _TEMPLATES.get_template("report.html").generate(
        scans=sorted(sections, key=lambda section: doubtful_first(section.summary)),
        counts=Counter(section.summary.status for section in sections),
        run=run,
        model=Path(run.model_folder).name if run.model_folder else "shipped",
        options=run.options.model_dump(exclude_defaults=True),
        plot_width=PLOT_WIDTH,
        plot_height=PLOT_HEIGHT,
    )
    with replacing(path) as stream:
        stream.writelines(page)
