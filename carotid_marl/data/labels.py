"""Users' labels, from any of the supported layouts."""

from collections import Counter
from pathlib import Path

from carotid_marl.analysis.geometry import WALLS
from carotid_marl.data.cubs import cubs_methods, read_cubs
from carotid_marl.data.label_table import read_label_table
from carotid_marl.data.labelled import LabelledFrame, Problems
from carotid_marl.data.labelme import read_labelme
from carotid_marl.errors import UsageError


def read_labels(path: Path, method: str = "Manual-A1") -> list[LabelledFrame]:
    """Raises `UsageError` with the file and row of every problem in the labels themselves."""
    if not path.exists():
        raise UsageError(f"there is no {path}")
    problems = Problems()
    table = path if path.is_file() and path.suffix.lower() != ".json" else path / "labels.csv"
    if table.is_file():
        frames = read_label_table(table, problems)
    elif cubs_methods(path):
        frames = read_cubs(path, method, problems)
    else:
        frames = read_labelme(path, problems)
    patients: dict[Path, str] = {}
    for frame in frames:
        if patients.setdefault(frame.source, frame.patient) != frame.patient:
            problems.add(frame.place, f"{frame.source.name} also belongs to patient '{patients[frame.source]}'")
        frame.check(problems)
    problems.raise_if_any()
    if not frames:
        raise UsageError(
            f"{path} holds no labels: expected a label table, a labels.csv, LabelMe files or a CUBS folder"
        )
    return frames


def describe(frames: list[LabelledFrame]) -> str:
    walls = Counter(name for frame in frames for name, wall in zip(WALLS, frame.walls, strict=True) if len(wall))
    counts = ", ".join(f"{name.upper()} in {walls[name]}" for name in WALLS)
    return f"{len(frames)} frames of {len({frame.patient for frame in frames})} patients ({counts})"
