"""Playing a batch of games to their end. Training and measuring both do it here."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from carotid_marl.env.rules import Rules, State, allowed_actions, game_over, move, oscillating

# From the indices of the games still running and their state, to (n, agents) actions.
Policy = Callable[[Tensor, State], Tensor]


class Step(NamedTuple):
    games: Tensor
    before: State
    actions: Tensor
    after: State


def greedy(rules: Rules, state: State, q_values: Tensor) -> Tensor:
    return q_values.masked_fill(~allowed_actions(rules, state), -torch.inf).argmax(-1)


def epsilon_greedy(rules: Rules, state: State, q_values: Tensor, epsilon: float, rng: torch.Generator | None) -> Tensor:
    """`epsilon` is the chance of a random action, as in RLlib. The paper's ε is one minus it."""
    noise = torch.rand(*q_values.shape[:2], rules.actions + 1, generator=rng).to(q_values.device)
    return greedy(rules, state, torch.where(noise[..., :1] < epsilon, noise[..., 1:], q_values))


def play(rules: Rules, policy: Policy, state: State, testing: bool) -> Iterator[Step]:
    """Yields each step. Finished games drop out of the batch."""
    games = torch.arange(len(state.rows), device=state.rows.device)
    history = state.rows[None]
    for _ in range(rules.test_max_steps if testing else rules.max_steps):
        actions = policy(games, state)
        after = move(rules, state, actions)
        yield Step(games, state, actions, after)
        over = game_over(rules, after)
        if testing and rules.test_oscillations:
            history = torch.cat([history, after.rows[None]])
            over |= oscillating(history, rules.test_oscillations)
            history = history[:, ~over]
        running = (~over).nonzero()[:, 0]
        if not len(running):
            return
        games, state = (games, after) if len(running) == len(games) else (games[running], after.select(running))
