"""The Q networks as RLlib modules."""

from collections.abc import Mapping
from typing import Any

import torch
from ray.rllib.algorithms.dqn.dqn_learner import QF_NEXT_PREDS, QF_PREDS, QF_TARGET_NEXT_PREDS
from ray.rllib.algorithms.dqn.torch.default_dqn_torch_rl_module import DefaultDQNTorchRLModule
from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import DefaultPPOTorchRLModule
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchCategorical
from ray.rllib.core.learner.utils import make_target_network
from ray.rllib.core.rl_module.apis import InferenceOnlyAPI, QNetAPI, TargetNetworkAPI, ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.utils.schedules.scheduler import Scheduler
from torch import Tensor, nn

from carotid_marl.data.crop import CENTRE_SET
from carotid_marl.env.play import epsilon_greedy
from carotid_marl.env.rules import Rules, State, allowed_actions
from carotid_marl.errors import UsageError
from carotid_marl.policies.agents import build_network
from carotid_marl.policies.mask_networks import MaskNetwork
from carotid_marl.policies.precision import half_precision
from carotid_marl.policies.q_network import Games, PolicySettings

MODULE_ID = "agents"
QF_AUXILIARY_PREDS = "qf_auxiliary_preds"
FORBIDDEN = -1e4  # The Q value or logit of a masked action. RLlib's losses cannot take an infinite one.
Batch = dict[str, Any]


def replayed_state(batch: Mapping[str, Tensor], prefix: str = "") -> State:
    rows, level, heading = (batch[prefix + name].flatten(0, 1) for name in State._fields)
    return State(rows, level.long(), heading.float())


class NetworkModule(TorchRLModule):
    """All agents in one module. `model_config` holds `policy`, `rules` and `mixed_precision`."""

    def setup(self) -> None:
        # With a seed, RLlib turns on torch's deterministic mode, which would spend time on filling every new tensor.
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
        self.rules = Rules.load(self.model_config.get("rules"))
        self.network = build_network(PolicySettings.load(self.model_config.get("policy")), self.rules)

    def q_lists(self, batch: Batch, key: str = Columns.OBS, heads: nn.Module | None = None) -> tuple[Tensor, Tensor]:
        """On the env's observations: both Q-lists (2, N, actions), and the actions that are allowed.

        A `mask` observation does not say whose it is. Unless the batch has `agent`, the agents get an axis after N.
        """
        observation, mixed = batch[key], self.model_config["mixed_precision"]
        if isinstance(observation, Mapping):
            frame, agent = torch.arange(len(rows := observation["rows"]), device=rows.device), observation["agent"]
            state = State(rows, observation["level"].long(), observation["heading"])
            with half_precision(frame.device, mixed):
                encoding = self.network.encode(observation["image"])
            games = Games(frame, torch.full_like(frame, CENTRE_SET))
            q_lists = (heads or self.network.heads)(encoding, games, state, True)
            own = frame, agent[:, 0].long()
            return q_lists[:, own[0], own[1]], allowed_actions(self.rules, state)[own]
        if not isinstance(self.network, MaskNetwork):
            raise UsageError("this network does not read `mask` observations; use `observation: keypoints`")
        q_lists = self.network.on_observation(observation, True)
        if "agent" in batch:
            q_lists = q_lists[:, torch.arange(len(observation)), batch["agent"].long()]
        return q_lists, batch.get("action_mask", torch.ones_like(q_lists[0])).bool()


class AprilModule(NetworkModule, InferenceOnlyAPI, TargetNetworkAPI, QNetAPI):
    """Its `model_config` also holds `epsilon`, `gamma`, `double_q` and `batch_norm_momentum`."""

    epsilon: float | None = None  # While a runner plays a round, in place of the schedule.

    def setup(self) -> None:
        super().setup()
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
            q_next = self._next_q_values(encoding, games, after) if self.model_config["gamma"] else None
        return {"encoding": encoding, "q_lists": q_lists, "q_next": q_next}

    @torch.no_grad()
    def _next_q_values(self, *position: Any) -> tuple[Tensor, Tensor]:
        """The target network's, and those that choose the action."""
        target = self.target_heads.eval()(*position)[0]
        return target, self.network.heads.eval()(*position)[0] if self.model_config["double_q"] else target

    # The rest serves RLlib's per-agent interface, on the environment's observations.

    def compute_q_values(self, batch: Batch) -> Batch:
        return dict(zip((QF_PREDS, QF_AUXILIARY_PREDS), self.q_lists(batch)[0], strict=True))

    def forward_target(self, batch: Batch) -> Batch:
        return {QF_PREDS: self.q_lists(batch, heads=self.target_heads)[0][0]}

    def _forward_inference(self, batch: Batch, epsilon: float = 0, **_: Any) -> Batch:
        self.network.eval()
        (primary, auxiliary), allowed = self.q_lists(batch)
        actions = epsilon_greedy(primary, allowed, epsilon, None)
        return {Columns.ACTIONS: actions, QF_PREDS: primary, QF_AUXILIARY_PREDS: auxiliary}

    def _forward_exploration(self, batch: Batch, t: int = 0, **_: Any) -> Batch:
        epsilon = epsilon_at(self.model_config["epsilon"], t) if self.epsilon is None else self.epsilon
        return {Columns.ACTIONS: self._forward_inference(batch, epsilon)[Columns.ACTIONS]}


class StockModule(AprilModule):
    """The same network for RLlib's own DQN, which replays one agent's observation at a time."""

    def _forward_train(self, batch: Batch, **_: Any) -> Batch:
        self.network.train()
        following = {}
        with torch.no_grad():
            for name, heads in ((QF_NEXT_PREDS, self.network.heads), (QF_TARGET_NEXT_PREDS, self.target_heads)):
                q_lists, allowed = self.q_lists(batch, Columns.NEXT_OBS, heads)
                following[name] = q_lists[0].masked_fill(~allowed, FORBIDDEN)
        return self.compute_q_values(batch) | following


class PPOModule(NetworkModule, ValueFunctionAPI):
    """The same network for PPO: the primary head gives the logits, and the auxiliary head's "stay" the value."""

    def setup(self) -> None:
        super().setup()
        self.action_dist_cls = TorchCategorical

    def _forward(self, batch: Batch, **_: Any) -> Batch:
        self.network.eval()  # PPO compares the policy with the one that played, so both must be the same function.
        (logits, auxiliary), allowed = self.q_lists(batch)
        return {Columns.ACTION_DIST_INPUTS: logits.masked_fill(~allowed, FORBIDDEN), Columns.EMBEDDINGS: auxiliary}

    def compute_values(self, batch: Batch, embeddings: Tensor | None = None) -> Tensor:
        return (self._forward(batch)[Columns.EMBEDDINGS] if embeddings is None else embeddings)[:, -1]


class StockMaskModule(DefaultDQNTorchRLModule):
    """RLlib's own CNN. It takes floats, and the replay is four times smaller if `mask` observations stay bytes."""

    def setup(self) -> None:
        super().setup()
        self.encoder.register_forward_pre_hook(_scale_observations)


class PPOMaskModule(DefaultPPOTorchRLModule):
    def setup(self) -> None:
        super().setup()
        for encoder in self.encoder.children():  # PPO also calls the critic's alone.
            encoder.register_forward_pre_hook(_scale_observations)


def _scale_observations(_: nn.Module, arguments: tuple[Batch]) -> tuple[Batch]:
    return ({Columns.OBS: arguments[0][Columns.OBS] / 255},)


def epsilon_at(schedule: Any, steps: int) -> float:
    return float(Scheduler(schedule, framework="torch").update(steps))
