"""The one game, in batches. The PettingZoo env, training and measuring all step it."""

from typing import NamedTuple

import torch
from torch import Tensor

from carotid_marl.data.crop import COLUMNS, KEYPOINTS
from carotid_marl.env.rewards import Moves, RewardSettings, own_terms, reward_terms, total_reward
from carotid_marl.env.rules import Rules, State, game_over, move, oscillating


class Step(NamedTuple):
    """For the n games that were running."""

    games: Tensor  # Their indices.
    before: State
    actions: Tensor  # (n, agents)
    after: State
    terminated: Tensor  # (n,). The others that end were cut short by the limit on steps.

    def cpu(self) -> "Step":
        return Step._make(State(*(x.cpu() for x in part)) if isinstance(part, State) else part.cpu() for part in self)


class Game:
    """N games that start together. Those that end drop out of `running` and `state`."""

    def __init__(self, rules: Rules, state: State, testing: bool) -> None:
        self.rules, self.state = rules, state
        self.running = torch.arange(len(state.rows), device=state.rows.device)
        self._steps_left = rules.test_max_steps if testing else rules.max_steps
        self._oscillations = rules.test_oscillations if testing else None
        self._history = state.rows[None]

    def step(self, actions: Tensor) -> Step:
        after = move(self.rules, self.state, actions)
        over = game_over(self.rules, after)
        if self._oscillations:
            history = torch.cat([self._history, after.rows[None]])
            over |= oscillating(history, self._oscillations)
            self._history = history[:, ~over]
        step = Step(self.running, self.state, actions, after, over)
        self._steps_left -= 1
        left = (~over).nonzero()[: None if self._steps_left else 0, 0]
        self.running, self.state = (
            (self.running, after) if len(left) == len(over) else (self.running[left], after.select(left))
        )
        return step


def keypoint_targets(target: Tensor, column_set: Tensor) -> Tensor:
    """(N, walls, 5): the dense labels (N, walls, 25) at each game's own set of columns."""
    return target.unflatten(-1, (KEYPOINTS, -1))[torch.arange(len(target)), :, :, column_set]


class Referee:
    """Rewards the steps of N games, each on its own frame."""

    def __init__(
        self, rules: Rules, settings: RewardSettings, image: Tensor, labels: Tensor, column_set: Tensor
    ) -> None:
        self.rules, self.settings, self.image = rules, settings, image
        self.target = keypoint_targets(labels, column_set)
        self.columns = torch.tensor(COLUMNS).float().view(KEYPOINTS, -1).T[column_set]

    def __call__(self, step: Step) -> tuple[Tensor, Tensor]:
        """The rewards (n, agents), and their terms in the order of `settings.names`."""
        games, target = step.games, self.target[step.games]
        terms = reward_terms(self.rules, self.settings, step.before, step.after, target)
        if self.settings.terms:
            moves = Moves(
                step.before.rows.clone(), step.after.rows.clone(), target, self.columns[games], self.image[games]
            )
            terms = torch.cat([terms, own_terms(self.rules, self.settings, moves)], -1)
        return total_reward(self.settings, terms), terms
