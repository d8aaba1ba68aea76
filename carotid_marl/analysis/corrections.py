"""A reader's work on a scan, and the walls that stand once it is laid over the model's."""

import hashlib
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from carotid_marl.analysis.geometry import WALLS, Polylines, common_columns, mask_at, rows_at
from carotid_marl.analysis.record import Record
from carotid_marl.scans.scan import Spacing

WHOLE_SCAN = -1  # In place of a frame.
TRACING_REPLACES = 0.5  # A tracing that covers less of the stretch only corrects the model's wall.


class DrawnWall(NamedTuple):
    pieces: Polylines  # Later ones lie over earlier ones.
    traced: bool  # Placed afresh, in one piece, where the others are corrections of the model's wall.

    def rows_at(self, x: np.ndarray) -> np.ndarray:
        rows = np.full(len(x), np.nan)
        for piece in self.pieces:
            rows = np.where(np.isnan(own := rows_at(x, piece)), rows, own)
        return rows

    def replaces_model(self, x: np.ndarray) -> bool:
        return self.traced and (not len(x) or np.isfinite(self.rows_at(x)).mean() >= TRACING_REPLACES)


class Verdict(NamedTuple):
    kind: Literal["accepted", "rejected"]
    walls_seen: str  # Their fingerprint.


@dataclass(frozen=True)
class Corrections:
    walls: dict[tuple[int, int], DrawnWall] = field(default_factory=dict)  # By frame and wall.
    verdicts: dict[int, Verdict] = field(default_factory=dict)  # By frame, or WHOLE_SCAN.
    columns: tuple[int, int] | None = None
    spacing: Spacing | None = None
    deleted: dict[tuple[int, int], list[tuple[float, float]]] = field(default_factory=dict)  # Ranges of columns.
    bulb_x: float | None = None
    plaque: bool | None = None  # In place of what the walls say.

    @property
    def edited(self) -> bool:
        settings = (self.columns, self.spacing, self.bulb_x, self.plaque)
        return bool(self.walls or self.deleted) or any(value is not None for value in settings)

    def __bool__(self) -> bool:
        return self.edited or bool(self.verdicts)


NO_CORRECTIONS = Corrections()


class StandingWalls(NamedTuple):
    """On the one stretch that all frames share."""

    x: np.ndarray  # (n,)
    used: np.ndarray  # (n,) where the model's walls count.
    rows: np.ndarray  # (frames, 4, n)
    drawn: np.ndarray  # (frames, 4, n) the points that a reader placed.

    def fingerprint(self, frame: int) -> str:
        rows = self.rows[slice(None) if frame == WHOLE_SCAN else frame, : len(WALLS)]
        values = np.concatenate([self.x, self.used, np.nan_to_num(rows, nan=-1).ravel()])
        return hashlib.sha256((values * 100).round().astype("<i4").tobytes()).hexdigest()[:12]

    def polylines(self, frame: int) -> Polylines:
        return [np.stack([self.x, wall], 1)[np.isfinite(wall)] for wall in self.rows[frame, : len(WALLS)]]


def _stretch(record: Record, corrections: Corrections) -> np.ndarray:
    """The model's. Where it has none, or nothing of its work is left, the stretch is what the reader traced."""
    by_frame: dict[int, Polylines] = {}
    for (frame, _), wall in corrections.walls.items():
        by_frame.setdefault(frame, []).extend([np.concatenate(wall.pieces)] * wall.traced)
    tracings = max(by_frame.values(), key=len, default=[])
    asked = corrections.columns or record.details.origin.options.columns
    if not len(record.x) and asked:
        return np.linspace(*asked, 100)
    if tracings and (not len(record.x) or (len(record.frames) == 1 and len(tracings) == len(WALLS) and not asked)):
        x = common_columns(*tracings)
        return x if len(x) else record.x
    return record.x


def standing_walls(record: Record, corrections: Corrections) -> StandingWalls:
    x, used, rows = _stretch(record, corrections), record.used, record.walls.astype(float)
    if x is not record.x:
        used, rows = mask_at(x, record.x, record.used), np.full((len(record.frames), 4, len(x)), np.nan)
        for frame, wall in np.argwhere(np.isfinite(record.walls).any(-1)):
            rows[frame, wall] = rows_at(x, np.stack([record.x, record.walls[frame, wall]], 1))
    drawn = np.zeros(rows.shape, bool)
    for place, wall in corrections.walls.items():
        if place[0] < len(rows):
            own = wall.rows_at(x)
            drawn[place] = np.isfinite(own)
            rows[place] = own if wall.replaces_model(x) else np.where(drawn[place], own, rows[place])
    for place, ranges in corrections.deleted.items():
        if place[0] < len(rows):
            gone = np.any([(x >= first) & (x <= last) for first, last in ranges], 0)
            rows[place][gone], drawn[place][gone] = np.nan, False
    return StandingWalls(x, used, rows, drawn)


class HeldVerdicts(NamedTuple):
    """An acceptance lapses when the walls change. A rejection stays, since a rejected picture may be at fault."""

    accepted: set[int]
    rejected: set[int]
    outdated: set[int]


def held_verdicts(walls: StandingWalls, corrections: Corrections) -> HeldVerdicts:
    held = HeldVerdicts(set(), set(), set())
    for frame, verdict in corrections.verdicts.items():
        if frame < len(walls.rows):
            if changed := verdict.walls_seen != walls.fingerprint(frame):
                held.outdated.add(frame)
            if verdict.kind == "rejected":
                held.rejected.add(frame)
            elif not changed:
                held.accepted.add(frame)
    return held
