"""The log of what readers did to one scan, and the corrections that it adds up to."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from carotid_marl.analysis.corrections import WHOLE_SCAN, Corrections, DrawnWall, StandingWalls, Verdict
from carotid_marl.analysis.geometry import WALLS, rows_at, runs
from carotid_marl.settings import Settings

MOVED_PX = 0.015  # The page rounds points to a hundredth of a pixel.
SAME_COLUMN_PX = 1.0

Points = Annotated[list[tuple[float, float]], Field(max_length=2000)]
WallName = Literal["nw", "li", "ma"]


class WallChange(Settings):
    kind: Literal["wall"] = "wall"
    frame: NonNegativeInt
    wall: WallName
    points: Points
    traced: bool  # Placed afresh. Otherwise the points are a corrected piece of the model's wall.


class FrameReset(Settings):
    kind: Literal["reset"] = "reset"
    frame: NonNegativeInt


class VerdictChange(Settings):
    kind: Literal["verdict"] = "verdict"
    frame: NonNegativeInt | None = None  # None is the whole scan.
    verdict: Literal["accepted", "rejected"] | None
    walls_seen: str = ""

    @property
    def place(self) -> int:
        return WHOLE_SCAN if self.frame is None else self.frame


class StretchChange(Settings):
    kind: Literal["stretch"] = "stretch"
    columns: tuple[NonNegativeInt, PositiveInt] | None


class CalibrationChange(Settings):
    kind: Literal["calibration"] = "calibration"
    mm_per_px: tuple[PositiveFloat, PositiveFloat] | None


class Deletion(Settings):
    """Of a wall's points between two columns."""

    kind: Literal["delete"] = "delete"
    frame: NonNegativeInt
    wall: WallName
    columns: tuple[float, float]


class BulbChange(Settings):
    kind: Literal["bulb"] = "bulb"
    x: NonNegativeFloat | None


class PlaqueChange(Settings):
    kind: Literal["plaque"] = "plaque"
    present: bool | None  # None leaves it to the walls again.


Change = Annotated[
    WallChange | Deletion | FrameReset | VerdictChange | StretchChange | CalibrationChange | BulbChange | PlaqueChange,
    Field(discriminator="kind"),
]


class Edit(Settings):
    """One step of undo."""

    reader: str
    time: str  # ISO 8601.
    model: str  # The fingerprints of the model,
    measurement: str  # and of its walls that the reader worked on.
    changes: list[Change]


class History(Settings):
    """An edits file."""

    format_version: Literal[2] = 2
    revision: int = 0
    done: list[Edit] = []
    undone: list[Edit] = []

    def after(self, edit: Edit) -> "History":
        return History(revision=self.revision + 1, done=[*self.done, edit])

    def undo(self) -> "History":
        return History(revision=self.revision + 1, done=self.done[:-1], undone=self.undone + self.done[-1:])

    def redo(self) -> "History":
        return History(revision=self.revision + 1, done=self.done + self.undone[-1:], undone=self.undone[:-1])

    @property
    def corrections(self) -> Corrections:
        return corrections_of([change for edit in self.done for change in edit.changes])


def one_point_per_column(points: Points) -> np.ndarray:
    """From left to right. Of two points in one column, as a double click leaves them, the later stays."""
    kept: Points = []
    for point in reversed(points):
        kept += [point] * all(abs(point[0] - x) >= SAME_COLUMN_PX for x, _ in kept)
    return np.array(sorted(kept)).reshape(-1, 2)


def corrections_of(changes: list[Change]) -> Corrections:
    walls: dict[tuple[int, int], DrawnWall] = {}
    verdicts: dict[int, Verdict] = {}
    deleted: dict[tuple[int, int], list[tuple[float, float]]] = {}
    columns = spacing = bulb_x = plaque = None
    for change in changes:
        match change:
            case WallChange(traced=True):
                if len(line := one_point_per_column(change.points)) > 1:
                    walls[change.frame, WALLS.index(change.wall)] = DrawnWall([line], True)
                    deleted.pop((change.frame, WALLS.index(change.wall)), None)
            case WallChange():
                pieces, traced = walls.get(place := (change.frame, WALLS.index(change.wall)), ([], False))
                walls[place] = DrawnWall([*pieces, np.array(change.points)], traced)
            case Deletion():
                deleted.setdefault((change.frame, WALLS.index(change.wall)), []).append(change.columns)
            case FrameReset():
                deleted = {place: ranges for place, ranges in deleted.items() if place[0] != change.frame}
                walls = {place: wall for place, wall in walls.items() if place[0] != change.frame}
                verdicts.pop(change.frame, None)
            case VerdictChange():
                verdicts.pop(change.place, None)
                if change.verdict:
                    verdicts[change.place] = Verdict(change.verdict, change.walls_seen)
            case StretchChange():
                columns = change.columns
            case CalibrationChange():
                spacing = change.mm_per_px
            case BulbChange():
                bulb_x = change.x
            case PlaqueChange():
                plaque = change.present
    return Corrections(walls, verdicts, columns, spacing, deleted, bulb_x, plaque)


def corrected_pieces(change: WallChange, walls: StandingWalls) -> list[WallChange]:
    """Those parts of a dragged wall that have moved. Each point stands for the wall half way to its neighbours."""
    x, line = walls.x, np.array(sorted(change.points)).reshape(-1, 2)
    before, reach = walls.rows[change.frame, WALLS.index(change.wall)], 0.49 * np.diff(x).mean()
    rows = np.where(np.isnan(before), np.nan, rows_at(x.round(2), line))
    pieces = []
    for run in runs(np.abs(rows - before) > MOVED_PX):
        columns = np.r_[x[run.start] - reach, x[run], x[run.stop - 1] + reach]
        points = np.c_[columns, np.interp(columns, x[np.isfinite(rows)], rows[np.isfinite(rows)])]
        pieces.append(change.model_copy(update={"points": list(map(tuple, points.round(4).tolist())), "traced": False}))
    return pieces
