"""The Q networks as RLlib modules."""

from collections.abc import Mapping
from typing import Any

import torch
from ray.rllib.algorithms.dqn.dqn_learner import QF_NEXT_PREDS, QF_PREDS, QF_TARGET_NEXT_PREDS
from ray.rllib.algorithms.dqn.torch.default_dqn_torch_rl_module import DefaultDQNTorchRLModule
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.utils import make_target_network
from ray.rllib.core.rl_module.apis import InferenceOnlyAPI, QNetAPI, TargetNetworkAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.utils.schedules.scheduler import Scheduler
from torch import Tensor, nn

from carotid_marl.data.crop import CENTRE_SET
from carotid_marl.env.play import epsilon_greedy
from carotid_marl.env.rules import Rules, State
from carotid_marl.policies.agents import build_network
from carotid_marl.policies.precision import half_precision
from carotid_marl.policies.q_network import Encoding, Games, PolicySettings

MODULE_ID = "agents"
Batch = dict[str, Any]


def replayed_state(batch: Mapping[str, Tensor], prefix: str = "") -> State:
    rows, level, heading = (batch[prefix + name].flatten(0, 1) for name in State._fields)
    return State(rows, level.long(), heading.float())


class AprilModule(TorchRLModule, InferenceOnlyAPI, TargetNetworkAPI, QNetAPI):
    """All agents in one module. `model_config` holds `policy`, `rules` and `mixed_precision`."""

    def setup(self) -> None:
        self.rules = Rules.load(self.model_config.get("rules"))
        self.network = build_network(PolicySettings.load(self.model_config.get("policy")), self.rules)
        self._norms = [layer for layer in self.network.modules() if isinstance(layer, nn.BatchNorm2d)]
        for layer in self._norms:
            layer.momentum = self.model_config.get("batch_norm_momentum", layer.momentum)

    def make_target_networks(self) -> None:
        self.target_heads = make_target_network(self.network.heads)

    def get_target_network_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.network.heads, self.target_heads)]

    def get_non_inference_attributes(self) -> list[str]:
        return ["target_heads"]

    def _forward_train(self, batch: Batch, **_: Any) -> Batch:
        """On a batch from `Replay.sample`."""
        frames, per_frame = batch["actions"].shape[:2]
        frame = torch.arange(frames, device=batch["image"].device).repeat_interleave(per_frame)
        games, after = Games(frame, batch["column_set"][frame]), replayed_state(batch, "next_")
        self.network.train()
        for layer in self._norms:
            layer.train(bool(layer.momentum))
        with half_precision(frame.device, self.model_config["mixed_precision"]):
            encoding = self.network.encode(batch["image"])
        # The default network's small heads need float32 to tell quarter pixels apart.
        with half_precision(frame.device, self.model_config["mixed_precision"] and encoding.wall_cdf is None):
            q_lists = self.network.heads(encoding, games, replayed_state(batch), auxiliary=True)
            with torch.no_grad():
                q_next = self.target_heads.eval()(encoding, games, after)[0]
        return {"encoding": encoding, "q_lists": q_lists, "q_next": q_next}

    # The rest serves RLlib's per-agent interface, on the environment's `keypoints` observations.

    def _observed(self, observation: Batch) -> tuple[Encoding, Games, State]:
        frame = torch.arange(len(observation["rows"]), device=observation["rows"].device)
        state = State(observation["rows"], observation["level"].long(), observation["heading"])
        with half_precision(frame.device, self.model_config["mixed_precision"]):
            encoding = self.network.encode(observation["image"])
        return encoding, Games(frame, torch.full_like(frame, CENTRE_SET)), state

    @staticmethod
    def _own(per_agent: Tensor, observation: Batch) -> Tensor:
        return per_agent[torch.arange(len(per_agent)), observation["agent"][:, 0].long()]

    def _q_values(self, heads: nn.Module, observation: Batch) -> Tensor:
        return self._own(heads(*self._observed(observation))[0], observation)

    def compute_q_values(self, batch: Batch) -> Batch:
        return {QF_PREDS: self._q_values(self.network.heads, batch[Columns.OBS])}

    def forward_target(self, batch: Batch) -> Batch:
        return {QF_PREDS: self._q_values(self.target_heads, batch[Columns.OBS])}

    def _forward_inference(self, batch: Batch, epsilon: float = 0, **_: Any) -> Batch:
        self.network.eval()
        encoding, games, state = self._observed(batch[Columns.OBS])
        q_values = self.network.heads(encoding, games, state)[0]
        actions = epsilon_greedy(self.rules, state, q_values, epsilon, None)
        return {Columns.ACTIONS: self._own(actions, batch[Columns.OBS])}

    def _forward_exploration(self, batch: Batch, t: int = 0, **_: Any) -> Batch:
        return self._forward_inference(batch, epsilon_at(self.model_config["epsilon"], t))


class StockModule(AprilModule):
    """The same network for RLlib's own DQN, which replays one agent's observation at a time."""

    def _forward_train(self, batch: Batch, **_: Any) -> Batch:
        self.network.train()
        with torch.no_grad():
            following = self._observed(batch[Columns.NEXT_OBS])
            online, target = (
                self._own(heads(*following)[0], batch[Columns.NEXT_OBS])
                for heads in (self.network.heads, self.target_heads)
            )
        return self.compute_q_values(batch) | {QF_NEXT_PREDS: online, QF_TARGET_NEXT_PREDS: target}


class StockMaskModule(DefaultDQNTorchRLModule):
    """RLlib's own CNN. It takes floats, and the replay is four times smaller if `mask` observations stay bytes."""

    def setup(self) -> None:
        super().setup()
        self.encoder.register_forward_pre_hook(_scale_observations)


def _scale_observations(_: nn.Module, arguments: tuple[Batch]) -> tuple[Batch]:
    return ({Columns.OBS: arguments[0][Columns.OBS] / 255},)


def epsilon_at(schedule: Any, steps: int) -> float:
    return float(Scheduler(schedule, framework="torch").update(steps))
