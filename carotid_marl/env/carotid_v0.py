"""The game as a PettingZoo parallel environment."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv

from carotid_marl.analysis.geometry import WALLS
from carotid_marl.data.crop import CENTRE_SET, COLUMN_SETS, KEYPOINT_COLUMNS, KEYPOINTS, SIZE
from carotid_marl.data.drawing import draw_walls
from carotid_marl.data.source import ExampleSource
from carotid_marl.env.definition import EnvDefinition
from carotid_marl.env.rewards import TERMS, reward_terms, total_reward
from carotid_marl.env.rules import State, game_over, move, oscillating, polyline_mask, start

ROWS_SHAPE = (len(WALLS), KEYPOINTS)
ByAgent = dict[str, Any]


class CarotidEnv(ParallelEnv):
    """The agents `nw`, `li` and `ma` each move five keypoints onto their wall in a 256×256 crop.

    Actions: 2k moves keypoint k up, 2k + 1 moves it down, and 10 stays.
    Observations: with `observation: keypoints`, a dict of `image`, `rows`, `level`, `heading` and `agent`.
        With `observation: mask`, the image stacked with the poly-line mask, (256, 256, 2).
    Rewards: `gt + λ (line + angle) + edge`. `infos` holds the terms as `reward_gt` and so on, and the agent's
        mean distance from its target as `error_px` when there are labels.
    Reset options: `image` (256×256 grey levels), `target` (3×5 rows, NaN where unlabelled), `start` (3×5 rows),
        and `testing` (stop by the test-time rule).
    """

    metadata: ClassVar = {"name": "carotid_v0", "render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, definition: EnvDefinition, render_mode: str | None = "rgb_array") -> None:
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f"render_mode must be 'rgb_array' or None, not {render_mode!r}")
        self.definition, self.rules, self.render_mode = definition, definition.rules, render_mode
        self.possible_agents = list(self.rules.agents)
        self.agents: list[str] = []
        self.observation_spaces = {agent: self._observation_space() for agent in self.possible_agents}
        self.action_spaces: dict[str, spaces.Space] = {
            agent: spaces.Discrete(self.rules.actions) for agent in self.possible_agents
        }
        self._source = ExampleSource(definition.data)
        self._rng = np.random.default_rng()

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    @property
    def rows(self) -> np.ndarray:
        """The keypoints' rows, 3×5."""
        return self._state.rows[0].numpy().copy()

    @property
    def image(self) -> np.ndarray:
        return self._image

    @property
    def game_state(self) -> State:
        """As a batch of one, for the functions in `carotid_marl.env`."""
        return self._state

    def reset(self, seed: int | None = None, options: Mapping[str, Any] | None = None) -> tuple[ByAgent, ByAgent]:
        options = options or {}
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        if options.get("image") is None:
            example = self._source.draw(self._rng)
            self._image, target = example.image, example.rows[:, CENTRE_SET::COLUMN_SETS]
        else:
            self._image, target = _grey_crop(options["image"]), np.full(ROWS_SHAPE, np.nan)
        self._target = _rows("target", target if options.get("target") is None else options["target"])
        self._state = start(self.rules, 1)
        if options.get("start") is not None:
            self._state = self._state._replace(rows=_rows("start", options["start"]))
            if self._state.rows.isnan().any():
                raise ValueError("start must give every keypoint a row")
        self._history, self._testing = [self._state.rows], bool(options.get("testing"))
        self.agents = list(self.possible_agents)
        return self._observe(), self._infos(torch.zeros(len(self.agents), len(TERMS)))

    def step(self, actions: Mapping[str, Any]) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        rules, agents = self.rules, self.agents
        if not agents:
            raise RuntimeError("no episode is running: call reset()")
        chosen = [int(actions[agent]) for agent in agents]
        if not all(0 <= action < rules.actions for action in chosen):
            raise ValueError(f"actions run from 0 to {rules.actions - 1}, not {chosen}")
        before, self._state = self._state, move(rules, self._state, torch.tensor([chosen]))
        self._history.append(self._state.rows)
        terms = reward_terms(rules, self.definition.reward, before, self._state, self._target)[0]
        rewards = dict(zip(agents, total_reward(self.definition.reward, terms).tolist(), strict=True))

        over = bool(game_over(rules, self._state))
        if self._testing and rules.test_oscillations:
            over |= bool(oscillating(torch.stack(self._history), rules.test_oscillations))
        cut_short = not over and len(self._history) > (rules.test_max_steps if self._testing else rules.max_steps)
        self.agents = [] if over or cut_short else agents
        return (
            self._observe(),
            rewards,
            dict.fromkeys(agents, over),
            dict.fromkeys(agents, cut_short),
            self._infos(terms),
        )

    def render(self) -> np.ndarray:
        return draw_walls(self._image, KEYPOINT_COLUMNS, self.rows, dots=True)

    def _observation_space(self) -> spaces.Space:
        if self.definition.observation == "mask":
            return spaces.Box(0, 255, (SIZE, SIZE, 2), np.uint8)
        return spaces.Dict(
            image=spaces.Box(0, 255, (SIZE, SIZE), np.uint8),
            rows=spaces.Box(0, SIZE - 1, ROWS_SHAPE, np.float32),
            level=spaces.Box(0, len(self.rules.steps_px), (len(WALLS),), np.int64),
            heading=spaces.Box(-1, 1, ROWS_SHAPE, np.float32),
            agent=spaces.Box(0, len(WALLS) - 1, (1,), np.int64),
        )

    def _observe(self) -> ByAgent:
        if self.definition.observation == "mask":
            stacked = np.dstack([self._image, polyline_mask(self._state.rows)[0].numpy()])
            return {agent: stacked.copy() for agent in self.possible_agents}
        shared = {"image": self._image} | {name: part[0].numpy() for name, part in self._state._asdict().items()}
        return {
            agent: {name: part.copy() for name, part in shared.items()} | {"agent": np.array([index])}
            for index, agent in enumerate(self.possible_agents)
        }

    def _infos(self, terms: torch.Tensor) -> ByAgent:
        errors = (self._state.rows - self._target).abs().view(len(terms), -1).nanmean(-1).tolist()
        return {
            agent: {f"reward_{name}": value for name, value in zip(TERMS, values, strict=True)}
            | ({} if np.isnan(error) else {"error_px": error})
            for agent, values, error in zip(self.possible_agents, terms.tolist(), errors, strict=True)
        }


def _grey_crop(value: Any) -> np.ndarray:
    image = np.asarray(value)
    if image.shape != (SIZE, SIZE) or not (image.min() >= 0 and image.max() <= 255):
        raise ValueError(f"image must be {SIZE}×{SIZE} grey levels from 0 to 255; its shape is {image.shape}")
    if image.dtype.kind == "f" and 0 < image.max() <= 1:
        raise ValueError("image holds values from 0 to 1: multiply it by 255")
    return image.round().astype(np.uint8)


def _rows(name: str, value: Any) -> torch.Tensor:
    rows = np.array(value, np.float32)
    if rows.shape != ROWS_SHAPE or ((rows < 0) | (rows > SIZE - 1)).any():
        raise ValueError(f"{name} must be 3×5 rows from 0 to {SIZE - 1}")
    return torch.from_numpy(rows)[None]


def parallel_env(
    definition: str | Path | Mapping[str, Any] | EnvDefinition | None = None, render_mode: str | None = "rgb_array"
) -> CarotidEnv:
    """The environment for a definition: a YAML file, its keys as a mapping, or by default `envs/default.yaml`'s."""
    return CarotidEnv(EnvDefinition.load(definition), render_mode)
