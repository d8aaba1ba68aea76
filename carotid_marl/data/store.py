"""Labelled frames, checked and cut once, then read from disk one at a time so that memory stays flat."""

import hashlib
import json
import tempfile
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.random import Generator

from carotid_marl.analysis.geometry import WALLS
from carotid_marl.data.bands import Band, band_example, cut_band
from carotid_marl.data.check import checked_frames
from carotid_marl.data.data_settings import DataSettings
from carotid_marl.data.examples import CropSettings, Example
from carotid_marl.data.labelled import LabelledFrame
from carotid_marl.data.labels import describe, read_labels
from carotid_marl.data.splits import PARTS, read_split, split_patients
from carotid_marl.errors import UsageError
from carotid_marl.settings import Settings, read_versioned
from carotid_marl.spreadsheet import write_table

DESCRIPTION, BANDS, INDEX, SPLIT = "prepared.json", "bands.bin", "index.npy", "split.csv"
ENTRY = np.dtype(
    [("offset", "i8"), ("shape", "i4", 2), ("points", "i4", 3), ("lumen", "f4"), ("mm_per_px", "f4"), ("part", "i1")]
)


class Prepared(Settings):
    format_version: Literal[1] = 1
    content: str


class FrameStore:
    def __init__(self, folder: Path) -> None:
        self.folder, self.content = folder, read_versioned(folder / DESCRIPTION, Prepared).content
        index = np.load(folder / INDEX)
        self._train, self._validation = (index[index["part"] == PARTS.index(part)] for part in PARTS[:2])

    @classmethod
    def prepare(cls, settings: DataSettings) -> "FrameStore":
        """`settings.labels` may itself be a prepared folder. The same labels and split are prepared only once."""
        assert settings.labels is not None
        labels = settings.labels.expanduser()
        if (labels / DESCRIPTION).is_file():
            return cls(labels.resolve())
        frames = read_labels(labels, settings.method)
        patients = {frame.patient.casefold() for frame in frames}
        split = (
            read_split(settings.split)
            if settings.split
            else split_patients(patients, settings.validation_share, settings.test_share)
        )
        if missing := patients - split.keys():
            raise UsageError(f"{settings.split} has no row for patient '{min(missing)}'")
        if not {"train", "validation"} <= {split[patient] for patient in patients}:
            raise UsageError(f"{settings.split} must put some of these patients in train, and some in validation")
        folder = settings.store.expanduser().resolve() / _digest(frames, split)
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                _write(Path(scratch, "new"), frames, split)
                Path(scratch, "new").rename(folder)
        return cls(folder)

    @property
    def unlabelled_walls(self) -> list[str]:
        return [name for name, points in zip(WALLS, self._train["points"].sum(0), strict=True) if not points]

    def draw(self, rng: Generator, crops: CropSettings, augment: bool) -> Example:
        return band_example(self._band(self._train[rng.integers(len(self._train))]), rng, crops, augment)

    @property
    def validation_frames(self) -> int:
        return len(self._validation)

    def validation(self, rng: Generator, crops: CropSettings, count: int) -> list[Example]:
        """Each frame comes once before any comes again."""
        entries = np.resize(rng.permutation(self._validation), count)
        return [band_example(self._band(entry), rng, crops, augment=False) for entry in entries]

    def _band(self, entry: np.void) -> Band:
        with (self.folder / BANDS).open("rb") as file:
            file.seek(entry["offset"])
            image = np.fromfile(file, np.uint8, entry["shape"].prod()).reshape(entry["shape"])
            walls = [np.fromfile(file, np.float32, 2 * count).reshape(-1, 2) for count in entry["points"]]
            axis = np.fromfile(file, np.float32, image.shape[1])
        return Band(image, walls, axis, float(entry["lumen"]), float(entry["mm_per_px"]))


def _digest(frames: list[LabelledFrame], split: dict[str, str]) -> str:
    digest = hashlib.sha256(json.dumps(split, sort_keys=True).encode())
    for frame in frames:
        changed = frame.source.stat().st_mtime_ns if frame.source.exists() else None
        digest.update(
            ascii((frame.patient, frame.source, changed, frame.frame, frame.spacing, *map(len, frame.walls))).encode()
        )
        digest.update(np.concatenate(frame.walls).tobytes())
    return digest.hexdigest()[:12]


def _write(folder: Path, frames: list[LabelledFrame], split: dict[str, str]) -> None:
    folder.mkdir()
    entries = []
    with (folder / BANDS).open("wb") as file:
        for label, image in checked_frames(frames):
            if (part := split[label.patient.casefold()]) != "test":
                band = cut_band(label, image)
                entries.append(
                    (
                        file.tell(),
                        band.image.shape,
                        [*map(len, band.walls)],
                        band.lumen,
                        band.mm_per_px,
                        PARTS.index(part),
                    )
                )
                file.write(band.image.tobytes())
                file.writelines(array.astype(np.float32).tobytes() for array in (*band.walls, band.axis))
    np.save(folder / INDEX, np.array(entries, ENTRY))
    write_table(
        folder / SPLIT, ("patient", "split"), ({"patient": name, "split": part} for name, part in sorted(split.items()))
    )
    (folder / DESCRIPTION).write_text(Prepared(content=describe(frames)).model_dump_json(), "utf-8")
