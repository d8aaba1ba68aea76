"""What tracing found in one scan: walls, and how sure the model is of them. All numbers are worked out from it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from carotid_marl.scans.options import Protocol
from carotid_marl.scans.origin import Origin
from carotid_marl.scans.scan import Box, Spacing
from carotid_marl.settings import Settings

DOUBTS = ("uncertainty", "cosine_distance", "cald_margin_px", "cimt_margin_px")
# `cause` is why the model gives no CIMT in a frame, or no walls at all.
# From the frame before: how much the picture changed, in grey levels, and how alike their coarse layouts are; how far
# the two adventitias moved apart, and the standard error of that.
MOTION = ("picture_change", "picture_likeness", "widening_px", "widening_error_px")
NUMBERS = ("time_s", *DOUBTS, *MOTION)
FRAME = np.dtype([("cause", "U16"), *((name, "f8") for name in NUMBERS)])


def blank_frames(count: int, cause: str) -> np.ndarray:
    return np.full(count, np.array((cause, *[np.nan] * len(NUMBERS)), FRAME))


class FarWallFindings(Settings):
    """Format 1 kept these in place of the whole artery."""

    plaque: bool | None
    max_thickness_px: float | None
    max_thickness_x: float | None


class Details(Settings):
    format_version: Literal[2] = 2
    origin: Origin
    failure: Literal["refused", "error"] | None = None  # Of the scan as a whole.
    reason: str = ""
    note: str = ""
    look_at: str = ""
    spacing: Spacing | None = None
    panels: tuple[tuple[Box, Spacing | None], ...] = ()  # Of a refused scan, for walls that a reader places.
    aspect: float = 1.0
    calibration_source: str = ""
    perpendicular: bool = True  # Otherwise distances are differences of rows, as in the paper.
    picture_frame: int = 0  # Also the frame that the whole artery was traced in.
    picture_box: Box = Box(0, 0, 0, 0)
    bulb_x: float | None = None
    protocol: Protocol = "clearest"  # That the stretch was chosen by. Format 1 had no other.
    far_wall_findings: FarWallFindings | None = None

    @property
    def row_mm(self) -> float:
        """NaN without calibration."""
        return self.spacing[1] if self.spacing else np.nan


class WholeArtery(NamedTuple):
    """All of the artery that is in view, at m columns of one frame."""

    x: np.ndarray
    walls: np.ndarray  # (4, m): NW, LI, MA and the near adventitia.
    clear: np.ndarray  # (2, m): where the far and the near wall's thickness can be trusted.
    common: np.ndarray  # What is not the bulb.


NO_ARTERY = WholeArtery(np.zeros(0), np.zeros((4, 0)), np.zeros((2, 0), bool), np.zeros(0, bool))


@dataclass(frozen=True)
class Record:
    details: Details
    frames: np.ndarray = field(default_factory=lambda: blank_frames(0, ""))
    x: np.ndarray = field(default_factory=lambda: np.zeros(0))  # (n,) the stretch's columns.
    used: np.ndarray = field(
        default_factory=lambda: np.zeros(0, bool)
    )  # (n,) those that are clear of plaque and marks.
    walls: np.ndarray = field(default_factory=lambda: np.zeros((0, 4, 0)))  # (frames, 4, n), NaN where unknown.
    artery: WholeArtery = NO_ARTERY
    picture: bytes = b""  # JPEG of the measured band alone.
