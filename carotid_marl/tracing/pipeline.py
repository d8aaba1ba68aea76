"""Measuring one scan, a few frames at a time."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np

from carotid_marl.analysis.geometry import MA
from carotid_marl.analysis.record import Details, Record, WholeArtery, blank_frames
from carotid_marl.analysis.thresholds import DEFAULT_THRESHOLDS, Thresholds
from carotid_marl.analysis.wall_thickness import wall_thickness
from carotid_marl.errors import RefusedError, UnreadableError
from carotid_marl.policies.model import Model
from carotid_marl.scans.origin import Origin
from carotid_marl.scans.reader import open_scan
from carotid_marl.scans.scan import Frame, Scan
from carotid_marl.tracing.first_look import FirstLook, first_look
from carotid_marl.tracing.follow import Measured, followed, measure_frames
from carotid_marl.tracing.picture import wall_band
from carotid_marl.tracing.threads import frame_threads, usable_cores
from carotid_marl.tracing.views import View, region_views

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
    limits: Thresholds = DEFAULT_THRESHOLDS,
) -> Record:
    """A scan that cannot be read or measured gives a record that says why."""
    try:
        return _measure(model, open_scan(source, origin.options), origin, progress, threads or usable_cores(), limits)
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


def _measure(model: Model, scan: Scan, origin: Origin, progress: Progress, threads: int, limits: Thresholds) -> Record:
    candidates, refusal = region_views(scan, origin.options), ""
    times: list[float] = []
    chunks = _chunks(scan, times)
    with frame_threads(threads) as pool:
        for chunk in chunks:
            sample = np.unique(np.linspace(0, len(chunk) - 1, FIRST_LOOK_FRAMES).round().astype(int))
            for index in sample:
                chunk[index] = chunk[index]._replace(decode=cache(chunk[index].decode))  # They are measured too.
            pictures = [chunk[index].decode() for index in sample]
            try:
                found = first_look(model, pictures, candidates, origin.options.columns, limits)
                break
            except RefusedError as error:
                refusal = refusal or str(error)
                progress(len(times), scan.count)
        else:
            return _refused(scan, origin, candidates, times, refusal)

        skipped, centreline = len(times) - len(chunk), found.centreline
        parts: list[Measured] = [
            (blank_frames(skipped, "lost"), np.full((skipped, 4, len(centreline.x)), np.nan, np.float32))
        ]
        while chunk:
            size = max(-(-len(chunk) // threads), MIN_FRAMES_PER_THREAD)
            shares = [chunk[first : first + size] for first in range(0, len(chunk), size)]
            underway = pool.map(partial(measure_frames, model, found, limits, centreline), shares)
            chunk = next(chunks, [])  # Read while the threads measure.
            parts.append(_joined(list(underway)))
            centreline = followed(found, centreline, parts[-1])
            progress(len(times) - len(chunk), scan.count)

    measured = _joined(parts)
    measured[0]["time_s"] = times
    details = _details(scan, origin, found, model, skipped + int(sample[found.frame]), len(candidates))
    return _record(details, found, measured, pictures[found.frame], limits)


def _joined(parts: list[Measured]) -> Measured:
    return np.concatenate([frames for frames, _ in parts]), np.concatenate([walls for _, walls in parts])


def _roi(view: View) -> str:
    return f"--roi {view.box.left},{view.box.top},{view.box.right - view.box.left},{view.box.bottom - view.box.top}"


def _details(scan: Scan, origin: Origin, found: FirstLook, model: Model, shown: int, regions: int) -> Details:
    view, others, choice = found.view, " or ".join(map(_roi, found.other_panels)), ""
    if others or regions > 1:
        choice = f"measured the panel at {_roi(view)}; choose another panel with {others or '--roi'}"
    return Details(
        origin=origin,
        note="; ".join(filter(None, [scan.note, choice])),
        look_at="more than one panel shows an artery" * bool(others),
        spacing=view.spacing,
        aspect=view.aspect,
        calibration_source=scan.calibration_source if view.spacing else "",
        perpendicular=model.description.rules.perpendicular,
        picture_frame=shown,
    )


def _record(details: Details, found: FirstLook, measured: Measured, picture: np.ndarray, limits: Thresholds) -> Record:
    """In the source's pixels, from left to right."""
    view, (frames, walls), order = found.view, measured, slice(None, None, -1 if found.view.mirrored else 1)
    x, whole = view.source_x(found.centreline.x)[order], found.artery
    artery = WholeArtery(
        view.source_x(whole.x)[order], whole.walls[:, order] + view.box.top, whole.clear[:, order], whole.common[order]
    )
    in_plaque = wall_thickness(artery, view.aspect, view.spacing and view.spacing[1], limits).in_plaque.any(0)
    shown = np.r_[x, artery.x[in_plaque]]
    along = np.linspace(shown.min(), shown.max(), 50)
    box, jpeg = wall_band(
        picture, along, np.stack([np.interp(along, artery.x, wall) for wall in artery.walls[: MA + 1]])
    )
    details = details.model_copy(update={"picture_box": box})
    return Record(details, frames, x, found.used[order], walls[..., order] + view.box.top, artery, jpeg)


def _refused(scan: Scan, origin: Origin, views: list[View], times: list[float], reason: str) -> Record:
    """Keeps the frame times and the calibration, for walls that a reader places."""
    if not times:
        raise UnreadableError("it holds no picture")
    frames = blank_frames(len(times), "scan")
    frames["time_s"] = times
    details = Details(
        origin=origin,
        failure="refused",
        reason=reason,
        note=scan.note,
        spacing=views[0].spacing if len(views) == 1 else None,
        panels=tuple((view.box, view.spacing) for view in views),
        aspect=views[0].aspect,
        calibration_source=scan.calibration_source,
    )
    return Record(details, frames, walls=np.zeros((len(frames), 4, 0), np.float32))
