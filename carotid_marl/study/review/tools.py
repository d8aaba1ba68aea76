"""What a reader's gesture on the page amounts to: checked changes, tied to the walls that were shown."""

from typing import NamedTuple

import numpy as np

from carotid_marl.analysis.bulb import Bulb
from carotid_marl.analysis.corrections import Corrections
from carotid_marl.analysis.findings import Findings
from carotid_marl.analysis.geometry import LI, MA, NW, WALLS, known_mean
from carotid_marl.analysis.thresholds import TYPICAL_LUMEN_MM, Thresholds
from carotid_marl.errors import UsageError
from carotid_marl.scans.options import MIN_STRETCH_PX, possible_pixel
from carotid_marl.study.edits import (
    BulbChange,
    CalibrationChange,
    Change,
    Deletion,
    History,
    StretchChange,
    VerdictChange,
    WallChange,
    corrected_pieces,
    one_point_per_column,
)


class OpenScan(NamedTuple):
    history: History
    corrections: Corrections
    found: Findings
    measurement: str  # The fingerprint of the model's walls.

    @property
    def revision(self) -> str:
        """Changes with every edit, and when the scan is measured again."""
        return f"{self.history.revision}-{self.measurement}"

    def verdict(self, frame: int) -> str | None:
        """The one that holds."""
        held = frame in self.found.verdicts.accepted | self.found.verdicts.rejected
        return self.corrections.verdicts[frame].kind if held else None

    def tracing(self, frame: int, wall: int) -> np.ndarray | None:
        """The reader's own points, if they have taken the place of the model's wall."""
        own = self.corrections.walls.get((frame, wall))
        return own.pieces[0] if own and len(own.pieces) == 1 and own.replaces_model(self.found.walls.x) else None


def _stretch_from_bulb(found: Findings, x: float, limits: Thresholds) -> StretchChange:
    """The bulb lies towards the end where the artery is wider, or else towards the nearer end."""
    artery, details = found.record.artery, found.details
    if not len(artery.x):
        raise UsageError("no artery was found to set the bulb on; place the walls with NW, LI and MA")
    left, right = (known_mean((artery.walls[MA] - artery.walls[NW])[part]) for part in (artery.x < x, artery.x > x))
    side = int(np.sign(right - left if abs(right / left - 1) > 0.03 else x - artery.x.mean())) or 1
    row_mm = (
        details.spacing[1] if details.spacing else TYPICAL_LUMEN_MM / np.median(artery.walls[LI] - artery.walls[NW])
    )
    slope = np.polyfit(artery.x, artery.walls[MA], 1)[0] / details.aspect
    protocol = details.origin.options.protocol
    ends = Bulb(x, side).stretch(protocol, 1 / (row_mm * details.aspect * np.hypot(1, slope)), limits)
    # Where the picture ends, the stretch gives up its distance from the bulb before its length.
    spare = np.clip(max(artery.x[0] - ends[0], ends[1] - artery.x[-1]), 0, np.abs(np.subtract(ends, x)).min())
    first, last = np.clip(np.add(ends, side * spare), artery.x[0], artery.x[-1]).round().astype(int).tolist()
    return StretchChange(columns=(first, max(last, 1)))


def _without_point(scan: OpenScan, change: Deletion) -> list[Change]:
    if (tracing := scan.tracing(change.frame, WALLS.index(change.wall))) is None:
        reach = 0.49 * np.diff(scan.found.walls.x).mean()
        return [change.model_copy(update={"columns": (change.columns[0] - reach, change.columns[1] + reach)})]
    kept = np.delete(tracing, np.abs(tracing[:, 0] - change.columns[0]).argmin(), 0)
    if len(kept) < 2:
        raise UsageError("a wall needs at least two points; use Reset frame to take it away")
    return [WallChange(frame=change.frame, wall=change.wall, points=list(map(tuple, kept.tolist())), traced=True)]


def completed(scan: OpenScan, change: Change, limits: Thresholds) -> list[Change]:
    walls = scan.found.walls
    if scan.found.summary.status == "error":
        raise UsageError("the scan cannot be read, so it cannot be reviewed")
    if (frame := getattr(change, "frame", None)) is not None and frame >= len(walls.rows):
        raise UsageError(f"the scan has only {len(walls.rows)} frames")
    match change:
        case VerdictChange():
            return [change.model_copy(update={"walls_seen": walls.fingerprint(change.place)})]
        case WallChange() if change.traced or scan.tracing(change.frame, WALLS.index(change.wall)) is not None:
            if len(one_point_per_column(change.points)) < 2:
                raise UsageError("a wall needs at least two points, in different columns")
            return [change.model_copy(update={"traced": True})]
        case WallChange():
            return list(corrected_pieces(change, walls)) if len(walls.x) else []
        case Deletion():
            return _without_point(scan, change)
        case BulbChange(x=float(x)):
            return [change, *completed(scan, _stretch_from_bulb(scan.found, x, limits), limits)]
        case StretchChange(columns=None):
            return [change, *[BulbChange(x=None)] * (scan.corrections.bulb_x is not None)]
        case StretchChange(columns=(first, last)) if last - first < MIN_STRETCH_PX:
            raise UsageError("that leaves too little artery to measure")
        case CalibrationChange(mm_per_px=(across, down)) if not possible_pixel(across, down):
            raise UsageError("that calibration would make the pixels over five times as long as they are wide")
    return [change]
