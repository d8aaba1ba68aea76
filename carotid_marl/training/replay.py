"""Experience replay, grouped by frame so that one encoder pass serves many transitions."""

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from carotid_marl.env.rules import State

MIN_PRIORITY = 1e-3


class Episode(NamedTuple):
    image: np.ndarray
    target: np.ndarray  # (3, 25)
    flags: np.ndarray
    near_adventitia: np.ndarray
    column_set: np.ndarray
    rows: np.ndarray  # These three hold the T + 1 states.
    level: np.ndarray
    heading: np.ndarray
    actions: np.ndarray  # (T, agents)
    rewards: np.ndarray
    terminated: bool = False  # Otherwise it was cut short, and its last state still has a value.
    priority: np.ndarray = np.zeros(0)  # (T,), once it is in a replay.

    def without_first(self, steps: int) -> "Episode":
        by_step = (*State._fields, "actions", "rewards", "priority")
        return self._replace(**{name: getattr(self, name)[steps:] for name in by_step})


class Sampling(NamedTuple):
    per_frame: int
    gamma: float
    n_step: int = 1
    even_over: str = "steps"  # Or "episodes".
    exponents: tuple[float, float] | None = None  # Alpha and beta, for prioritised replay.


def _transitions(episode: Episode, steps: np.ndarray, how: Sampling) -> dict[str, np.ndarray]:
    """With the discounted sum of up to n rewards, and the state that they lead to."""
    length, ahead = len(episode.actions), np.arange(how.n_step)
    reached = np.minimum(steps + how.n_step, length)
    shares = (how.gamma**ahead * (steps[:, None] + ahead < length)).astype(np.float32)
    fields = episode._asdict()
    return {
        **{name: fields[name] for name in ("image", "target", "flags", "near_adventitia", "column_set")},
        **{name: fields[name][steps] for name in (*State._fields, "actions")},
        **{f"next_{name}": fields[name][reached] for name in State._fields},
        "rewards": np.einsum("tk,tka->ta", shares, episode.rewards[np.minimum(steps[:, None] + ahead, length - 1)]),
        "discount": (how.gamma ** (reached - steps) * ~(episode.terminated & (reached == length))).astype(np.float32),
        "step": steps,
    }


class Replay:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity  # In environment steps.
        self.episodes: deque[Episode] = deque()
        self.steps = 0

    def add(self, episodes: list[Episode]) -> None:
        """New steps get the highest priority, so that each is soon replayed."""
        highest = max((episode.priority.max() for episode in self.episodes), default=1)
        for episode in episodes:
            priority = episode.priority if len(episode.priority) else np.full(len(episode.actions), highest)
            self.episodes.append(episode._replace(priority=priority.astype(np.float32)))
            self.steps += len(episode.actions)
        while self.steps > self.capacity:
            oldest = self.episodes.popleft()
            dropped = min(self.steps - self.capacity, len(oldest.actions))
            if dropped < len(oldest.actions):
                self.episodes.appendleft(oldest.without_first(dropped))
            self.steps -= dropped

    def sample(self, rng: Generator, frames: int, how: Sampling) -> dict[str, np.ndarray]:
        """One row per frame, with `per_frame` transitions. Priorities aside, steps or episodes are equally likely."""
        episodes = list(self.episodes)
        share = np.array([len(episode.actions) if how.even_over == "steps" else 1 for episode in episodes], float)
        if how.exponents:
            alpha, beta = how.exponents
            share *= [np.mean(episode.priority**alpha) for episode in episodes]
        even = how.even_over == "episodes" and not how.exponents
        rows = []
        for index in rng.choice(len(episodes), frames, p=None if even else share / share.sum()):
            episode = episodes[index]
            if how.exponents:
                chances = episode.priority.astype(float) ** alpha
                steps = rng.choice(len(chances), how.per_frame, p=chances / chances.sum())
                weight = chances[steps] ** -beta
            else:
                steps, weight = rng.integers(len(episode.actions), size=how.per_frame), np.ones(how.per_frame)
            rows.append(_transitions(episode, steps, how) | {"episode": index, "weight": weight.astype(np.float32)})
        batch = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
        return batch | {"weight": batch["weight"] / batch["weight"].max()}

    def prioritise(self, episodes: np.ndarray, steps: np.ndarray, td_errors: np.ndarray) -> None:
        """For rows of the latest sample."""
        for index, taken, errors in zip(episodes, steps, td_errors, strict=True):
            self.episodes[index].priority[taken] = errors + MIN_PRIORITY
