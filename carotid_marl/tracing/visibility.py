"""What the model can see at each point of the whole artery."""

import cv2
import numpy as np

from carotid_marl.analysis.double_line import DEPTHS
from carotid_marl.analysis.geometry import LI, MA, NEAR_ADVENTITIA, NW, gap, without_scraps
from carotid_marl.analysis.plaque import encroaching
from carotid_marl.analysis.record import WholeArtery
from carotid_marl.analysis.stretch import WallVisibility, far_wall_is_sure
from carotid_marl.analysis.thresholds import Thresholds
from carotid_marl.tracing.marks import marked_columns
from carotid_marl.tracing.trace import Centreline, TracedWalls

MIN_PLAQUE_RUN = 7  # Contour points in a row. A wall that shows for fewer may be speckle.
MIN_PLAQUE_SEEN = 0.35
SLOPE_COST = 0.06  # The beam smears a sloping wall, so a level stretch is worth a little more spread.
DOUBT_COST = np.array([[0.4, 1, 1], [1.2, 1, 0.2]])  # Of NW, LI and MA: for CIMT, and for CALD alone.
COLUMNS_PER_POINT = 5


def _depth_profiles(picture: np.ndarray, x: np.ndarray, walls: np.ndarray) -> np.ndarray:
    """(n, DEPTHS): the far wall's grey levels around each point."""
    dense = (x[:, None] + np.diff(x)[0] * np.linspace(-0.4, 0.4, COLUMNS_PER_POINT)).ravel()
    li, ma = (np.interp(dense, x, walls[wall]) for wall in (LI, MA))
    rows = (li + DEPTHS[:, None] * (ma - li)).astype(np.float32)
    levels = cv2.remap(picture, np.tile(dense.astype(np.float32), (len(DEPTHS), 1)), rows, cv2.INTER_LINEAR)
    return levels.reshape(len(DEPTHS), len(x), -1).mean(-1).T


def outer_diameter(whole: Centreline, found: TracedWalls, limits: Thresholds) -> np.ndarray:
    """From the near wall's adventitia to MA, at right angles to their course. NaN where either is a guess."""
    top = NEAR_ADVENTITIA if np.median(found.spread[NEAR_ADVENTITIA]) <= limits.lumen_spread * whole.lumen else NW
    sure = ~(found.spread[[top, MA]].max(0) > limits.point_tolerance * limits.lumen_spread * whole.lumen)
    return np.where(sure, gap(whole.x, found.walls[top], found.walls[MA], whole.aspect), np.nan)


def judge_artery(
    picture: np.ndarray, whole: Centreline, found: TracedWalls, common: np.ndarray, limits: Thresholds
) -> tuple[WholeArtery, WallVisibility]:
    """`picture` is grey, and `common` marks what is not the bulb."""
    seen, doubt = found.seen > np.array(limits.seen_probability)[:, None], np.nan_to_num(found.spread) / whole.lumen
    marked = (found.marked > 0.5) | marked_columns(picture, whole.x, found.walls[: MA + 1])
    coloured = found.coloured > 0.5
    clean = ~marked & ~coloured
    thickness, far_spread = gap(whole.x, found.walls[LI], found.walls[MA], whole.aspect), found.spread[[LI, MA]].max(0)
    has_intima = clean & seen[LI] & seen[MA] & (thickness > 0)
    # No leeway for a bulge.
    far = far_wall_is_sure(far_spread, np.minimum(thickness, 0.1 * whole.lumen), whole.lumen, limits)
    near = clean & seen[NW] & (found.spread[[NW, NEAR_ADVENTITIA]].max(0) <= limits.near_wall_spread * whole.lumen)
    clear = np.stack(
        [
            without_scraps(has_intima | marked, MIN_PLAQUE_RUN) & has_intima & far,
            without_scraps(near | marked, MIN_PLAQUE_RUN) & near,
        ]
    )
    for side, (edge, border, inward) in enumerate(((LI, MA, -1), (NW, NEAR_ADVENTITIA, 1))):
        wall = inward * gap(whole.x, found.walls[border], found.walls[edge], whole.aspect)
        spread = found.spread[[edge, border]].max(0)
        bulges = encroaching(whole.x, inward * found.walls[edge], wall, spread, whole.lumen, limits)
        clear[side] |= bulges & clean & (found.seen[edge] > MIN_PLAQUE_SEEN)
    return WholeArtery(whole.x, found.walls, clear, common), WallVisibility(
        lumen=clean
        & seen[NW]
        & (seen[LI] | seen[MA])
        & (doubt[:MA].max(0) <= limits.point_tolerance * limits.lumen_spread),
        intima=has_intima & far_wall_is_sure(far_spread / limits.point_tolerance, thickness, whole.lumen, limits),
        marked=marked,
        coloured=coloured,
        far_spread=far_spread,
        depth_profiles=_depth_profiles(picture, whole.x, found.walls),
        cost=DOUBT_COST @ doubt[: MA + 1] + SLOPE_COST * np.abs(whole.axis.deriv()(whole.x)) / whole.aspect,
    )
