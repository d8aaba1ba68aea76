"""Collecting experience. The built-in game is played as arrays, and any other environment is stepped."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from torch import Tensor

from carotid_marl.data.examples import stack
from carotid_marl.data.source import ExampleSource
from carotid_marl.env.game import Referee
from carotid_marl.env.play import epsilon_greedy, play
from carotid_marl.env.rules import State, allowed_actions, start
from carotid_marl.policies.agents import encode
from carotid_marl.policies.precision import half_precision
from carotid_marl.policies.q_network import Games
from carotid_marl.training.module import MODULE_ID
from carotid_marl.training.replay import Episode
from carotid_marl.training.rllib_env import is_built_in
from carotid_marl.training.stepped_episodes import replay_episodes

EPISODE_HOOKS = ("on_episode_created", "on_episode_start", "on_episode_step", "on_episode_end", "on_sample_end")


class Round(NamedTuple):
    episodes: list[Episode]
    statistics: dict[str, Any]  # Means over the episodes.
    callback_metrics: dict[str, Any]  # What callbacks logged, as RLlib's metrics logger hands it on.


class AprilRunner(MultiAgentEnvRunner):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._definition = self.config.definition
        self._source = ExampleSource(self._definition.data)

    def play_on(self, device: torch.device) -> None:
        self._device = device
        self.module[MODULE_ID].to(device)
        self._env_to_module = self.config.build_env_to_module_connector(self.env, device=device)

    @property
    def must_step(self) -> bool:
        if self.env is None:  # The main process has none while it has remote runners.
            self.make_env()
        hooked = any(
            getattr(self.config, f"callbacks_{hook}")
            or any(getattr(type(callback), hook) is not getattr(RLlibCallback, hook) for callback in self._callbacks)
            for hook in EPISODE_HOOKS
        )
        return not is_built_in(self.env.envs[0].unwrapped, self._definition) or hooked

    @torch.no_grad()
    def play_round(self, seed: tuple[int, int], epsilon: float) -> Round:
        """All randomness comes from `seed`, so a runner has no state to lose."""
        rng = np.random.default_rng([*seed, self.worker_index or 0])
        episodes, totals, callback_metrics = (self._step if self.must_step else self._play_arrays)(rng, epsilon)
        returns = sum(episode.rewards.sum(0) for episode in episodes) / (count := self.config.episodes_per_round)
        statistics = {f"reward_{name}": total / count for name, total in totals.items()} | {
            "episode_return_mean": float(np.sum(returns)),
            "episode_len_mean": sum(len(episode.actions) for episode in episodes) / count,
            "agent_episode_returns_mean": dict(zip(self._definition.rules.agents, returns.tolist(), strict=True)),
        }
        return Round(episodes, statistics, {k: v for k, v in callback_metrics.items() if k not in statistics})

    def _step(self, rng: Generator, epsilon: float) -> Round:
        """Its statistics are the totals of the reward's terms, as in the next."""
        torch.manual_seed(int(rng.integers(2**63)))
        self._seed, self._needs_initial_reset = int(rng.integers(2**31)), True
        self.module[MODULE_ID].epsilon = epsilon
        played = self.sample(num_episodes=self.config.episodes_per_round)
        infos = [info for each in played for own in each.agent_episodes.values() for info in own.get_infos()]
        totals = {name: sum(info.get(f"reward_{name}", 0) for info in infos) for name in self._definition.reward.names}
        metrics = {name: value for name, value in self.get_metrics().items() if "lifetime" not in name}
        agents = self._definition.rules.agents
        return Round([episode for each in played for episode in replay_episodes(each, agents)], totals, metrics)

    def _play_arrays(self, rng: Generator, epsilon: float) -> Round:
        exploration = torch.Generator().manual_seed(int(rng.integers(2**63)))
        rules, network = self._definition.rules, self.module[MODULE_ID].network.eval()
        examples = stack([self._source.draw(rng) for _ in range(self.config.episodes_per_round)])
        column_sets = rng.choice(network.column_sets, len(examples.image))
        with half_precision(self._device, self.config.mixed_precision):
            encoding = encode(network, examples.image)
        games = Games(
            torch.arange(len(column_sets), device=self._device), torch.from_numpy(column_sets).to(self._device)
        )

        def policy(running: Tensor, state: State) -> Tensor:
            with half_precision(self._device, self.config.mixed_precision and encoding.wall_cdf is None):
                q_values = network.heads(encoding, games.select(running), state)[0]
            return epsilon_greedy(q_values, allowed_actions(rules, state), epsilon, exploration)

        steps = [step.cpu() for step in play(rules, policy, start(rules, len(column_sets), self._device), False)]
        referee = Referee(rules, self._definition.reward, *map(torch.from_numpy, (*examples[:2], column_sets)))
        rewards, terms = (torch.cat(part).numpy() for part in zip(*map(referee, steps), strict=True))
        game, actions, ended = (
            torch.cat([getattr(step, name) for step in steps]).numpy() for name in ("games", "actions", "terminated")
        )
        before, after = (
            [torch.cat(part).numpy() for part in zip(*(getattr(step, name) for step in steps), strict=True)]
            for name in ("before", "after")
        )
        episodes = []
        for index, column_set in enumerate(column_sets):
            own = np.flatnonzero(game == index)
            states = (np.concatenate([a[own[:1]], b[own]]) for a, b in zip(before, after, strict=True))
            labelled = (part[index].copy() for part in examples[:4])
            played = actions[own].astype(np.int8), rewards[own], bool(ended[own[-1]]), np.zeros(0)
            episodes.append(Episode._make([*labelled, column_set, *states, *played]))
        return Round(episodes, dict(zip(self._definition.reward.names, terms.sum((0, 1)).tolist(), strict=True)), {})
