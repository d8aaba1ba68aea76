"""The walls as curves, and the distances between them."""

import numpy as np
from numpy.polynomial import Polynomial

WALLS = ("nw", "li", "ma")
NW, LI, MA, NEAR_ADVENTITIA = range(4)  # The last has no agent, and readers do not place it.
PAIRS = {"cald": (NW, LI), "cimt": (LI, MA)}
DISTANCES = PAIRS | {"iad": (NEAR_ADVENTITIA, MA)}

Polylines = list[np.ndarray]  # Each wall's (n, 2) points, from left to right. A NaN row breaks the line.


def runs(mask: np.ndarray) -> list[slice]:
    """The unbroken stretches of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [slice(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True)]


def without_scraps(mask: np.ndarray, shortest: int) -> np.ndarray:
    kept = np.zeros_like(mask)
    for run in runs(mask):
        kept[run] = run.stop - run.start >= shortest
    return kept


def known_mean(values: np.ndarray, axis: int | tuple[int, ...] | None = None) -> np.ndarray:
    """The mean of the finite values, and NaN where there are none."""
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return np.where(known, values, 0).sum(axis) / known.sum(axis)


def smooth_curve(x: np.ndarray, y: np.ndarray, degree: int = 2) -> Polynomial:
    """A low-order fit through the finite points."""
    known = np.isfinite(y)
    return Polynomial.fit(x[known], y[known], min(degree, known.sum() - 1))


def rows_at(x: np.ndarray, polyline: np.ndarray) -> np.ndarray:
    """The rows of an (n, 2) polyline at columns `x`: NaN beyond its ends."""
    if not len(polyline):
        return np.full(len(x), np.nan)
    return np.interp(x, polyline[:, 0], polyline[:, 1], left=np.nan, right=np.nan)


def mask_at(x: np.ndarray, columns: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """A mask over `columns`, read at the nearest of them: False beyond their ends."""
    return np.interp(x, columns, mask, left=0, right=0) > 0.5 if len(columns) else np.zeros(len(x), bool)


def common_columns(*polylines: np.ndarray, count: int = 100) -> np.ndarray:
    """Evenly spaced columns that all the polylines reach. Empty if there are none."""
    if min(map(len, polylines)) < 2:
        return np.zeros(0)
    first, last = max(line[0, 0] for line in polylines), min(line[-1, 0] for line in polylines)
    return np.linspace(first, last, count if last > first else 0)


def arc_lengths(x: np.ndarray, y: np.ndarray, aspect: float) -> np.ndarray:
    """From each point to the next, in pixel heights. Where rows are unknown the line counts as level."""
    return np.hypot(np.diff(x) * aspect, np.nan_to_num(np.diff(y)))


def gap(
    x: np.ndarray, upper: np.ndarray, lower: np.ndarray, aspect: float = 1.0, perpendicular: bool = True
) -> np.ndarray:
    """Distance between two walls (..., n) at each column, at right angles to their course, in pixel heights.

    `aspect` is pixel width over pixel height. The course is a parabola, so that noise does not tilt it.
    Unless `perpendicular`, it is the paper's difference of row numbers.
    """
    if len(x) < 2 or not perpendicular:
        return lower - upper
    half_width = np.ptp(x) / 2
    powers = np.vander((x - x.mean()) / half_width, min(3, len(x)), increasing=True)
    derivative = np.zeros_like(powers)
    derivative[:, 1:] = powers[:, :-1] * np.arange(1, powers.shape[1])
    slope = (upper + lower) / 2 @ (derivative @ np.linalg.pinv(powers)).T / (half_width * aspect)
    distance, known = (lower - upper) / np.hypot(1, slope), np.isfinite(lower - upper)
    for index in map(tuple, np.argwhere(known.any(-1) & ~known.all(-1))):  # Walls that cover only some columns.
        part = known[index]
        distance[index][part] = gap(x[part], upper[index][part], lower[index][part], aspect)
    return distance


def gap_spread(spread: np.ndarray, name: str) -> np.ndarray:
    """The scale of the CALD or CIMT error, from the two walls' (..., 3, n) spreads."""
    return np.hypot(*(spread[..., wall, :].mean(-1) for wall in PAIRS[name]))
