"""CUBS's own score: CIMT as the symmetric polyline distance, over the columns that both tracings cover."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from carotid_marl.analysis.geometry import Polylines, common_columns
from carotid_marl.data.cubs import cubs_methods, far_wall
from carotid_marl.errors import UsageError
from carotid_marl.evaluation.compare import Comparison


def _distances(points: np.ndarray, line: np.ndarray) -> np.ndarray:
    """From each point to the nearest place on the polyline."""
    along, offset = np.diff(line, axis=0), points[:, None] - line[:-1]
    share = ((offset * along).sum(-1) / (along**2).sum(-1)).clip(0, 1)
    return np.linalg.norm(offset - share[..., None] * along, axis=-1).min(1)


def polyline_distance(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.concatenate([_distances(first, second), _distances(second, first)]).mean())


def cimt_difference_mm(tracing: Polylines, reference: Polylines, spacing: tuple[float, float]) -> float:
    """Each is LI and MA. NaN if they share no columns."""
    if len(tracing) < 2 or not len(x := common_columns(*tracing, *reference)):
        return np.nan
    lines = [np.stack([x, np.interp(x, *line.T)], 1) * spacing for line in (*tracing, *reference)]
    return polyline_distance(*lines[:2]) - polyline_distance(*lines[2:])


def side_by_side(comparisons: list[Comparison], root: Path, reference: str) -> dict[str, np.ndarray]:
    """Each method's signed CIMT differences from the reference, in mm, with NaN for images that it lacks."""
    others = {name: folder for name, folder in cubs_methods(root).items() if name != reference}
    result = {name: np.full(len(comparisons), np.nan) for name in ("carotid-marl", *others)}
    for index, (label, walls, _) in enumerate(comparisons):
        if label.spacing:
            result["carotid-marl"][index] = cimt_difference_mm(walls[1:], label.walls[1:], label.spacing)
            for name, folder in others.items():
                with suppress(UsageError):  # An unreadable profile counts as one that the method lacks.
                    result[name][index] = cimt_difference_mm(
                        far_wall(folder, label.source.stem), label.walls[1:], label.spacing
                    )
    return result
