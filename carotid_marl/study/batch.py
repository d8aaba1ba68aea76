"""`carotid-marl measure`."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from carotid_marl import __version__
from carotid_marl.analysis.reference import Reference
from carotid_marl.analysis.summary import Summary
from carotid_marl.errors import UsageError
from carotid_marl.policies.model import Description, Model, fingerprint, model_folder, torch_device
from carotid_marl.progress import print_above, progress_bar
from carotid_marl.scans.discover import discover
from carotid_marl.scans.options import ScanOptions
from carotid_marl.scans.origin import Origin, origin_of
from carotid_marl.scans.scan_table import options_by_scan
from carotid_marl.study.folder import Results, Run, key_of, write_file
from carotid_marl.study.format_1_edits import adopt_format_1_edits
from carotid_marl.study.plan import open_run, remaining
from carotid_marl.study.publish import holding, publish
from carotid_marl.study.record_file import record_bytes
from carotid_marl.study.reference_table import read_reference
from carotid_marl.study.workers import locally, model_files, on_ray
from carotid_marl.tracing.pipeline import measure_scan
from carotid_marl.tracing.threads import usable_cores

LISTED = 20  # Scans that the closing summary names.


@dataclass(frozen=True)
class Batch:
    inputs: list[Path]
    out: Path
    options: ScanOptions = field(default_factory=ScanOptions)
    table: Path | None = None
    reference: Path | None = None
    model: Path | None = None
    device: str = "cpu"
    loops: bool = False
    overwrite: bool = False
    ray_address: str | None = None

    def run_settings(self) -> Run:
        intervals = Description.read(model_folder(self.model)).intervals
        return Run(
            version=__version__,
            model_folder=str(self.model.resolve()) if self.model else None,
            model_fingerprint=fingerprint(self.model),
            model_intervals=intervals.sentence if intervals else "This model gives no intervals.",
            options=self.options,
            loops=self.loops,
            reference=read_reference(self.reference) if self.reference else Reference(),
        )


def measure_batch(batch: Batch) -> list[Summary]:
    """Measures what is not yet in `batch.out`, and returns the rows of this batch's inputs."""
    run, results = batch.run_settings(), Results(batch.out)
    if not batch.ray_address:
        torch_device(batch.device)
    scans, passed_over = discover(batch.inputs, batch.loops)
    if not scans:
        raise UsageError(f"found no scans, and passed over {len(passed_over)} other files")
    if batch.overwrite and not any(scan.exists() for scan in scans):
        raise UsageError(f"there is no {scans[0]}, so nothing was overwritten")
    options = options_by_scan(batch.table, scans, batch.options) if batch.table else {}
    with ThreadPoolExecutor(usable_cores()) as pool:
        looked_at = pool.map(lambda scan: origin_of(scan, options.get(scan, batch.options)), scans)
        origins = list(progress_bar(looked_at, total=len(scans), desc="looking"))
    if batch.out.is_file():
        raise UsageError(f"--out must be a folder, and {batch.out} is a file")
    batch.out.mkdir(parents=True, exist_ok=True)
    with holding(results):
        open_run(results, run, batch.overwrite)
        todo = remaining(results, batch.inputs, origins, batch.overwrite)
        try:
            _measure_all(batch, results, todo)
            adopt_format_1_edits(results)  # Those that were waiting for their scan.
            readings = [results, *(Results(batch.out, name) for name in results.blind_readings())]
            for origin in origins:
                for reading in readings:
                    measure_stretch(results, origin, reading.history(origin).corrections.columns, batch.model)
        except (KeyboardInterrupt, OSError):
            with suppress(OSError):
                publish(results)
            raise
        keys = set(map(key_of, origins))
        summaries = [section.summary for section in publish(results).sections if section.key in keys]
        _print_summary(summaries, len(origins) - len(todo), passed_over, batch.out)
    return summaries


def _measure_all(batch: Batch, results: Results, todo: list[Origin]) -> None:
    files, next_publish = model_files(batch.model), time.monotonic() + 3
    with progress_bar(total=len(todo), unit="scan" if len(todo) > 1 else "frame") as bar:

        def frames_done(done: int, total: int | None) -> None:
            if len(todo) == 1:
                bar.total = total
                bar.update(done - bar.n)

        remote = batch.ray_address
        records = (
            on_ray(files, batch.device, todo, remote) if remote else locally(files, batch.device, todo, frames_done)
        )
        with closing(records):
            for count, record in enumerate(records, 1):
                results.save(record)
                bar.update(len(todo) > 1)
                if record.details.failure == "error":
                    print_above(bar, f"{record.details.origin.source}: error: {record.details.reason}")
                # So that a killed batch leaves usable tables. The pause grows with their size, to keep the cost linear.
                if (started := time.monotonic()) > next_publish and count < len(todo):
                    publish(results)
                    next_publish = time.monotonic() + max(10, 30 * (time.monotonic() - started))


def measure_stretch(results: Results, origin: Origin, columns: tuple[int, int] | None, model: Path | None) -> None:
    """Makes the measurement that a reader's own stretch needs, unless it is there."""
    if not columns or (path := results.stretch_path(origin, columns)).exists():
        return
    if fingerprint(model) != results.run.model_fingerprint:
        raise UsageError(
            "this is not the model that made these results; name that one with --model, "
            "or run `measure --overwrite`, which keeps the edits"
        )
    changed = origin.model_copy(
        update={"options": ScanOptions.load(origin.options.model_dump() | {"columns": columns})}
    )
    record = measure_scan(Model.load(model), Path(origin.path), changed, limits=results.thresholds)
    write_file(path, record_bytes(record))


def _values(summary: Summary) -> Iterator[str]:
    unit = "mm" if summary.mm_per_px else "px"
    for name, label, digits in (("cald", "CALD", 2), ("cimt", "CIMT", 3), ("distension", "distension", 2)):
        if (value := getattr(summary, f"{name}_{unit}")) is not None:
            yield f"{label} {value:.{digits}f} {unit}"
    if summary.heart_rate_bpm:
        yield f"{summary.heart_rate_bpm:.0f} bpm"
    yield from filter(None, ["plaque" * bool(summary.plaque), summary.reason, summary.note])


def _print_summary(summaries: list[Summary], reused: int, passed_over: list[Path], out: Path) -> None:
    readable = [summary for summary in summaries if summary.status != "error"]
    for summary in readable if len(readable) <= LISTED else [s for s in readable if s.status == "refused"][:LISTED]:
        print(f"{summary.source}: {summary.status}: {', '.join(_values(summary))}")
    counts = Counter(summary.status for summary in summaries)
    parts = [f"{counts[status]} {status}" for status in ("ok", "partial", "refused", "error") if counts[status]]
    print(", ".join(parts) + f" ({reused} measured earlier)" * bool(reused))
    if passed_over:
        kinds = Counter(path.suffix.lower() or "no ending" for path in passed_over).most_common(6)
        print(
            f"Passed over {len(passed_over)} files that are not scans: {', '.join(f'{n} {kind}' for kind, n in kinds)}"
        )
    print(f"Report: {out / 'report.html'}")
