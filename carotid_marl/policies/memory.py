"""Spending less time on fresh memory."""

import numpy as np


def keep_freed_memory() -> None:
    """Lets the process reuse the memory of large arrays, where otherwise each one would fault its pages in anew.

    glibc keeps twice the largest block, under 32 MiB, that it has seen freed: see mallopt(3). Elsewhere this is idle.
    """
    np.empty(31 << 20, np.uint8)
