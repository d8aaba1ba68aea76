"""Whether the far wall shows the two echoes that a CIMT lies between."""

import numpy as np

DEPTHS = np.linspace(-0.6, 1.5, 22)  # Where a depth profile is sampled: LI is at 0, and MA at 1.
_BETWEEN = (DEPTHS[1:] + DEPTHS[:-1]) / 2


def double_line_dip(profiles: np.ndarray) -> float:
    """How far the mean of (n, DEPTHS) grey levels pauses in its rise from the lumen to the adventitia.

    It is 0 for one edge, 1 for an intima that levels off, and more where the media is darker than the intima.
    """
    rise = np.diff(np.sqrt(profiles.mean(0)))  # The root weighs a faint echo more like the eye does.
    before, after = np.maximum.accumulate(rise), np.maximum.accumulate(rise[::-1])[::-1]
    edges = np.minimum(before, after)
    inside = (_BETWEEN > 0.1) & (_BETWEEN < 0.95)
    return float(((edges - rise) / np.maximum(edges, 0.25 * rise.max() + 1e-6))[inside].max())
