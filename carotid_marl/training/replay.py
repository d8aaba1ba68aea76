"""Experience replay, grouped by frame so that one encoder pass serves many transitions."""

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from carotid_marl.env.rules import State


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

    def without_first(self, steps: int) -> "Episode":
        return self._replace(**{name: getattr(self, name)[steps:] for name in (*State._fields, "actions", "rewards")})


class Replay:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity  # In environment steps.
        self.episodes: deque[Episode] = deque()
        self.steps = 0

    def add(self, episode: Episode) -> None:
        self.episodes.append(episode)
        self.steps += len(episode.actions)
        while self.steps > self.capacity:
            oldest = self.episodes.popleft()
            dropped = min(self.steps - self.capacity, len(oldest.actions))
            if dropped < len(oldest.actions):
                self.episodes.appendleft(oldest.without_first(dropped))
            self.steps -= dropped

    def sample(self, rng: Generator, frames: int, per_frame: int, even_over: str = "steps") -> dict[str, np.ndarray]:
        """One row per frame, each with `per_frame` transitions. All steps, or all episodes, are equally likely."""
        lengths = np.fromiter((len(episode.actions) for episode in self.episodes), float)
        rows = []
        for index in rng.choice(len(lengths), frames, p=lengths / self.steps if even_over == "steps" else None):
            episode = self.episodes[index]._asdict()
            steps = rng.integers(len(episode["actions"]), size=per_frame)
            following = {f"next_{name}": episode[name][steps + 1] for name in State._fields}
            taken = {name: episode[name][steps] for name in (*State._fields, "actions", "rewards")}
            rows.append(episode | taken | following)
        return {name: np.stack([row[name] for row in rows]) for name in rows[0]}
