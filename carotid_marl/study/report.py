"""The offline HTML report."""

import base64
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader

from carotid_marl.analysis.findings import Findings
from carotid_marl.analysis.geometry import WALLS, runs
from carotid_marl.analysis.subjects import view_of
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
    unit: str


class ScanSection(NamedTuple):
    key: str
    summary: Summary
    picture: Picture | None
    waveform: Waveform | None
    is_folder: bool  # Of numbered frames.

    @property
    def side(self) -> str:
        return view_of(self.summary)[0]

    @property
    def name(self) -> str:
        """Never by its folders, which are often named after the patient."""
        scan = self.summary
        visit = scan.visit and f"visit {scan.visit}"
        parts = (scan.subject, visit, f"{self.side} {scan.angle}".strip())
        own = ", ".join(filter(None, parts)) if scan.subject else "loop" if self.is_folder else Path(scan.source).name
        return f"{own} {scan.scan_id}"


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
        f"{middle - half:.2f}",
        f"{middle + half:.2f}",
        f"{np.ptp(t):.1f} s" if timed else f"{len(t)} frames",
        unit,
    )


def scan_section(key: str, found: Findings, overlay: Overlay | None) -> ScanSection:
    picture, path = overlay and _picture(overlay, found.details.aspect), Path(found.details.origin.path)
    return ScanSection(key, found.summary, picture, _waveform(found), path.is_dir())


_TEMPLATES = Environment(
    loader=PackageLoader("carotid_marl.study"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


def _overview(scans: list[Summary]) -> dict[str, list[float]]:
    """The count, then the quartiles, of the values that the study has."""
    columns = {"CIMT": "cimt_mm", "CALD": "cald_mm", "Distension": "distension_mm"}
    known = {label: [value for scan in scans if (value := getattr(scan, name))] for label, name in columns.items()}
    return {label: [len(values), *np.quantile(values, [0.25, 0.5, 0.75])] for label, values in known.items() if values}


def write_report(
    path: Path, run: Run, sections: list[ScanSection], subjects: list[dict[str, Any]], methods: str
) -> None:
    scans = [section.summary for section in sections]
    page = _TEMPLATES.get_template("report.html").generate(
        scans=sorted(sections, key=lambda section: doubtful_first(section.summary)),
        counts=Counter(scan.status for scan in scans),
        to_look_at=sum(bool(scan.look_at) for scan in scans),
        with_plaque=sum(bool(scan.plaque) for scan in scans),
        overview=_overview([scan for scan in scans if not scan.copy_of]),
        subjects=[{name: value if value == value else None for name, value in row.items()} for row in subjects],
        methods=methods,
        run=run,
        options=run.options.model_dump(exclude_defaults=True),
        plot_width=PLOT_WIDTH,
        plot_height=PLOT_HEIGHT,
    )
    with replacing(path) as stream:
        stream.writelines(page)
