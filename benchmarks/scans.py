"""Simulated 800×600 screens, as files of any length, for the speed and memory benchmarks."""

import shutil
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np
from pydicom.encaps import encapsulate

from benchmarks.common import WORK, held_out_rng
from carotid_marl.data.drawing import encode_picture
from carotid_marl.data.simulator.cine_loop import Loop
from carotid_marl.data.simulator.dataset import ultrasound_dicom
from carotid_marl.data.simulator.ranges import CLEAR
from carotid_marl.data.simulator.scene import Scene, Window

MM_PER_PX, FPS = 0.065, 30
SCANS = WORK / "scans"


@cache
def beat(seed: int, frames: int = 27) -> list[np.ndarray]:
    """One whole beat, in RGB as scanners export it."""
    rng = held_out_rng(300 + seed)
    scene = Scene.draw(rng, CLEAR.model_copy(update={"mm_per_px": (MM_PER_PX, MM_PER_PX), "max_tilt_degrees": 12}))
    scene = Scene(scene.vessel, scene.scanner, Window(-19.5, 0, 600 * MM_PER_PX, 520 * MM_PER_PX), CLEAR)
    stills = Loop(scene, frames, FPS, 60 * FPS / frames).stills(rng)
    return [np.dstack([np.pad(still.image, ((60, 20), (100, 100)))] * 3) for still in stills]


def jpeg_loop(frames: int, seed: int = 0) -> Path:
    path = SCANS / f"loop-{frames}-{seed}.dcm"
    if not path.exists():
        SCANS.mkdir(parents=True, exist_ok=True)
        header = ultrasound_dicom(beat(seed, min(frames, 27)), MM_PER_PX, FPS, jpeg=True)
        encoded = [encode_picture(image, ".jpg") for image in beat(seed, min(frames, 27))]
        header.NumberOfFrames, header.PixelData = frames, encapsulate(list(islice(cycle(encoded), frames)))
        header.save_as(path, enforce_file_format=True)
    return path


def video(frames: int) -> Path:
    path = SCANS / f"video-{frames}.mp4"
    if not path.exists():
        with av.open(path, "w") as container:
            stream = container.add_stream(
                "libx264", FPS, {"preset": "veryfast"}, width=800, height=600, pix_fmt="yuv420p"
            )
            for image in islice(cycle(beat(0)), frames):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
            container.mux(stream.encode())
    return path


def folder_of_stills(count: int) -> Path:
    """Copies of 50 different scans."""
    folder = SCANS / f"stills-{count}"
    if not folder.exists():
        folder.mkdir(parents=True)
        for index in range(count):
            shutil.copyfile(jpeg_loop(1, index % 50), folder / f"{index:04}.dcm")
    return folder
