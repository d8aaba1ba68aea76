"""Video files, and the video streams inside DICOM files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import dropwhile
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np

from carotid_marl.errors import UnreadableError
from carotid_marl.scans.container_length import is_whole
from carotid_marl.scans.scan import MAX_PIXELS, Frame, Scan, check_size

# Playlists are left out, because they would open other files and addresses.
_CONTAINERS = "mov,avi,matroska,asf,mpeg,mpegts,mpegvideo,h264,hevc,m4v,flv,mxf"
_BROADCASTS = ("mpeg", "mpegts")  # A recording of one can start between key frames.

Opener = Callable[[], BinaryIO]


class Orientation(NamedTuple):
    """What a player does to the stored picture: first the transposition, then a step of -1 mirrors an axis."""

    transposed: bool = False
    down: int = 1
    across: int = 1


@contextmanager
def _stream(opener: Opener) -> Iterator[Any]:
    limits = {"format_whitelist": _CONTAINERS, "max_pixels": str(2 * MAX_PIXELS)}
    with opener() as file, av.open(file, "r", options=limits) as container:
        if not container.streams.video:
            raise UnreadableError("it holds no video")
        stream = container.streams.video[0]
        if stream.codec_context.name == "mjpeg":  # It does not mark damaged frames.
            stream.codec_context.options = {"err_detect": "explode"}
        check_size(stream.codec_context.width, stream.codec_context.height, stream.frames or 1)
        yield stream


def _packets(stream: Any) -> Iterator[Any]:
    packets = stream.container.demux(stream)
    if stream.container.format.name in _BROADCASTS:
        return dropwhile(lambda packet: not packet.is_keyframe, packets)
    return packets


def _decoded(stream: Any) -> Iterator[tuple[Any, float]]:
    """Each frame and its time stamp. The frame is None if it is damaged and no other frame depends on it."""
    for packet in _packets(stream):
        try:
            frames = packet.decode()
        except av.FFmpegError:
            frames = None
        if frames is not None and not any(frame.is_corrupt for frame in frames):
            yield from ((frame, np.nan if frame.time is None else frame.time) for frame in frames)
        elif stream.codec_context.name == "mjpeg":
            yield None, np.nan if packet.pts is None else float(packet.pts * packet.time_base)
        else:
            raise UnreadableError("the video is damaged or cut short")


def _orientation(frame: Any) -> Orientation:
    """From the display matrix, which takes (x, y) to (ax + cy, bx + dy). An angle alone cannot tell a mirror."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Orientation()
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    transposed = abs(b) > abs(a)
    return Orientation(transposed, *(-1 if factor < 0 else 1 for factor in ((b, c) if transposed else (d, a))))


def _pixels(frame: Any, orientation: Orientation) -> np.ndarray:
    if frame is None:
        raise UnreadableError("a frame of the video is damaged")
    pixels = frame.to_ndarray(format="rgb24")
    pixels = pixels.swapaxes(0, 1) if orientation.transposed else pixels
    return np.ascontiguousarray(pixels[:: orientation.down, :: orientation.across])


def count_frames(opener: Opener) -> int:
    """Without decoding them."""
    with _stream(opener) as stream:
        return sum(packet.size > 0 for packet in _packets(stream))


def open_video(opener: Opener) -> Scan:
    with _stream(opener) as stream:
        with opener() as file:
            whole = is_whole(file, stream.container.format.name)
        if whole is False:
            raise UnreadableError("the video is cut short: the file is smaller than it declares")
        first = next((frame for frame, _ in _decoded(stream) if frame), None)
        if first is None:
            raise UnreadableError("the video has no frame that can be decoded")
        orientation = _orientation(first)
        height, width = _pixels(first, orientation).shape[:2]
        count, aspect = stream.frames or None, float(stream.sample_aspect_ratio or 1)

    def frames() -> Iterator[Frame]:
        with _stream(opener) as stream:
            # AVI has one fixed rate and stores no display times, so reordered frames would get each other's.
            fixed_rate = stream.container.format.name == "avi" and stream.codec_context.has_b_frames
            start = np.nan
            for index, (frame, stamp) in enumerate(_decoded(stream)):
                start = start if index else stamp
                time = index / float(stream.guessed_rate) if fixed_rate else stamp - start
                yield Frame(partial(_pixels, frame, orientation), time)

    notes = {} if whole else {"end": "this video does not record its length, so it cannot show if it was cut short"}
    return Scan(frames, count, width, height, aspect=1 / aspect if orientation.transposed else aspect, notes=notes)
