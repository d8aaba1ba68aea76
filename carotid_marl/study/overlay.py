"""Each scan's picture in `overlays/` and the report, with the walls that stand."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from carotid_marl.analysis.corrections import WHOLE_SCAN
from carotid_marl.analysis.findings import Findings
from carotid_marl.analysis.record import Record
from carotid_marl.data.drawing import draw_outline, draw_walls, encode_picture
from carotid_marl.errors import RefusedError, UnreadableError
from carotid_marl.scans.frame_window import FrameWindow
from carotid_marl.study.folder import Results, overlay_name, short_hash, write_file
from carotid_marl.study.record_file import read_record, record_bytes
from carotid_marl.tracing.picture import wall_band

OVERLAY_WIDTH = 720


class Overlay(NamedTuple):
    """In the band's own pixels."""

    jpeg: bytes
    frame: int
    size: tuple[int, int]
    x: np.ndarray
    walls: np.ndarray  # (3, n), NaN where they do not count.
    plaques: list[np.ndarray]


def _cut_anew(found: Findings) -> Record:
    """The band around a reader's walls, in a frame that they drew in. Without the scan, the model's band serves."""
    measured, record = found.frames["status"] != "refused", found.record
    drawn = found.walls.drawn.any((1, 2)) & measured
    choices = np.flatnonzero(drawn if drawn.any() else measured)
    frame = int(choices[np.abs(choices - record.details.picture_frame).argmin()])
    points = [*found.walls.polylines(frame), *(plaque.outline for plaque in found.plaques)]
    columns = np.concatenate(points)[:, 0]
    x = np.linspace(columns.min(), columns.max(), 50)
    with suppress(UnreadableError, RefusedError):
        pixels = FrameWindow(record.details.origin).pixels(frame)
        box, jpeg = wall_band(pixels, x, np.stack([np.interp(x, *wall.T) for wall in points[:3] if len(wall)]))
        return Record(record.details.model_copy(update={"picture_frame": frame, "picture_box": box}), picture=jpeg)
    return Record(record.details, picture=record.picture)


def _overlay(found: Findings, band: Record) -> Overlay:
    (left, top, right, bottom), frame = band.details.picture_box, band.details.picture_frame
    walls = np.where(found.used(frame), found.reported_walls[frame] - top, np.nan)
    plaques = [plaque.outline - (left, top) for plaque in found.plaques]
    return Overlay(band.picture, frame, (right - left, bottom - top), found.walls.x - left, walls, plaques)


def _png(overlay: Overlay) -> bytes:
    band, zoom = (
        cv2.imdecode(np.frombuffer(overlay.jpeg, np.uint8), cv2.IMREAD_GRAYSCALE),
        max(OVERLAY_WIDTH // overlay.size[0], 1),
    )
    picture = draw_walls(band, overlay.x, overlay.walls, zoom)
    for outline in overlay.plaques:
        draw_outline(picture, outline, zoom)
    return encode_picture(picture)


def write_overlay(path: Path, overlay: Overlay) -> None:
    if not path.exists():
        write_file(path, _png(overlay))


def current_overlay(results: Results, found: Findings) -> Overlay | None:
    """Also removes the scan's file in `overlays/` if it is out of date."""
    origin, summary, band = found.details.origin, found.summary, found.record
    png, stored = results.folder / overlay_name(origin), list(results.derived_folder(origin).glob("*.picture"))
    state = (
        repr((found.walls.fingerprint(WHOLE_SCAN), summary.mm_per_px, found.verdicts.rejected, summary.plaque))
        if summary.review
        else ""
    )
    wanted = results.derived_folder(origin) / f"{short_hash(state)}.picture"
    measured = summary.status in ("ok", "partial")
    if stored != [wanted] * (bool(state) and measured) or not measured:
        for path in (png, *stored):
            path.unlink(missing_ok=True)
    if measured and state:
        if not wanted.exists():
            redrawn = "edited" in summary.review
            write_file(
                wanted, record_bytes(_cut_anew(found) if redrawn else Record(band.details, picture=band.picture))
            )
        band = read_record(wanted)
    return _overlay(found, band) if measured and band.picture else None
