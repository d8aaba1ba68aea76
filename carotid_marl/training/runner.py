"""Collecting experience: many frames are played at once, as arrays."""

from typing import Any

import numpy as np
import torch
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from torch import Tensor

from carotid_marl.data.examples import stack
from carotid_marl.data.source import ExampleSource
from carotid_marl.env.play import epsilon_greedy, play
from carotid_marl.env.rewards import TERMS, reward_terms, total_reward
from carotid_marl.env.rules import State, start
from carotid_marl.policies.agents import encode
from carotid_marl.policies.precision import half_precision
from carotid_marl.policies.q_network import Games
from carotid_marl.training.losses import keypoint_targets
from carotid_marl.training.module import MODULE_ID
from carotid_marl.training.replay import Episode


class AprilRunner(MultiAgentEnvRunner):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._definition = self.config.definition
        self._source = ExampleSource(self._definition.data)

    def play_on(self, device: torch.device) -> None:
        self._device = device
        self.module[MODULE_ID].to(device)

    @torch.no_grad()
    def play_round(self, seed: tuple[int, int], epsilon: float) -> tuple[list[Episode], dict[str, float]]:
        """Episodes and their mean statistics. All randomness comes from `seed`, so a runner has no state to lose."""
        rng = np.random.default_rng([*seed, self.worker_index or 0])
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
            q_values = network.heads(encoding, games.select(running), state)[0]
            return epsilon_greedy(rules, state, q_values, epsilon, exploration)

        played, befores, taken, afters = zip(
            *play(rules, policy, start(rules, len(column_sets), self._device), testing=False), strict=True
        )
        game, actions = torch.cat(played).cpu(), torch.cat(taken).to(torch.int8).cpu().numpy()
        before, after = (State(*(torch.cat(part).cpu() for part in zip(*s, strict=True))) for s in (befores, afters))
        targets = keypoint_targets(torch.from_numpy(examples.rows), torch.from_numpy(column_sets))
        terms = reward_terms(rules, self._definition.reward, before, after, targets[game])
        rewards = total_reward(self._definition.reward, terms).numpy()

        episodes = []
        for index, column_set in enumerate(column_sets):
            steps = np.flatnonzero(game.numpy() == index)
            states = (
                np.concatenate([a.numpy()[steps[:1]], b.numpy()[steps]]) for a, b in zip(before, after, strict=True)
            )
            labelled = (part[index].copy() for part in examples[:4])
            episodes.append(Episode._make([*labelled, column_set, *states, actions[steps], rewards[steps]]))
        totals = {f"reward_{name}": value for name, value in zip(TERMS, terms.sum((0, 1)).tolist(), strict=True)}
        totals |= {"episode_return_mean": float(rewards.sum()), "episode_len_mean": len(game)}
        return episodes, {name: total / len(episodes) for name, total in totals.items()}
