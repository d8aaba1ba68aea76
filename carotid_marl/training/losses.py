"""What training minimises."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from carotid_marl.data.crop import KEYPOINTS, SIZE
from carotid_marl.env.rules import Rules, State, allowed_actions, directions, done, game_over

LABEL_BLUR_PX = 0.5


def keypoint_targets(target: Tensor, column_set: Tensor) -> Tensor:
    """(N, 3, 5): the dense labels (N, 3, 25) at each game's own set of columns."""
    return target.unflatten(-1, (KEYPOINTS, -1))[torch.arange(len(target)), :, :, column_set]


def teaches(rules: Rules, before: State, actions: Tensor, target: Tensor) -> Tensor:
    """(N, agents): the agent was still playing, on a labelled wall, and moved no unlabelled keypoint."""
    labelled = target.isfinite()
    blind = (directions(rules, actions).ne(0) & ~labelled).any(-1)
    active = labelled.any(-1) & ~done(rules, before)
    if rules.single_agent:
        return active.any(-1, keepdim=True) & ~blind.any(-1, keepdim=True)
    return active & ~blind


def td_targets(rules: Rules, after: State, rewards: Tensor, q_next: Tensor, gamma: float) -> Tensor:
    """r + γ max Q_target(s′, a′) of Eq. 1."""
    ended = game_over(rules, after)[:, None] | done(rules, after)[:, : len(rules.agents)]
    best = q_next.masked_fill(~allowed_actions(rules, after), -torch.inf).amax(-1)
    return rewards + gamma * best * ~ended


def dqn_loss(q_list: Tensor, actions: Tensor, targets: Tensor, mask: Tensor, kind: str) -> Tensor:
    """Eq. 1, on the action taken."""
    loss = functional.mse_loss if kind == "mse" else functional.huber_loss
    return _masked_mean(loss(q_list.gather(-1, actions[..., None])[..., 0], targets, reduction="none"), mask)


def side_losses(wall_logits: Tensor, flag_logits: Tensor, batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Cross-entropies of the default encoder's wall map and flags, where they are labelled."""
    target, flags = torch.cat([batch["target"], batch["near_adventitia"][:, None]], 1), batch["flags"]
    offset = (torch.arange(SIZE, device=target.device) - target.nan_to_num()[..., None]) / LABEL_BLUR_PX
    wall = -((-0.5 * offset.square()).clamp(min=-30).softmax(-1) * wall_logits).sum(-1)
    flag = functional.binary_cross_entropy_with_logits(flag_logits, flags.nan_to_num(), reduction="none")
    return _masked_mean(wall, target.isfinite()), _masked_mean(flag, flags.isfinite())


def _masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)
