"""What the model can vouch for in each frame of the stretch."""

import numpy as np

from carotid_marl.analysis.geometry import LI, MA, NEAR_ADVENTITIA, NW, PAIRS, gap_spread
from carotid_marl.analysis.record import DOUBTS, blank_frames
from carotid_marl.analysis.stretch import far_wall_is_sure
from carotid_marl.analysis.thresholds import Thresholds
from carotid_marl.policies.model import Intervals
from carotid_marl.tracing.first_look import FirstLook
from carotid_marl.tracing.trace import TracedWalls

COVERED_SHARE = 0.15  # Of the stretch, by marks or colour that the first look did not see.


def judge_frames(
    found: TracedWalls, first: FirstLook, intervals: Intervals | None, limits: Thresholds
) -> tuple[np.ndarray, np.ndarray]:
    """The frames' rows of a record, and their walls with NaN for those that are not seen."""
    lumen, used = first.centreline.lumen, first.used
    frames, spread = blank_frames(len(found.walls), ""), found.spread[..., used]
    frames["cosine_distance"] = found.cosine
    frames["uncertainty"] = found.cosine if np.isnan(spread).all() else spread[:, : MA + 1].mean((1, 2))

    seen, doubt = found.seen[..., used].mean(-1) > limits.seen_probability, spread.mean(-1)
    height, thickness = np.diff(found.walls[:, : MA + 1][..., used].mean(-1)).T
    lost = ~seen[:, NW] | ~seen[:, LI:].any(1) | (doubt[:, :MA].max(1) > limits.lumen_spread * lumen)
    lost |= np.abs(height / lumen - 1) > limits.lumen_change_share
    sure = far_wall_is_sure(doubt[:, [LI, MA]].max(1) / limits.point_tolerance, thickness, lumen, limits)
    covered = [(flag[:, used] > 0.5).mean(1) > COVERED_SHARE for flag in (found.coloured, found.marked)]
    frames["cause"] = np.select(
        [*covered, lost, np.full(len(frames), bool(first.no_cimt)), ~seen[:, LI:].all(1) | ~sure],
        ["colour", "marks", "lost", first.no_cimt, "intima"],
        "",
    )
    guessed = doubt[:, :MA].min(1) >= limits.guessed_lumen_spread * lumen
    frames["cause"][guessed & ~np.isin(frames["cause"], ("", "colour", "marks", "lost"))] = "guessed-lumen"

    for name in PAIRS if intervals else ():
        assert intervals is not None
        frames[f"{name}_margin_px"] = intervals.margin(name, gap_spread(spread, name), lumen, frames["cause"] != "")
    walls, unseen = found.walls.astype(np.float32), covered[0] | covered[1] | lost
    outer_limit = limits.near_wall_spread * lumen
    walls[~(doubt[:, NEAR_ADVENTITIA] <= outer_limit), NEAR_ADVENTITIA] = np.nan
    walls[unseen] = walls[(frames["cause"] != "") & ~(seen[:, MA] & (doubt[:, MA] <= outer_limit)), MA] = np.nan
    for name in DOUBTS:
        frames[name][unseen] = np.nan
    return frames, walls
