"""A labelled frame, and the problems found in a set of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from carotid_marl.analysis.geometry import WALLS, Polylines, common_columns, rows_at
from carotid_marl.errors import UsageError
from carotid_marl.scans.scan import Spacing

MAX_LISTED = 200


class Problems:
    """Gathers problems, so that the user sees them all at once."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def add(self, place: object, problem: str) -> None:
        self.lines.append(f"{place}: {problem}")

    @contextmanager
    def gathering(self) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            self.lines.append(str(error))

    def raise_if_any(self) -> None:
        if self.lines:
            count = f"{len(self.lines)} problems" if len(self.lines) > 1 else "a problem"
            raise UsageError("\n  ".join([f"the labelled data has {count}:", *self.lines[:MAX_LISTED]]))


class LabelledFrame(NamedTuple):
    patient: str
    source: Path
    frame: int
    walls: Polylines  # A wall that is not labelled has no points.
    place: str  # The file and row that it comes from.
    spacing: Spacing | None = None  # For scans that carry none.
    picture_size: tuple[int, int] | None = None  # The width and height that it was drawn on, if recorded.

    @property
    def span(self) -> tuple[float, float]:
        x = np.concatenate(self.walls)[:, 0]
        return float(x.min()), float(x.max())

    def check(self, problems: Problems) -> None:
        for name, wall in zip(WALLS, self.walls, strict=True):
            if len(wall) and np.ptp(wall[:, 0]) < 1:
                problems.add(self.place, f"{name} needs at least two points, in different columns")
        for upper, lower in combinations(range(len(WALLS)), 2):
            x = common_columns(self.walls[upper], self.walls[lower], count=25)
            # Tracings may touch in places. Only a wall on the wrong side for most of its length is a mistake.
            if 2 * (rows_at(x, self.walls[upper]) > rows_at(x, self.walls[lower])).sum() > len(x):
                problems.add(self.place, f"{WALLS[upper]} lies below {WALLS[lower]}; are the two swapped?")


def polyline(points: object) -> np.ndarray:
    """Points in any order, as an (n, 2) array from left to right."""
    array = np.array(points, float).reshape(-1, 2)
    return array[np.argsort(array[:, 0], kind="stable")]
