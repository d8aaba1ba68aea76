"""The anatomical-prior reward (Section 4.5). Rows are (N, 3, 5) and each term is (N, 3)."""

from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, field_validator
from torch import Tensor

from carotid_marl.analysis.geometry import LI, MA
from carotid_marl.data.crop import KEYPOINT_COLUMNS, KEYPOINTS
from carotid_marl.env.rules import Rules, State, at_edge, step_size
from carotid_marl.errors import UsageError
from carotid_marl.own_code import CodeName, named
from carotid_marl.settings import Settings

TERMS = ("gt", "line", "angle", "edge")


class Moves(NamedTuple):
    """One step of N games, as a reward term of one's own is given it."""

    before: Tensor  # (N, 3, 5) rows.
    after: Tensor
    target: Tensor  # NaN where unlabelled.
    columns: Tensor  # (N, 5) where the keypoints stand.
    image: Tensor  # (N, 256, 256) uint8


class OwnTerm(Settings):
    function: CodeName  # From `Moves` to (N, 3): a value for each wall.
    weight: float = 1.0


class RewardSettings(Settings):
    prior_weight: NonNegativeFloat = 0.2  # λ
    line: Literal["yielding", "paper", "none"] = "yielding"
    line_reach_px: PositiveFloat = 3.0  # The yielding term lets go of a keypoint this far from the line.
    angle: bool = True
    edge_reward: float = -1000.0
    terms: dict[str, OwnTerm] = {}

    @field_validator("terms")
    @classmethod
    def _new_names(cls, terms: dict[str, OwnTerm]) -> dict[str, OwnTerm]:
        if taken := terms.keys() & TERMS:
            raise ValueError(f"'{taken.pop()}' is the name of a built-in term")
        return terms

    @property
    def names(self) -> tuple[str, ...]:
        return (*TERMS, *self.terms)


def _line_fits() -> tuple[Tensor, Tensor]:
    """Least squares is linear in the rows: matrices for the slope, and for each keypoint's leave-one-out residual."""
    design = np.vander(KEYPOINT_COLUMNS, 2)
    residual = np.eye(KEYPOINTS)
    for keypoint in range(KEYPOINTS):
        others = np.arange(KEYPOINTS) != keypoint
        residual[others, keypoint] = -design[keypoint] @ np.linalg.pinv(design[others])
    return torch.tensor(np.linalg.pinv(design)[0]).float(), torch.tensor(residual).float()


_SLOPE, _RESIDUAL = _line_fits()


def line_residual(rows: Tensor) -> Tensor:
    """How far each keypoint lies below the line fitted to the other four."""
    return (rows - rows[..., :1]) @ _RESIDUAL.to(rows.device)


def line_angle(rows: Tensor) -> Tensor:
    """θ(k) in degrees."""
    return ((rows - rows[..., :1]) @ _SLOPE.to(rows.device)).atan().rad2deg()


def r_gt(before: Tensor, after: Tensor, target: Tensor) -> Tensor:
    """Eq. 3. An unlabelled (NaN) keypoint adds nothing."""
    return ((before - target).abs() - (after - target).abs()).nansum(-1)


def r_line(before: Tensor, after: Tensor) -> Tensor:
    """Minus the moved keypoint's distance from the others' line, if the move made that distance grow."""
    was, now = line_residual(before).abs(), line_residual(after).abs()
    return -(now * ((before != after) & (now > was + 1e-4))).sum(-1)


def r_line_yielding(before: Tensor, after: Tensor, reach: float) -> Tensor:
    """The moved keypoint's gain in nearness to the others' line, within `reach` of it.

    It is never larger than the move, so with λ < 1 a clear wall outweighs it, and it does not reach a plaque.
    """
    was, now = (line_residual(rows).abs().clamp(max=reach) for rows in (before, after))
    return ((was - now) * (before != after)).sum(-1)


def r_angle(before: Tensor, after: Tensor) -> Tensor:
    """Eq. 4. LI and MA are each judged against where the other stood before the step."""
    was, now = line_angle(before), line_angle(after)
    gain = torch.zeros_like(was)
    for wall, other in ((LI, MA), (MA, LI)):
        gain[:, wall] = (was[:, wall] - was[:, other]).abs() - (now[:, wall] - was[:, other]).abs()
    return gain


def reward_terms(rules: Rules, settings: RewardSettings, before: State, after: State, target: Tensor) -> Tensor:
    """(N, agents, 4): TERMS in units of the step size, so that fine moves teach as much as coarse ones."""
    nothing = torch.zeros_like(before.rows[..., 0])
    if settings.line == "yielding":
        line = r_line_yielding(before.rows, after.rows, settings.line_reach_px)
    else:
        line = r_line(before.rows, after.rows) if settings.line == "paper" else nothing
    angle = r_angle(before.rows, after.rows) if settings.angle else nothing
    moves = torch.stack([r_gt(before.rows, after.rows, target), line, angle], -1)
    moves /= step_size(rules, before.level)[..., None]
    edge = (at_edge(after) & rules.edge_ends_episode)[..., None]
    terms = torch.cat([moves * ~edge, settings.edge_reward * edge], -1)
    return terms.sum(1, keepdim=True) if rules.single_agent else terms


def own_terms(rules: Rules, settings: RewardSettings, moves: Moves) -> Tensor:
    """(N, agents, terms)"""
    values = []
    for term in settings.terms.values():
        value = torch.as_tensor(named(term.function)(moves), dtype=torch.float32)
        if value.shape != moves.after.shape[:2] or not value.isfinite().all():
            raise UsageError(f"{term.function} must return (N, 3) finite values, one for each wall")
        values.append(value.sum(1, keepdim=True) if rules.single_agent else value)
    return torch.stack(values, -1)


def total_reward(settings: RewardSettings, terms: Tensor) -> Tensor:
    """Eq. 2, plus any terms of one's own."""
    gt, line, angle, edge, *own = terms.unbind(-1)
    added = (term.weight * value for term, value in zip(settings.terms.values(), own, strict=True))
    return sum(added, gt + settings.prior_weight * (line + angle) + edge)
