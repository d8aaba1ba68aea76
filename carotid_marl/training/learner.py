"""The gradient step."""

from typing import Any

import numpy as np
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from torch import Tensor

from carotid_marl.env.game import keypoint_targets
from carotid_marl.evaluation.scoring import place_all
from carotid_marl.policies.added_outputs import zero_filled
from carotid_marl.policies.agents import Placement
from carotid_marl.policies.optimiser import OPTIMISERS
from carotid_marl.training.losses import dqn_loss, side_losses, taken, td_targets, teaches
from carotid_marl.training.module import MODULE_ID, Batch, replayed_state

UPDATES = "num_updates_lifetime"


class AprilLearner(TorchLearner):
    replayed: tuple[np.ndarray, ...]  # The latest batch's episodes, steps and TD errors.

    def build(self) -> None:
        super().build()
        self.module[MODULE_ID].unwrapped().make_target_networks()

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        parameters = self.get_parameters(self.module[module_id])
        optimizer = OPTIMISERS[config.optimiser](
            parameters, eps=config.adam_epsilon, weight_decay=config.weight_decay, fused=True
        )
        self.register_optimizer(
            module_id=module_id, optimizer=optimizer, params=parameters, lr_or_lr_schedule=config.lr
        )

    def compute_loss_for_module(self, *, module_id: str, config: Any, batch: Batch, fwd_out: Batch) -> Tensor:
        rules = self.module[module_id].unwrapped().rules
        actions, rewards = batch["actions"].flatten(0, 1).long(), batch["rewards"].flatten(0, 1)
        labels = keypoint_targets(batch["target"], batch["column_set"]).repeat_interleave(batch["actions"].shape[1], 0)
        mask = teaches(rules, replayed_state(batch), actions, labels)
        discount, weights = (batch[name].reshape(-1, 1) for name in ("discount", "weight"))
        targets = rewards
        if config.gamma:
            targets = td_targets(rules, replayed_state(batch, "next_"), rewards, discount, *fwd_out["q_next"])
        losses = {
            f"{head}_loss": dqn_loss(q_list, actions, targets, mask, weights, config.td_error_loss_fn)
            for head, q_list in zip(("primary", "auxiliary"), fwd_out["q_lists"], strict=True)
        }
        total = losses["primary_loss"] + losses["auxiliary_loss"]
        if (encoding := fwd_out["encoding"]).wall_logits is not None:
            losses["wall_map_loss"], losses["flag_loss"] = side_losses(
                encoding.wall_logits, encoding.flag_logits, batch
            )
            total = total + config.side_loss_weight * (losses["wall_map_loss"] + losses["flag_loss"])
        errors = (taken(fwd_out["q_lists"][0].detach(), actions) - targets).abs() * mask
        by_step = (errors.sum(1) / mask.sum(1).clamp(min=1)).view_as(batch["step"])
        self.replayed = tuple(part.cpu().numpy() for part in (batch["episode"], batch["step"], by_step))
        by_agent = zip(rules.agents, errors.sum(0) / mask.sum(0).clamp(min=1), strict=True)
        logged = losses | {f"td_error_{agent}": error for agent, error in by_agent}
        self.metrics.log_dict({name: value.item() for name, value in logged.items()}, key=module_id, reduce="mean")
        return total

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        for parameter, moments in self.get_optimizer(MODULE_ID).state.items():
            moments.update({name: zero_filled(value, parameter) for name, value in moments.items()})

    def place(self, crops: np.ndarray) -> Placement:
        """Greedy play, here because a learner has the GPU if any process does."""
        module = self.module[MODULE_ID].unwrapped()
        return place_all(module.network.eval(), module.rules, crops)

    def after_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        super().after_gradient_based_update(timesteps=timesteps)
        # The clock comes from the algorithm, which checkpoints it.
        if timesteps[UPDATES] % self.config.target_network_update_freq == 0:
            for online, target in self.module[MODULE_ID].unwrapped().get_target_network_pairs():
                target.load_state_dict(online.state_dict())
