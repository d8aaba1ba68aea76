"""From traced walls to each frame's values and status."""

import numpy as np

from carotid_marl.analysis.geometry import LI, MA, NW, PAIRS, gap, gap_spread
from carotid_marl.analysis.record import VALUES, blank_frames
from carotid_marl.policies.model import Description
from carotid_marl.tracing.first_look import FirstLook
from carotid_marl.tracing.stretch import LUMEN_SPREAD_LIMIT, SEEN_CHANCE, TOLERANCE, far_wall_is_sure
from carotid_marl.tracing.trace import TracedWalls

LUMEN_CHANGE_LIMIT = 0.3  # A pulse stays well under it; another vessel does not.
MIN_CIMT_PX = 2.5
# Intervals are calibrated on visible walls, whose errors average out along the stretch. A guessed intima is wrong by
# the same amount all along, and on both sides of the lumen.
PARTIAL_WIDENING = 2.5


def frame_values(found: TracedWalls, first_look: FirstLook, description: Description) -> tuple[np.ndarray, np.ndarray]:
    """The frames' rows, and their walls with NaN for whatever is not reported."""
    centreline, used, intervals = first_look.centreline, first_look.used, description.intervals
    frames, spread = blank_frames(len(found.walls), ""), found.spread[..., used]
    for name, (upper, lower) in PAIRS.items():
        distance = gap(
            centreline.x,
            found.walls[:, upper],
            found.walls[:, lower],
            centreline.aspect,
            description.rules.perpendicular,
        )
        frames[f"{name}_px"] = distance[:, used].mean(1)
    frames["cosine_distance"] = found.cosine
    frames["uncertainty"] = found.cosine if np.isnan(spread).all() else spread.mean((1, 2))

    seen, doubt = found.seen[..., used].mean(-1) > SEEN_CHANCE, spread.mean(-1) / centreline.lumen
    height = (found.walls[:, LI] - found.walls[:, NW])[:, used].mean(1)
    lost = ~seen[:, NW] | ~seen[:, 1:].any(1) | (doubt[:, :MA].max(1) > LUMEN_SPREAD_LIMIT)
    lost |= np.abs(height / centreline.lumen - 1) > LUMEN_CHANGE_LIMIT
    no_intima = (
        ~seen[:, 1:].all(1)
        | ~far_wall_is_sure(doubt[:, LI:].max(1) * centreline.lumen / TOLERANCE, frames["cimt_px"], centreline.lumen)
        | (frames["cimt_px"] < MIN_CIMT_PX)
    )
    for status, cause, affected in (  # Later rows take precedence.
        ("ok", "", slice(None)),
        ("partial", "intima", no_intima),
        ("partial", first_look.stretch.no_cimt, np.full(len(frames), bool(first_look.stretch.no_cimt))),
        ("refused", "lost", lost),
        ("refused", "marks", (found.marked[:, used] > 0.5).mean(1) > 0.15),
        ("refused", "colour", (found.coloured[:, used] > 0.5).mean(1) > 0.15),
    ):
        frames["status"][affected], frames["cause"][affected] = status, cause

    refused, partial = frames["status"] == "refused", frames["status"] == "partial"
    widening = np.where(partial, PARTIAL_WIDENING, 1)
    for name in PAIRS:
        if factor := getattr(intervals, f"{name}_factor", None):
            allowance = getattr(intervals, f"{name}_allowance") * centreline.lumen
            frames[f"{name}_margin_px"] = np.hypot(factor * widening * gap_spread(spread, name), allowance)

    walls = found.walls.astype(np.float32)
    walls[refused] = walls[partial, MA] = frames["cimt_px"][partial] = frames["cimt_margin_px"][partial] = np.nan
    for name in VALUES:
        frames[name][refused] = np.nan
    return frames, walls
