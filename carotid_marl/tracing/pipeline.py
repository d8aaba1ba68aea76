"""Measuring one scan, a few frames at a time."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, islice
from pathlib import Path

import numpy as np

from carotid_marl.analysis.geometry import MA, runs
from carotid_marl.analysis.record import Details, Record, WholeArtery, blank_frames
from carotid_marl.analysis.steady_part import repeated_frames, steady_part
from carotid_marl.analysis.thresholds import DEFAULT_THRESHOLDS, Thresholds
from carotid_marl.analysis.wall_thickness import wall_thickness
from carotid_marl.errors import RefusedError, UnreadableError
from carotid_marl.policies.agents import Player, played
from carotid_marl.policies.model import Model
from carotid_marl.scans.origin import Origin
from carotid_marl.scans.reader import calibrated, open_scan
from carotid_marl.scans.scan import Frame, Scan
from carotid_marl.tracing.first_look import FirstLook, first_look
from carotid_marl.tracing.follow import Measured, chunk_size, chunks_of, follow
from carotid_marl.tracing.picture import wall_band
from carotid_marl.tracing.ruler import ruler_mm_per_px
from carotid_marl.tracing.threads import Mapper, frame_threads, usable_cores
from carotid_marl.tracing.views import View, region_views

FIRST_LOOK_FRAMES = 6
NO_RULER = "no ruler could be read for sure"
SUITED_SHARE = 0.7  # Of a loop's frames must be `ok` on the stretch that its first chunk suggested.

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
    still_player: Player = played,
) -> Record:
    """A scan that cannot be read or measured gives a record that says why."""
    try:
        scan, threads = open_scan(source, origin.options), threads or usable_cores()
        if scan.count == 1:
            model, threads = replace(model, player=still_player), 1
        with frame_threads(threads) as mapper:
            return _Tracer(model, scan, origin, limits, progress, mapper, threads).record()
    except RefusedError as error:
        return Record(Details(origin=origin, failure="refused", reason=str(error)))
    except UnreadableError as error:
        return Record(Details(origin=origin, failure="error", reason=str(error)))


@dataclass(frozen=True)
class _Tracer:
    """One scan's passes through its frames."""

    model: Model
    scan: Scan
    origin: Origin
    limits: Thresholds
    progress: Progress
    mapper: Mapper
    threads: int

    def record(self) -> Record:
        """The stretch is first chosen without reading ahead. If the rest of the loop disagrees, it is chosen again."""
        record = self._from_first_chunks()
        if len(record.frames) > 1 and len(record.x) and (part := self._neglected_part(record)):
            with suppress(RefusedError):
                record = max(record, self._from_part(part), key=self._worth)
        if self._reads_ruler:
            details = record.details
            read = {"calibration_source": "screen-ruler"}
            unread = {"calibration_source": "", "note": "; ".join(filter(None, [details.note, NO_RULER]))}
            return replace(record, details=details.model_copy(update=read if details.spacing else unread))
        return record

    def _look(self, sample: dict[int, Frame]) -> tuple[FirstLook, int, np.ndarray]:
        """With the number and the pixels of the frame that it rests on."""
        pictures, options = [frame.decode() for frame in sample.values()], self.origin.options
        regions = self._regions(pictures[0])
        found = first_look(self.model, pictures, regions, options, self.limits)
        if found.frame and (own := self._regions(pictures[found.frame])) != regions:  # The depth was changed.
            found = replace(
                first_look(self.model, [pictures[found.frame]], own, options, self.limits), frame=found.frame
            )
        return found, list(sample)[found.frame], pictures[found.frame]

    @property
    def _reads_ruler(self) -> bool:
        options, own = self.origin.options, self.scan.calibration_source
        return bool(options.ruler_mm) and own != "user" and (options.override_spacing or not own)

    def _regions(self, picture: np.ndarray) -> list[View]:
        options, scan = self.origin.options, self.scan
        if options.ruler_mm and self._reads_ruler:
            down = ruler_mm_per_px(picture, options.ruler_mm)
            scan = calibrated(scan, (down * scan.aspect, down) if down else None, "")
        return region_views(scan, options)

    def _from_first_chunks(self) -> Record:
        regions, chunks, refusal = region_views(self.scan, self.origin.options), chunks_of(self.scan), ""
        times: list[float] = []
        for chunk in chunks:
            for index in (chosen := _spread_over(range(len(chunk)))):
                chunk[index] = chunk[index]._replace(decode=cache(chunk[index].decode))  # They are measured too.
            try:
                look = self._look({len(times) + index: chunk[index] for index in chosen})
            except RefusedError as error:
                regions = regions if times else self._regions(chunk[0].decode())
                refusal, times = refusal or str(error), times + [frame.time_s for frame in chunk]
                self.progress(len(times), self.scan.count)
            else:
                chunks, chunk = chain([chunk], chunks), []
                return self._followed(*look, chunks, times)
        return _refused(self.scan, self.origin, regions, times, refusal)

    def _from_part(self, part: range) -> Record:
        chosen = _spread_over(part)
        sample = {index: frame for index, frame in enumerate(islice(self.scan.frames(), part.stop)) if index in chosen}
        return self._followed(*self._look(sample), chunks_of(self.scan), [])

    def _followed(
        self,
        found: FirstLook,
        shown: int,
        picture: np.ndarray,
        chunks: Iterator[list[Frame]],
        skipped_times: list[float],
    ) -> Record:
        done = len(skipped_times)
        parts = [(blank_frames(done, "lost"), np.full((done, 4, len(found.used)), np.nan, np.float32))]
        parts[0][0]["time_s"] = skipped_times
        for measured in follow(self.model, found, self.limits, chunks, self.mapper, self.threads):
            parts.append(measured)
            self.progress(done := done + len(measured[0]), self.scan.count)
        frames, walls = map(np.concatenate, zip(*parts, strict=True))
        details = _details(
            self.scan, self.origin, found, self.model, shown, len(region_views(self.scan, self.origin.options))
        )
        return _record(details, found, (frames, walls), picture, self.limits)

    def _steady_part(self, record: Record) -> range:
        lumen = np.diff(record.walls[:, :MA].mean(-1))[:, 0]
        return steady_part(record.frames, lumen, self.limits).frames

    def _neglected_part(self, record: Record) -> range | None:
        """Frames that the first look should have rested on, and did not."""
        steady, causes = self._steady_part(record), record.frames["cause"]
        unseen = max(
            runs((causes == "lost") & ~repeated_frames(record.frames)),
            key=lambda run: run.stop - run.start,
            default=None,
        )
        if unseen and unseen.stop - unseen.start > np.sum(causes[steady] != "lost"):
            return range(unseen.start, unseen.stop)
        beyond_first_look = len(causes) > chunk_size(self.scan) and np.mean(causes[steady] == "") < SUITED_SHARE
        return steady if beyond_first_look or record.details.picture_frame not in steady else None

    def _worth(self, record: Record) -> tuple[bool, int]:
        causes = record.frames["cause"][steady := self._steady_part(record)]
        return record.details.picture_frame in steady, int(np.sum(causes == "") + np.sum(causes != "lost"))


def _spread_over(frames: range) -> list[int]:
    """Not the very first or last, which a recorder often spoils."""
    return sorted(
        {frames[len(frames) * (2 * part + 1) // (2 * FIRST_LOOK_FRAMES)] for part in range(FIRST_LOOK_FRAMES)}
    )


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
        bulb_x=None if found.bulb_x is None else round(float(view.source_x(np.array(found.bulb_x))), 1),
        protocol=origin.options.protocol,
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
