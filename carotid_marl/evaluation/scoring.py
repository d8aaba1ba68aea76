"""Errors of placed walls against labelled crops."""

import numpy as np

from carotid_marl.analysis.geometry import PAIRS, WALLS, known_mean
from carotid_marl.data.examples import Example
from carotid_marl.env.rules import Rules
from carotid_marl.policies.agents import Placement, place
from carotid_marl.policies.q_network import QNetwork


def place_all(network: QNetwork, rules: Rules, crops: np.ndarray) -> Placement:
    parts = [place(network, rules, crops[first : first + 32]) for first in range(0, len(crops), 32)]
    return Placement(*map(np.concatenate, zip(*parts, strict=True)))


def row_errors(rows: np.ndarray, examples: Example) -> np.ndarray:
    """(N, 3, 25), signed. NaN where a wall is unlabelled or cannot be seen."""
    return np.where(examples.flags[:, :3] == 1, rows - examples.rows, np.nan)


def gap_errors(rows: np.ndarray, examples: Example) -> dict[str, np.ndarray]:
    """Each crop's signed CALD and CIMT error in rows, if at least a fifth of its columns can be compared."""
    errors, result = row_errors(rows, examples), {}
    for name, (upper, lower) in PAIRS.items():
        difference = errors[:, lower] - errors[:, upper]
        result[name] = np.where(np.isfinite(difference).mean(1) >= 0.2, known_mean(difference, 1), np.nan)
    return result


def scores(rows: np.ndarray, examples: Example) -> dict[str, float]:
    """Mean absolute errors (Eq. 7). Figures that the labels cannot give are left out."""
    distance = np.abs(row_errors(rows, examples))
    result = {"wall_mae_px": known_mean(distance)}
    result |= {f"{wall}_mae_px": known_mean(distance[:, index]) for index, wall in enumerate(WALLS)}
    for name, error in gap_errors(rows, examples).items():
        result[f"{name}_mae_px"] = known_mean(np.abs(error))
        result[f"{name}_mae_mm"] = known_mean(np.abs(error) * examples.mm_per_row)
    return {name: float(value) for name, value in result.items() if np.isfinite(value)}


def interval_factor(errors: np.ndarray, spreads: np.ndarray) -> float:
    """The multiple of the spread that covers 95% of new errors (split conformal). NaN from under 19 cases."""
    ratios = np.abs(errors) / spreads
    ratios = np.sort(ratios[np.isfinite(ratios)])
    rank = int(np.ceil(0.95 * (len(ratios) + 1)))
    return float(ratios[rank - 1]) if rank <= len(ratios) else np.nan
