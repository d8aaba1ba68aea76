"""Simulated scans on disk, with their labels."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from carotid_marl.analysis.geometry import WALLS
from carotid_marl.data.drawing import encode_picture
from carotid_marl.data.simulator.cine_loop import Loop
from carotid_marl.data.simulator.ranges import CLEAR, SimSettings
from carotid_marl.data.simulator.scene import Scene, Still, Window
from carotid_marl.files import make_empty_folder
from carotid_marl.progress import progress_bar
from carotid_marl.spreadsheet import write_table

LABEL_COLUMNS = ("patient", "source", "frame", "boundary", "x", "y", "mm_per_px")
LABEL_STEP_MM = 0.5
DEMO_SEED = 6


def ultrasound_dicom(
    images: list[np.ndarray], mm_per_px: float, fps: float | None = None, jpeg: bool = False
) -> Dataset:
    """A calibrated DICOM object for grey frames, or RGB ones as JPEG. Save it with `enforce_file_format=True`."""
    header, region = Dataset(), Dataset()
    header.ensure_file_meta()
    header.SOPClassUID = uid.UltrasoundMultiFrameImageStorage if len(images) > 1 else uid.UltrasoundImageStorage
    header.SOPInstanceUID = uid.generate_uid(entropy_srcs=[images[0].tobytes().hex()])
    header.Modality, header.ImageType = "US", ["DERIVED", "SECONDARY"]
    header.ImageComments = "Simulated by carotid-marl"
    header.set_pixel_data(
        np.zeros_like(images[0]), "MONOCHROME2" if images[0].ndim == 2 else "RGB", 8, generate_instance_uid=False
    )
    header.NumberOfFrames = len(images)
    if jpeg:
        header.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
        header.PhotometricInterpretation = "MONOCHROME2" if images[0].ndim == 2 else "YBR_FULL_422"
        header.PixelData = encapsulate([encode_picture(image, ".jpg") for image in images])
    else:
        header.PixelData = np.stack(images).tobytes()
    if fps and len(images) > 1:
        header.FrameTime, header.FrameIncrementPointer = f"{1000 / fps:.6g}", 0x00181063
    region.RegionSpatialFormat = region.RegionDataType = 1
    region.RegionFlags = region.RegionLocationMinX0 = region.RegionLocationMinY0 = 0
    region.RegionLocationMaxX1, region.RegionLocationMaxY1 = header.Columns - 1, header.Rows - 1
    region.PhysicalUnitsXDirection = region.PhysicalUnitsYDirection = 3
    region.PhysicalDeltaX = region.PhysicalDeltaY = mm_per_px / 10
    header.SequenceOfUltrasoundRegions = [region]
    return header


def write_scan(path: Path, stills: Iterable[Still], fps: float | None = None) -> list[dict[str, Any]]:
    """Writes a DICOM file and returns its label rows. The bulb is left unlabelled."""
    frames = list(stills)
    ultrasound_dicom([still.image for still in frames], frames[0].mm_per_px, fps).save_as(
        path, enforce_file_format=True
    )
    rows = []
    for frame, still in enumerate(frames):
        inside = (still.walls[0] > 2) & (still.walls[-1] < len(still.image) - 3) & ~still.in_bulb
        columns = np.flatnonzero(inside)[:: max(round(LABEL_STEP_MM / still.mm_per_px), 1)]
        for boundary, wall in zip(WALLS, still.walls, strict=True):
            for x in columns.tolist():
                values = (path.stem, path.name, frame, boundary, x, round(float(wall[x]), 2), still.mm_per_px)
                rows.append(dict(zip(LABEL_COLUMNS, values, strict=True)))
    return rows


def write_dataset(out: Path, count: int, frames: int, seed: int, settings: SimSettings) -> None:
    make_empty_folder(out)

    def rows() -> Iterator[dict[str, Any]]:
        for index in progress_bar(range(count), unit="scan"):
            rng = np.random.default_rng([seed, index, 1])
            scene = Scene.draw(rng, settings)
            loop = Loop(scene, frames, 30, rng.uniform(50, 100), scene.vessel.lumen * rng.uniform(0.04, 0.12))
            yield from write_scan(out / f"sim_{seed}_{index:05}.dcm", loop.stills(rng), loop.fps)

    write_table(out / "labels.csv", LABEL_COLUMNS, rows())


def demo_loop() -> Loop:
    scene = Scene.draw(np.random.default_rng(DEMO_SEED), CLEAR)
    vessel = replace(scene.vessel, lumen=6.0, cimt=0.7, tilt=0.08, curvature=0.002, depth=14.0)
    scanner = replace(scene.scanner, mm_per_px=0.06)
    return Loop(Scene(vessel, scanner, Window(-15, 0, 30, 26), CLEAR), frames=105, blurred=frozenset({31, 32, 70}))
