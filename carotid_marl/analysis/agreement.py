"""How well repeated measurements agree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Z_95 = 1.96


class Agreement(NamedTuple):
    """In the measurements' unit, but for the first four."""

    subjects: int
    measurements: int
    icc: float
    cv_percent: float  # The within-subject SD, over the grand mean.
    within_sd: float
    repeatability_coefficient: float  # Two measurements differ by less in 95% of pairs.
    bias: float  # Of the first minus the second, with Bland and Altman's limits of agreement.
    limit_low: float
    limit_high: float


def limits_of_agreement(differences: np.ndarray) -> tuple[float, float, float]:
    """The bias, and its lower and upper 95% limit."""
    bias, reach = differences.mean(), Z_95 * differences.std(ddof=int(len(differences) > 1))
    return bias, bias - reach, bias + reach


def _agreement(groups: Sequence[np.ndarray], icc: float, within: float) -> Agreement:
    values, sd = np.concatenate(groups), np.sqrt(within)
    differences = np.array([group[0] - group[1] for group in groups])
    spread = 100 * sd / values.mean(), sd, Z_95 * np.sqrt(2) * sd
    return Agreement(len(groups), len(values), icc, *spread, *limits_of_agreement(differences))


def _mean_squares(groups: Sequence[np.ndarray]) -> tuple[float, float]:
    """Between and within the subjects."""
    values = np.concatenate(groups)
    within = sum(group.var() * len(group) for group in groups)
    return (values.var() * len(values) - within) / (len(groups) - 1), within / (len(values) - len(groups))


def between_repeats(groups: Sequence[np.ndarray]) -> Agreement:
    """For two or more subjects with two or more values each. The ICC is Shrout and Fleiss's (1,1)."""
    sizes, (between, within) = np.array([len(group) for group in groups]), _mean_squares(groups)
    size = (sizes.sum() - (sizes**2).sum() / sizes.sum()) / (len(sizes) - 1)
    return _agreement(groups, (between - within) / (between + (size - 1) * within or np.nan), within)


def between_readers(table: np.ndarray) -> Agreement:
    """For (subjects, readers) values. The ICC is Shrout and Fleiss's (2,1), which counts a reader's bias as error."""
    (count, readers), (between, within) = table.shape, _mean_squares(list(table))
    by_reader = count * table.mean(0).var(ddof=1)
    error = (count * within - by_reader) / (count - 1)
    total = between + (readers - 1) * error + readers * (by_reader - error) / count
    return _agreement(list(table), (between - error) / (total or np.nan), within)
