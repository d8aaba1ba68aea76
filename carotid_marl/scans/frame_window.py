"""Any frame of a scan, quickly enough to scrub."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from carotid_marl.errors import UnreadableError
from carotid_marl.scans.origin import Origin, origin_of
from carotid_marl.scans.reader import open_scan
from carotid_marl.scans.scan import Frame

WINDOW_PIXELS = 100_000_000


def check_unchanged(origin: Origin) -> None:
    if origin_of(Path(origin.path), origin.options).digest != origin.digest:
        raise UnreadableError("the scan has been moved or changed since it was measured; run `measure` on it again")


class FrameWindow:
    """Scans are read forwards only, so the latest frames are kept for stepping back."""

    def __init__(self, origin: Origin) -> None:
        check_unchanged(origin)
        self.origin, self._scan = origin, open_scan(Path(origin.path), origin.options)
        self._recent: deque[Frame] = deque(maxlen=max(WINDOW_PIXELS // self._scan.box.area, 1))
        self._rewind()

    def pixels(self, index: int) -> np.ndarray:
        if index < self._read - len(self._recent):
            self._rewind()
        while self._read <= index:
            if (frame := next(self._frames, None)) is None:
                raise UnreadableError(f"the scan has no frame {index}")
            self._recent.append(frame)
            self._read += 1
        return self._recent[index - self._read].decode()

    def _rewind(self) -> None:
        self._frames: Iterator[Frame] = self._scan.frames()
        self._read = 0
        self._recent.clear()
