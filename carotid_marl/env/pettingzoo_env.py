"""The game as a PettingZoo parallel environment."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import parallel_to_aec

from carotid_marl.analysis.geometry import WALLS
from carotid_marl.data.crop import CENTRE_SET, COLUMN_SETS, COLUMNS, KEYPOINT_COLUMNS, KEYPOINTS, SIZE
from carotid_marl.data.drawing import draw_walls
from carotid_marl.data.examples import FLAGS, Example
from carotid_marl.data.source import ExampleSource
from carotid_marl.env.definition import EnvDefinition
from carotid_marl.env.game import Game, Referee
from carotid_marl.env.rewards import RewardSettings
from carotid_marl.env.rules import Rules, State, allowed_actions, polyline_mask, start
from carotid_marl.errors import UsageError
from carotid_marl.settings import expand, merged, unknown_name

ROWS_SHAPE = (len(WALLS), KEYPOINTS)
LABELS = ("rows", "flags", "near_adventitia")
ByAgent = dict[str, Any]


class CarotidEnv(ParallelEnv):
    """The agents `nw`, `li` and `ma` each move five keypoints onto their wall in a 256×256 crop.

    Actions: 2k moves keypoint k up, 2k + 1 moves it down, and 10 stays.
    Observations: with `observation: keypoints`, a dict of `image`, `rows`, `level`, `heading`, `agent` and
        `action_mask`. With `observation: mask`, the image stacked with the poly-line mask, (256, 256, 2).
    Rewards: `gt + λ (line + angle) + edge`, plus any terms of one's own.
    Infos: the terms as `reward_gt` and so on, `action_mask`, the `state` of the keypoints, the agent's mean distance
        from its target as `error_px` when there are labels, and after `reset` the frame's dense `labels`.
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
        self.state_space = spaces.Box(0, 255, (SIZE, SIZE, 2), np.uint8)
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
    def target(self) -> np.ndarray:
        """The rows that the keypoints should reach, 3×5. NaN where unlabelled."""
        return self._referee.target[0].numpy().copy()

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
        example = self._source.draw(self._rng) if options.get("image") is None else unlabelled(options["image"])
        if options.get("target") is not None:
            example = unlabelled(example.image)
            example.rows[:, CENTRE_SET::COLUMN_SETS] = _rows("target", options["target"])[0].numpy()
        self._image, self._state = example.image, start(self.rules, 1)
        if options.get("start") is not None:
            self._state = self._state._replace(rows=_rows("start", options["start"]))
            if self._state.rows.isnan().any():
                raise ValueError("start must give every keypoint a row")
        self._game = Game(self.rules, self._state, bool(options.get("testing")))
        image, labels = (torch.from_numpy(part)[None] for part in (example.image, example.rows))
        self._referee = Referee(self.rules, self.definition.reward, image, labels, torch.tensor([CENTRE_SET]))
        self.agents = list(self.possible_agents)
        observations, infos = self._observe(torch.zeros(len(self.agents), len(self.definition.reward.names)))
        dense = {name: getattr(example, name) for name in LABELS}
        return observations, {agent: info | {"labels": dense} for agent, info in infos.items()}

    def step(self, actions: Mapping[str, Any]) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        agents = self.agents
        if not agents:
            raise RuntimeError("no episode is running: call reset()")
        chosen = [int(actions[agent]) for agent in agents]
        if not all(0 <= action < self.rules.actions for action in chosen):
            raise ValueError(f"actions run from 0 to {self.rules.actions - 1}, not {chosen}")
        step = self._game.step(torch.tensor([chosen]))
        (rewards,), (terms,) = self._referee(step)
        self._state, self.agents = step.after, agents if len(self._game.running) else []
        observations, infos = self._observe(terms)
        return (
            observations,
            dict(zip(agents, rewards.tolist(), strict=True)),
            dict.fromkeys(agents, over := bool(step.terminated)),
            dict.fromkeys(agents, not (over or self.agents)),
            infos,
        )

    def state(self) -> np.ndarray:
        """The paper's state, which all agents share: the image stacked with the poly-line mask."""
        return np.dstack([self._image, polyline_mask(self._state.rows)[0].numpy()])

    def render(self) -> np.ndarray:
        return draw_walls(self._image, KEYPOINT_COLUMNS, self.rows, dots=True)

    def _observation_space(self) -> spaces.Space:
        if self.definition.observation == "mask":
            return spaces.Box(0, 255, self.state_space.shape, np.uint8)
        return spaces.Dict(
            image=spaces.Box(0, 255, (SIZE, SIZE), np.uint8),
            rows=spaces.Box(0, SIZE - 1, ROWS_SHAPE, np.float32),
            level=spaces.Box(0, len(self.rules.steps_px), (len(WALLS),), np.int64),
            heading=spaces.Box(-1, 1, ROWS_SHAPE, np.float32),
            agent=spaces.Box(0, len(WALLS) - 1, (1,), np.int64),
            action_mask=spaces.Box(0, 1, (self.rules.actions,), np.int8),
        )

    def _observe(self, terms: torch.Tensor) -> tuple[ByAgent, ByAgent]:
        """The observations and the infos."""
        state = {name: part[0].numpy() for name, part in self._state._asdict().items()}
        allowed = allowed_actions(self.rules, self._state)[0].numpy().astype(np.int8)
        errors = (self._state.rows - self._referee.target).abs().view(len(terms), -1).nanmean(-1).tolist()
        stacked = self.state() if self.definition.observation == "mask" else None
        observations: ByAgent = {}
        infos: ByAgent = {}
        for index, (agent, values) in enumerate(zip(self.possible_agents, terms.tolist(), strict=True)):
            own = {name: part.copy() for name, part in state.items()}
            infos[agent] = {f"reward_{name}": x for name, x in zip(self.definition.reward.names, values, strict=True)}
            infos[agent] |= {"action_mask": allowed[index], "state": own}
            if not np.isnan(errors[index]):
                infos[agent]["error_px"] = errors[index]
            if stacked is None:
                rest = {"image": self._image.copy(), "agent": np.array([index]), "action_mask": allowed[index].copy()}
                observations[agent] = own | rest
            else:
                observations[agent] = stacked.copy()
        return observations, infos


def unlabelled(image: Any) -> Example:
    shapes = ((len(WALLS), len(COLUMNS)), (len(FLAGS), len(COLUMNS)), len(COLUMNS), ())
    return Example(_grey_crop(image), *(np.full(shape, np.nan, np.float32) for shape in shapes))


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
    definition: str | Path | Mapping[str, Any] | EnvDefinition | None = None,
    render_mode: str | None = "rgb_array",
    **settings: Any,
) -> CarotidEnv:
    """The environment for a definition: a YAML file, its keys as a mapping, or by default `envs/default.yaml`'s.

    Keywords are laid over it: whole sections, as in `data={...}`, or single keys of `rules` and `reward`.
    """
    keys = definition.model_dump() if isinstance(definition, EnvDefinition) else expand(definition)
    sections = {key: name for name, kind in (("rules", Rules), ("reward", RewardSettings)) for key in kind.model_fields}
    for key, value in settings.items():
        if key not in (known := (*sections, *EnvDefinition.model_fields)):
            raise UsageError(unknown_name("setting", key, known))
        keys = merged(keys, {sections[key]: {key: value}} if key in sections else {key: value})
    return CarotidEnv(EnvDefinition.load(keys), render_mode)


def env(*definition: Any, **settings: Any) -> AECEnv:
    """The same game with the agents taking turns, in PettingZoo's AEC interface. It takes what `parallel_env` takes."""
    return parallel_to_aec(parallel_env(*definition, **settings))
