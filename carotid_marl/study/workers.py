"""Where a batch's scans are measured: in this process, in one process per core, or on a Ray cluster."""

import multiprocessing
import os
import signal
import tempfile
import threading
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from itertools import chain, islice
from pathlib import Path

from carotid_marl.analysis.record import Details, Record
from carotid_marl.local_ray import ray_session
from carotid_marl.policies.agents import Player, network_class, played
from carotid_marl.policies.default import DefaultNetwork
from carotid_marl.policies.model import AGENTS, DESCRIPTION, LOCATOR, Description, Model, model_folder
from carotid_marl.policies.shared_play import SharedPlay
from carotid_marl.scans.origin import Origin
from carotid_marl.tracing.pipeline import Progress, measure_scan, no_progress
from carotid_marl.tracing.threads import unsplit_operations, usable_cores

MAX_PROCESSES = 8
STILLS_TOGETHER = 6  # More are no faster, and each thread keeps memory of its own.
RAY_TASKS_IN_FLIGHT = 512

ModelFiles = tuple[tuple[str, bytes], ...]  # A model folder's content, so that workers need no access to it.


def model_files(given: Path | None) -> ModelFiles:
    Description.read(folder := model_folder(given)).require_code()
    return tuple((name, (folder / name).read_bytes()) for name in (DESCRIPTION, AGENTS, LOCATOR))


@cache
def _model(files: ModelFiles, device: str) -> Model:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files:
            Path(folder, name).write_bytes(content)
        network_class(Description.read(Path(folder)).policy)  # Imports what `model_files` found the user to trust.
        return Model.load(folder, device)


def _failed(origin: Origin, reason: str) -> Record:
    return Record(Details(origin=origin, failure="error", reason=reason))


def _crashed(origin: Origin) -> Record:
    return _failed(origin, "its decoder crashed or ran out of memory; export it again")


def measure_one(
    files: ModelFiles,
    device: str,
    origin: Origin,
    threads: int,
    progress: Progress = no_progress,
    player: Player = played,
) -> Record:
    model = _model(files, device)
    try:
        return measure_scan(model, Path(origin.path), origin, progress, threads, still_player=player)
    except Exception as error:  # A fault that one scan sets off must not cost the others.
        return _failed(origin, f"measuring failed with {type(error).__name__}: {' '.join(str(error).split())[:160]}")


def measure_first(files: ModelFiles, origins: list[Origin], threads: int) -> list[Record]:
    """The stills that `origins` starts with, whose games are played together, and the loop after them."""
    waiting, shared = deque(origins), SharedPlay(len(origins))
    # The other networks encode at every step, so a larger batch gains them nothing.
    player = shared if isinstance(_model(files, "cpu").agents, DefaultNetwork) else played

    def measure_next(_: Origin) -> Record | None:
        with shared.turn():
            record = measure_one(files, "cpu", waiting.popleft(), threads, player=player) if waiting else None
            if record and len(record.frames) > 1:  # Loops are shared out one by one.
                waiting.clear()
            return record

    with unsplit_operations(), ThreadPoolExecutor(len(origins)) as pool:
        return list(filter(None, pool.map(measure_next, origins)))


def locally(files: ModelFiles, device: str, origins: list[Origin], progress: Progress) -> Generator[Record, None, None]:
    _model(files, device)  # A broken model is reported once, and forked workers start with it loaded.
    cores = usable_cores()
    if len(origins) < 2 or device != "cpu":
        yield from (measure_one(files, device, origin, cores, progress) for origin in origins)
        return
    waiting, processes = deque(origins), min(cores, len(origins), MAX_PROCESSES)
    with unsplit_operations():
        while waiting:
            suspects: list[Origin] = []
            yield from _in_processes(files, waiting, processes, max(cores // processes, 1), suspects)
            for origin in suspects:  # Alone, to tell the scan that crashed from those beside it.
                yield from list(_in_processes(files, deque([origin]), 1, cores, [])) or [_crashed(origin)]


def _in_processes(
    files: ModelFiles, waiting: deque[Origin], processes: int, threads: int, suspects: list[Origin]
) -> Iterator[Record]:
    """Works through `waiting` until a process dies. The scans then in hand are added to `suspects`."""
    running: dict[Future[list[Record]], list[Origin]] = {}
    pool = ProcessPoolExecutor(processes, initializer=_start_worker, initargs=(files, threads))
    try:
        while waiting or running:
            while waiting and len(running) <= processes:
                count = min(-(-len(waiting) // processes), STILLS_TOGETHER)
                future = pool.submit(_measure_in_worker, list(islice(waiting, count)))
                running[future] = [waiting.popleft() for _ in range(count)]
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield from (records := future.result())
                waiting.extendleft(reversed(running.pop(future)[len(records) :]))
    except BrokenProcessPool:
        suspects += chain(*running.values())
    finally:
        for process in pool._processes.values() if running else ():  # Python 3.14 has `terminate_workers`.
            process.kill()
        pool.shutdown(cancel_futures=True)


_worker: tuple[ModelFiles, int]


def _start_worker(files: ModelFiles, threads: int) -> None:
    global _worker
    _worker = files, threads
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


def _measure_in_worker(origins: list[Origin]) -> list[Record]:
    return measure_first(_worker[0], origins, _worker[1])


def on_ray(files: ModelFiles, device: str, origins: list[Origin], address: str) -> Generator[Record, None, None]:
    """Every node must have carotid-marl installed, and see the scans under the same paths."""
    with ray_session(address):
        import ray

        # Without `max_calls`, Ray starts Python anew for each task that uses a GPU.
        task = ray.remote(num_gpus=0 if device == "cpu" else 0.25, max_retries=1, max_calls=0)(measure_one)
        shared, waiting = ray.put(files), deque(origins)
        running: dict[ray.ObjectRef, Origin] = {}
        while waiting or running:
            while waiting and len(running) < RAY_TASKS_IN_FLIGHT:
                origin = waiting.popleft()
                running[task.remote(shared, device, origin, 1)] = origin
            (done,), _ = ray.wait(list(running))
            origin = running.pop(done)
            try:
                yield ray.get(done)
            except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError):
                yield _crashed(origin)
