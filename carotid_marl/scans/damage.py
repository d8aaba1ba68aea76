"""Frames that cannot be decoded. A few come out black, with a note; more make the scan unreadable."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from threading import Lock

import numpy as np

from carotid_marl.errors import UnreadableError
from carotid_marl.scans.scan import Frame, Scan, check_size, reading

MAX_LOST_SHARE = 0.5
LISTED_FRAMES = 5


def _pixels(scan: Scan, frame: Frame) -> np.ndarray:
    with reading():
        pixels = frame.decode()
    if pixels.shape[:2] != (scan.height, scan.width):
        size = f"{pixels.shape[1]}×{pixels.shape[0]}"
        raise UnreadableError(f"a frame is {size} pixels, not {scan.width}×{scan.height} like the scan")
    return pixels


def _frames(scan: Scan) -> Iterator[tuple[int, Frame]]:
    with reading():
        for index, frame in enumerate(scan.frames()):
            check_size(scan.width, scan.height, index + 1)
            yield index, frame


def _survives(scan: Scan) -> bool:
    """Tries every frame, so that the outcome does not depend on which ones the caller decodes."""
    lost, index = [], 0
    for index, frame in _frames(scan):
        try:
            _pixels(scan, frame)
        except UnreadableError:
            lost.append(index)
    listed = ", ".join(map(str, lost[:LISTED_FRAMES])) + ", …" * (len(lost) > LISTED_FRAMES)
    scan.notes["lost"] = f"{len(lost)} of {index + 1} frames could not be decoded, and stay unmeasured: {listed}"
    scan.lost.update(lost)
    return len(lost) <= MAX_LOST_SHARE * (index + 1)


def guarded_frames(scan: Scan) -> Callable[[], Iterator[Frame]]:
    """Like `scan.frames`, but all of the scan's size, and raising only `UnreadableError` or `RefusedError`."""
    survives, lock = cache(partial(_survives, scan)), Lock()

    def decode(index: int, frame: Frame) -> np.ndarray:
        try:
            return _pixels(scan, frame)
        except UnreadableError:
            with lock:
                if not (survives() and index in scan.lost):
                    raise
        return np.zeros((scan.height, scan.width), np.uint8)

    return lambda: (frame._replace(decode=partial(decode, index, frame)) for index, frame in _frames(scan))
