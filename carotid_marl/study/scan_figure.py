"""`carotid-marl figure`."""

from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from carotid_marl.analysis.findings import Findings
from carotid_marl.analysis.geometry import MA
from carotid_marl.data.drawing import PLAQUE_COLOUR, WALL_COLOURS
from carotid_marl.errors import RefusedError, UnreadableError, UsageError
from carotid_marl.scans.frame_window import FrameWindow
from carotid_marl.study.drop import scans_named
from carotid_marl.study.folder import Results, key_of
from carotid_marl.tracing.picture import wall_band

WALL_NAMES = ("Near wall", "Lumen-intima", "Media-adventitia")
SUFFIXES = (".png", ".tif", ".tiff", ".pdf", ".svg")
SCALE_BAR_MM, SCALE_BAR_PX = 5, 100


def _figure(found: Findings) -> Figure:
    details, summary, artery = found.details, found.summary, found.record.artery
    frame = found.shown_frame
    walls = np.where(found.used(frame), found.reported_walls[frame], np.nan)
    x, rows = (artery.x, artery.walls[: MA + 1]) if len(artery.x) else (found.walls.x, found.reported_walls[frame])
    box, jpeg = wall_band(FrameWindow(details.origin).pixels(frame), x, rows, quality=100)
    height = 7 * (box.bottom - box.top) / ((box.right - box.left) * details.aspect)
    figure = Figure(figsize=(7, height + 0.8), layout="constrained")
    axes = figure.add_subplot()
    extent = (box.left - 0.5, box.right - 0.5, box.bottom - 0.5, box.top - 0.5)
    band = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)
    axes.imshow(band, "gray", vmin=0, vmax=255, extent=extent, aspect=1 / details.aspect)
    for wall, name, colour in zip(walls, WALL_NAMES, WALL_COLOURS, strict=True):
        if np.isfinite(wall).any():
            axes.plot(found.walls.x, wall, color=np.divide(colour, 255), linewidth=1, label=name)
    for index, plaque in enumerate(found.plaques):
        label = None if index else "Plaque"
        axes.fill(*plaque.outline.T, fill=False, edgecolor=np.divide(PLAQUE_COLOUR, 255), label=label)
    if summary.bulb_x is not None:
        axes.axvline(summary.bulb_x, color="0.65", linestyle="--", linewidth=1, label="Start of the bulb")
    length, text = (
        (SCALE_BAR_MM / details.spacing[0], f"{SCALE_BAR_MM} mm") if details.spacing else (SCALE_BAR_PX, "100 px")
    )
    axes.add_artist(
        AnchoredSizeBar(axes.transData, length, text, "lower right", color="white", frameon=False, size_vertical=1.5)
    )
    axes.set(xlim=extent[:2], ylim=extent[2:], xticks=[], yticks=[])
    figure.legend(loc="outside lower center", ncols=5, frameon=False, fontsize=9)
    return figure


def write_figure(results: Results, scan: Path, out: Path) -> None:
    results.require()
    origin, *others = scans_named(list(results.origins().values()), scan)
    if others:
        raise UsageError(f"{scan} holds {len(others) + 1} scans; name one")
    if out.suffix.lower() not in SUFFIXES:
        raise UsageError(f"--out must end in one of {', '.join(SUFFIXES)}")
    found = results.findings(results.record(key_of(origin)), results.history(origin))[1]
    if found.summary.status not in ("ok", "partial"):
        raise UsageError(f"{scan} has no walls to draw: {found.summary.reason}")
    try:
        _figure(found).savefig(out, dpi=300)
    except (RefusedError, UnreadableError) as error:
        raise UsageError(str(error)) from error
