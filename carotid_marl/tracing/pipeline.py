"""Measuring one scan, a few frames at a time."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from carotid_marl.analysis.plausibility import objection
from carotid_marl.analysis.record import Details, Record, blank_frames
from carotid_marl.errors import RefusedError, UnreadableError
from carotid_marl.policies.model import Model
from carotid_marl.scans.origin import Origin
from carotid_marl.scans.reader import open_scan
from carotid_marl.scans.scan import Frame, Scan
from carotid_marl.tracing.first_look import FirstLook, View, first_look, views
from carotid_marl.tracing.follow import Measured, followed, measure_frames
from carotid_marl.tracing.picture import measured_band
from carotid_marl.tracing.threads import frame_threads, usable_cores

CHUNK_FRAMES = 128  # Frames that share one centreline. The threads split them.
CHUNK_PIXELS = 64_000_000
MIN_FRAMES_PER_THREAD = 16
FIRST_LOOK_FRAMES = 6

Progress = Callable[[int, int | None], None]  # Frames done, and frames in all.


def no_progress(done: int, total: int | None) -> None:
    pass


def measure_scan(
    model: Model,
    source: Path | np.ndarray,
    origin: Origin,
    progress: Progress = no_progress,
    threads: int | None = None,
) -> Record:
    """A scan that cannot be read or measured gives a record that says why."""
    try:
        return _measure(model, open_scan(source, origin.options), origin, progress, threads or usable_cores())
    except RefusedError as error:
        return Record(Details(origin=origin, failure="refused", reason=str(error)))
    except UnreadableError as error:
        return Record(Details(origin=origin, failure="error", reason=str(error)))


def _chunks(scan: Scan, times: list[float]) -> Iterator[list[Frame]]:
    """Also collects the frames' times."""
    frames, size = scan.frames(), int(np.clip(CHUNK_PIXELS // scan.box.area, 1, CHUNK_FRAMES))
    while chunk := list(islice(frames, size)):
        times += [frame.time_s for frame in chunk]
        yield chunk


def _measure(model: Model, scan: Scan, origin: Origin, progress: Progress, threads: int) -> Record:
    candidates, refusal = views(scan, origin.options), ""
    times: list[float] = []
    chunks = _chunks(scan, times)
    with frame_threads(threads) as pool:
        for chunk in chunks:
            sample = np.unique(np.linspace(0, len(chunk) - 1, FIRST_LOOK_FRAMES).round().astype(int))
            for index in sample:
                chunk[index] = chunk[index]._replace(decode=cache(chunk[index].decode))  # They are measured too.
            pictures = [chunk[index].decode() for index in sample]
            try:
                found = first_look(model, pictures, candidates, origin.options.columns)
                break
            except RefusedError as error:
                refusal = refusal or str(error)
                progress(len(times), scan.count)
        else:
            return _refused(scan, origin, candidates[0] if len(candidates) == 1 else None, times, refusal)

        skipped, centreline = len(times) - len(chunk), found.centreline
        parts: list[Measured] = [
            (blank_frames(skipped, "lost"), np.full((skipped, 3, len(centreline.x)), np.nan, np.float32))
        ]
        while chunk:
            size = max(-(-len(chunk) // threads), MIN_FRAMES_PER_THREAD)
            shares = [chunk[first : first + size] for first in range(0, len(chunk), size)]
            underway = pool.map(partial(measure_frames, model, found, centreline), shares)
            chunk = next(chunks, [])  # Read while the threads measure.
            parts.append(_joined(list(underway)))
            centreline = followed(found, centreline, parts[-1])
            progress(len(times) - len(chunk), scan.count)

    measured = _joined(parts)
    measured[0]["time_s"] = times
    if reason := objection(measured[0], found.view.spacing):
        return _refused(scan, origin, found.view, times, reason)
    return _record(scan, origin, found, measured, skipped + int(sample[found.frame]), pictures[found.frame])


def _joined(parts: list[Measured]) -> Measured:
    return np.concatenate([frames for frames, _ in parts]), np.concatenate([walls for _, walls in parts])


def _details(scan: Scan, origin: Origin, view: View | None, **findings: Any) -> Details:
    spacing = view and view.spacing
    return Details(
        origin=origin,
        note=scan.note,
        spacing=spacing,
        aspect=view.aspect if view else scan.aspect,
        calibration_source=scan.calibration_source if spacing else "",
        **findings,
    )


def _record(
    scan: Scan, origin: Origin, found: FirstLook, measured: Measured, shown: int, picture: np.ndarray
) -> Record:
    (frames, walls), corner, plaque = measured, found.view.box, found.stretch.plaque
    box, jpeg = measured_band(picture, found, walls[shown])
    details = _details(
        scan,
        origin,
        found.view,
        max_thickness_px=None if np.isnan(plaque.max_thickness_px) else plaque.max_thickness_px,
        max_thickness_x=found.stretch.thickest_x + corner.left,
        plaque=plaque.present,
        picture_frame=shown,
        picture_box=tuple(box),
    )
    return Record(details, frames, found.centreline.x + corner.left, found.used, walls + corner.top, jpeg)


def _refused(scan: Scan, origin: Origin, view: View | None, times: list[float], reason: str) -> Record:
    """Keeps the frame times and the calibration, for walls that are placed by hand."""
    if not times:
        raise UnreadableError("it holds no picture")
    frames = blank_frames(len(times), "scan")
    frames["time_s"] = times
    details = _details(scan, origin, view, failure="refused", reason=reason)
    return Record(details, frames, walls=np.zeros((len(frames), 3, 0), np.float32))
