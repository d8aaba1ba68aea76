"""Measuring the chosen stretch in frame after frame."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from carotid_marl.analysis.geometry import NW
from carotid_marl.analysis.record import blank_frames
from carotid_marl.analysis.thresholds import Thresholds
from carotid_marl.data.crop import LUMEN_ROWS
from carotid_marl.policies.model import Model
from carotid_marl.scans.scan import Frame, Scan, grey
from carotid_marl.tracing.echo_tracking import Echoes, add_motion, thumbnail
from carotid_marl.tracing.first_look import FirstLook
from carotid_marl.tracing.frames import judge_frames
from carotid_marl.tracing.locate import locate
from carotid_marl.tracing.threads import Mapper
from carotid_marl.tracing.trace import Centreline, trace

RECENTRE = 0.08  # The crop follows the artery once it is this share of a lumen off centre.
OFF_CENTRE = 0.24  # Past this, a frame is measured again in a crop of its own.

CHUNK_FRAMES = 128  # Frames that share one centreline. The threads split them.
CHUNK_PIXELS = 64_000_000
MIN_FRAMES_PER_THREAD = 16

Measured = tuple[np.ndarray, np.ndarray]  # The frames' rows of a record, and their walls.


def chunk_size(scan: Scan) -> int:
    return int(np.clip(CHUNK_PIXELS // scan.box.area, 1, CHUNK_FRAMES))


def chunks_of(scan: Scan) -> Iterator[list[Frame]]:
    frames = scan.frames()
    while chunk := list(islice(frames, chunk_size(scan))):
        yield chunk


def follow(
    model: Model, found: FirstLook, limits: Thresholds, chunks: Iterator[list[Frame]], mapper: Mapper, threads: int
) -> Iterator[Measured]:
    """Each chunk in turn."""
    centreline, earlier, chunk = found.centreline, None, next(chunks, [])
    while chunk:
        size = max(-(-len(chunk) // threads), MIN_FRAMES_PER_THREAD)
        shares = [chunk[first : first + size] for first in range(0, len(chunk), size)]
        underway = mapper(partial(_measure_frames, model, found, limits, centreline), shares)
        times, chunk = [frame.time_s for frame in chunk], next(chunks, [])  # Read while the threads measure.
        frames, walls, *kept = map(np.concatenate, zip(*underway, strict=True))
        frames["time_s"] = times
        add_motion(frames, echoes := Echoes(*kept), earlier, centreline.lumen / LUMEN_ROWS)
        centreline, earlier = _followed(found, centreline, walls), echoes
        yield frames, walls


def _measure_frames(
    model: Model, found: FirstLook, limits: Thresholds, centreline: Centreline, batch: list[Frame]
) -> tuple[np.ndarray, ...]:
    """`Measured`, then `Echoes`. Looks for the artery again in the frames where it is not on `centreline`."""
    thumbnails = {}

    def picture(index: int) -> np.ndarray:
        pixels = found.view.cut(batch[index].decode())
        thumbnails[index] = thumbnail(pixels)
        return pixels

    traced = trace(model, map(picture, range(len(batch))), [centreline] * len(batch))
    frames, walls = judge_frames(traced, found, model.description.intervals, limits)
    again = np.flatnonzero(
        (frames["cause"] == "lost") | (np.abs(_drift(found, centreline, walls)) > OFF_CENTRE)
    ).tolist()
    if again:
        lumens = locate(model.locator, [grey(picture(index)) for index in again], centreline.aspect)
        moved = {
            index: centreline.shifted(lumen.x, lumen.centre)
            for index, lumen in zip(again, lumens, strict=True)
            if lumen
        }
        frames[again], walls[again] = blank_frames(len(again), "lost"), np.nan
        if moved:
            anew, chosen = trace(model, map(picture, moved), list(moved.values())), list(moved)
            frames[chosen], walls[chosen] = judge_frames(anew, found, model.description.intervals, limits)
            traced.profiles[chosen], traced.strip_rows[chosen] = anew.profiles, anew.strip_rows
    return frames, walls, traced.profiles, traced.strip_rows, np.stack(list(thumbnails.values()))


def _followed(found: FirstLook, centreline: Centreline, walls: np.ndarray) -> Centreline:
    """The centreline for the next frames."""
    recent = walls[np.isfinite(walls[:, NW, 0])][-5:]
    if len(recent) and abs(np.median(_drift(found, centreline, recent))) > RECENTRE:
        return centreline.shifted(centreline.x, np.median(recent[:, :2].mean(1), 0))
    return centreline


def _drift(found: FirstLook, centreline: Centreline, walls: np.ndarray) -> np.ndarray:
    """How far each frame's lumen lies from the centreline, in lumen heights."""
    return (walls[:, :2].mean(1) - centreline.axis(centreline.x))[:, found.used].mean(1) / centreline.lumen
