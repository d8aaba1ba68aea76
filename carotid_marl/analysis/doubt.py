"""Which frames of a loop cannot be trusted."""

import numpy as np

BASELINE_QUANTILE = 0.3  # Stays among the good frames until most of a loop is bad.
DOUBT_FACTOR = 1.4
MIN_INTIMA_SHARE = 1 / 3


def doubtful_frames(status: np.ndarray, uncertainty: np.ndarray, vouched: np.ndarray) -> np.ndarray:
    """Measured frames that are much less sure than the loop's good ones. A person has accepted the `vouched` ones."""
    ok, measured = status == "ok", (status == "ok") | (status == "partial")
    usual = ok if ok.sum() >= MIN_INTIMA_SHARE * measured.sum() else measured & ~ok
    known = uncertainty[usual & np.isfinite(uncertainty)]
    limit = DOUBT_FACTOR * np.quantile(known, BASELINE_QUANTILE) if len(known) else np.inf
    # An intima that shows in only a few frames is as suspect as one that vanishes in a few.
    return measured & ~vouched & (~usual | (uncertainty > limit))
