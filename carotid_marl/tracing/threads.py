"""Using several cores for one scan."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

import cv2
import torch

from carotid_marl.policies.memory import keep_freed_memory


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
def frame_threads(count: int) -> Iterator[Executor]:
    """Threads that each take whole frames."""
    keep_freed_memory()
    with unsplit_operations(), ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        yield pool
