"""Video files, and the video streams inside DICOM files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

import av
import numpy as np

from carotid_marl.errors import UnreadableError
from carotid_marl.scans.scan import MAX_PIXELS, Frame, Scan, check_size

# Playlists are left out, because they would open other files and addresses.
_CONTAINERS = "mov,avi,matroska,asf,mpeg,mpegts,mpegvideo,h264,hevc,m4v"


@contextmanager
def _stream(opener: Callable[[], BinaryIO]) -> Iterator[Any]:
    limits = {"format_whitelist": _CONTAINERS, "max_pixels": str(2 * MAX_PIXELS)}
    with opener() as file, av.open(file, "r", options=limits) as container:
        if not container.streams.video:
            raise UnreadableError("it holds no video")
        stream = container.streams.video[0]
        if stream.codec_context.name == "mjpeg":  # It does not mark damaged frames.
            stream.codec_context.options = {"err_detect": "explode"}
        check_size(stream.codec_context.width, stream.codec_context.height, stream.frames or 1)
        yield stream


def _pixels(frame: Any) -> np.ndarray:
    return np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)))


def open_video(opener: Callable[[], BinaryIO]) -> Scan:
    with _stream(opener) as stream:
        first = next(stream.container.decode(stream), None)
        if first is None:
            raise UnreadableError("the video has no frames")
        height, width = _pixels(first).shape[:2]
        count, aspect = stream.frames or None, float(stream.sample_aspect_ratio or 1)

    def frames() -> Iterator[Frame]:
        with _stream(opener) as stream:
            # AVI has one fixed rate and stores no display times, so reordered frames would get each other's.
            fixed_rate = stream.container.format.name == "avi" and stream.codec_context.has_b_frames
            for index, frame in enumerate(stream.container.decode(stream)):
                if frame.is_corrupt:
                    raise UnreadableError(f"the video is damaged at frame {index}")
                if fixed_rate:
                    time = index / float(stream.guessed_rate)
                else:
                    time = np.nan if frame.time is None or first.time is None else frame.time - first.time
                yield Frame(partial(_pixels, frame), time)

    return Scan(frames, count, width, height, aspect=1 / aspect if round(first.rotation / 90) % 2 else aspect)
