"""What training minimises."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from carotid_marl.data.crop import SIZE
from carotid_marl.env.play import greedy
from carotid_marl.env.rules import Rules, State, allowed_actions, directions, done, game_over

LABEL_BLUR_PX = 0.5


def teaches(rules: Rules, before: State, actions: Tensor, target: Tensor) -> Tensor:
    """(N, agents): the agent was still playing, on a labelled wall, and moved no unlabelled keypoint.

    A frame without any labels is rewarded in some other way, so all of it teaches.
    """
    labelled = target.isfinite() | target.isnan().all((1, 2), keepdim=True)
    blind = (directions(rules, actions).ne(0) & ~labelled).any(-1)
    active = labelled.any(-1) & ~done(rules, before)
    if rules.single_agent:
        return active.any(-1, keepdim=True) & ~blind.any(-1, keepdim=True)
    return active & ~blind


def td_targets(
    rules: Rules, after: State, rewards: Tensor, discount: Tensor | float, q_next: Tensor, q_chooser: Tensor
) -> Tensor:
    """r + γ max Q_target(s′, a′) of Eq. 1, where `q_chooser` is `q_next`. In double DQN it is the online network's."""
    ended = game_over(rules, after)[:, None] | done(rules, after)[:, : len(rules.agents)]
    return rewards + discount * taken(q_next, greedy(q_chooser, allowed_actions(rules, after))) * ~ended


def taken(q_list: Tensor, actions: Tensor) -> Tensor:
    return q_list.gather(-1, actions[..., None])[..., 0]


def dqn_loss(q_list: Tensor, actions: Tensor, targets: Tensor, mask: Tensor, weights: Tensor, kind: str) -> Tensor:
    """Eq. 1, on the action taken. `weights` undo the bias of prioritised replay."""
    loss = functional.mse_loss if kind == "mse" else functional.huber_loss
    return _masked_mean(weights * loss(taken(q_list, actions), targets, reduction="none"), mask)


def side_losses(wall_logits: Tensor, flag_logits: Tensor, batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Cross-entropies of the default encoder's wall map and flags, where they are labelled."""
    target, flags = torch.cat([batch["target"], batch["near_adventitia"][:, None]], 1), batch["flags"]
    offset = (torch.arange(SIZE, device=target.device) - target.nan_to_num()[..., None]) / LABEL_BLUR_PX
    wall = -((-0.5 * offset.square()).clamp(min=-30).softmax(-1) * wall_logits).sum(-1)
    flag = functional.binary_cross_entropy_with_logits(flag_logits, flags.nan_to_num(), reduction="none")
    return _masked_mean(wall, target.isfinite()), _masked_mean(flag, flags.isfinite())


def _masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)
