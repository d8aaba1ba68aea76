"""Using several cores for one scan."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import cv2
import torch

from carotid_marl.policies.memory import keep_freed_memory

Mapper = Callable[..., Iterator[Any]]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def unsplit_operations() -> Iterator[None]:
    """Stops torch and OpenCV from using threads of their own, which gain little here and do not survive a fork."""
    torch_threads, cv2_threads = torch.get_num_threads(), cv2.getNumThreads()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        torch.set_num_threads(torch_threads)
        cv2.setNumThreads(cv2_threads)


@contextmanager
def frame_threads(count: int) -> Iterator[Mapper]:
    """A `map` over threads that each take whole frames. If one is enough, it is the caller's own."""
    keep_freed_memory()
    with unsplit_operations(), ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        yield pool.map if count > 1 else map
