"""How the measured stretch stands to the bulb and to the protocol."""

from typing import Any

import numpy as np

from carotid_marl.analysis.corrections import Corrections, StandingWalls
from carotid_marl.analysis.geometry import LI, known_mean, smooth_curve
from carotid_marl.analysis.record import Details, Record
from carotid_marl.analysis.thresholds import Thresholds

MOVED_MM = 0.6


def protocol_columns(
    record: Record,
    details: Details,
    corrections: Corrections,
    walls: StandingWalls,
    notes: list[str],
    limits: Thresholds,
) -> dict[str, Any]:
    """Adds to `notes` where the stretch is not the protocol's."""
    bulb_x = details.bulb_x if corrections.bulb_x is None else corrections.bulb_x
    by_hand = (details.origin.options.columns or corrections.columns) and corrections.bulb_x is None
    protocol = "columns" if by_hand or walls.x is not record.x else details.protocol
    by_bulb, gap_mm = protocol in ("mannheim", "ase"), np.nan
    if bulb_x is not None and details.spacing:
        slope = smooth_curve(walls.x, known_mean(walls.rows[:, LI], 0), 1).deriv()(0) / details.aspect
        gap_mm = round(max(walls.x[0] - bulb_x, bulb_x - walls.x[-1]) * details.spacing[0] * np.hypot(1, slope), 1)
    if by_bulb and bulb_x is None:
        protocol = "clearest"
        notes.append("the bulb is not in view, so the stretch is the clearest wall")
    elif by_bulb and not details.spacing:
        notes.append("the stretch was placed for a lumen of usual size")
    elif by_bulb and abs(gap_mm - (wanted := limits.bulb_gap_mm(protocol))) > MOVED_MM:
        notes.append(f"the stretch had to move, and ends {gap_mm:.1f} mm before the bulb instead of {wanted:g}")
    return {"protocol": protocol, "bulb_x": bulb_x, "bulb_gap_mm": gap_mm}
