"""Choosing actions, and playing a batch of games to their end."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from carotid_marl.env.game import Game, Step
from carotid_marl.env.rules import Rules, State

# From the indices of the games still running and their state, to (n, agents) actions.
Policy = Callable[[Tensor, State], Tensor]


def greedy(q_values: Tensor, allowed: Tensor) -> Tensor:
    return q_values.masked_fill(~allowed, -torch.inf).argmax(-1)


def epsilon_greedy(q_values: Tensor, allowed: Tensor, epsilon: float, rng: torch.Generator | None) -> Tensor:
    """`epsilon` is the chance of a random action, as in RLlib. The paper's ε is one minus it."""
    noise = torch.rand(*q_values.shape[:-1], q_values.shape[-1] + 1, generator=rng).to(q_values.device)
    return greedy(torch.where(noise[..., :1] < epsilon, noise[..., 1:], q_values), allowed)


def play(rules: Rules, policy: Policy, state: State, testing: bool) -> Iterator[Step]:
    game = Game(rules, state, testing)
    while len(game.running):
        yield game.step(policy(game.running, game.state))
