"""Which frames of a loop cannot be trusted."""

import numpy as np

from carotid_marl.analysis.thresholds import DEFAULT_THRESHOLDS, Thresholds


def doubtful_frames(
    status: np.ndarray, uncertainty: np.ndarray, vouched: np.ndarray, limits: Thresholds = DEFAULT_THRESHOLDS
) -> np.ndarray:
    """Measured frames that are much less sure than the loop's good ones. A person has accepted the `vouched` ones."""
    ok, measured = status == "ok", (status == "ok") | (status == "partial")
    usual = ok if ok.sum() >= limits.min_intima_share * measured.sum() else measured & ~ok
    known = uncertainty[usual & np.isfinite(uncertainty)]
    limit = limits.doubt_factor * np.quantile(known, limits.doubt_quantile) if len(known) else np.inf
    # An intima that shows in only a few frames is as suspect as one that vanishes in a few.
    return measured & ~vouched & (~usual | (uncertainty > limit))
