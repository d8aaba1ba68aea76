"""Moves and stopping (Sections 4.3, 4.4 and 5.2), as pure functions of a batch of games."""

from functools import cache
from typing import NamedTuple

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

from carotid_marl.analysis.geometry import WALLS
from carotid_marl.data.crop import KEYPOINT_COLUMNS, KEYPOINTS, SIZE
from carotid_marl.settings import Settings


class Rules(Settings):
    steps_px: tuple[PositiveFloat, ...] = Field(default=(8, 2.5, 0.8, 0.25), min_length=1)
    stay_refines: bool = True  # "Stay" moves an agent to the next step size, and past the last one it is done.
    start_rows: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (80, 180, 190)
    max_steps: PositiveInt = 100
    test_max_steps: PositiveInt = 100
    test_oscillations: PositiveInt | None = None
    edge_ends_episode: bool = False  # Otherwise keypoints stop at the edge.
    single_agent: bool = False
    perpendicular: bool = True  # Otherwise CALD and CIMT are differences of row numbers.

    @property
    def agents(self) -> tuple[str, ...]:
        return ("all",) if self.single_agent else WALLS

    @property
    def actions(self) -> int:
        return 2 * KEYPOINTS * len(WALLS) // len(self.agents) + 1


class State(NamedTuple):
    rows: Tensor  # (N, 3, 5)
    level: Tensor  # (N, 3) index of each wall's step size.
    heading: Tensor  # (N, 3, 5) each keypoint's last move at this step size: -1 up, 1 down, 0 none.

    def select(self, games: Tensor) -> "State":
        return State(*(part.index_select(0, games) for part in self))


def start(rules: Rules, games: int, device: torch.device | None = None) -> State:
    rows = torch.tensor(rules.start_rows, device=device).float()[:, None].repeat(games, 1, KEYPOINTS)
    return State(rows, torch.zeros_like(rows[..., 0], dtype=torch.long), torch.zeros_like(rows))


@cache
def constant(values: tuple[float, ...], device: torch.device) -> Tensor:
    """Made once, since a step of a few games costs little more than its calls."""
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=torch.float32, device=device)


def step_size(rules: Rules, level: Tensor) -> Tensor:
    """(N, 3). An agent that is done keeps its last size."""
    return constant((*rules.steps_px, rules.steps_px[-1]), level.device).take(level)


def done(rules: Rules, state: State) -> Tensor:
    """(N, 3): the walls whose agent has finished."""
    return state.level == len(rules.steps_px)


def directions(rules: Rules, actions: Tensor) -> Tensor:
    """(N, agents) actions as (N, 3, 5) moves: action 2k is -1 for keypoint k, and 2k + 1 is 1."""
    chosen = functional.one_hot(actions, rules.actions).float()
    return (chosen[..., 1::2] - chosen[..., :-1:2]).view(-1, len(WALLS), KEYPOINTS)


def move(rules: Rules, state: State, actions: Tensor) -> State:
    playing = ~done(rules, state)
    direction = directions(rules, actions) * playing[..., None]
    rows = torch.addcmul(state.rows, direction, step_size(rules, state.level)[..., None]).clamp_(0, SIZE - 1)
    if not rules.stay_refines:
        return state._replace(rows=rows)
    refines = (actions == rules.actions - 1) & playing
    heading = (2 * direction + state.heading).sign_() * ~refines[..., None]
    return State(rows, state.level + refines, heading)


def allowed_actions(rules: Rules, state: State) -> Tensor:
    """(N, agents, actions). A policy never turns a keypoint back within one step size, so it cannot dither."""
    up, down = state.heading <= 0, state.heading >= 0
    if not rules.edge_ends_episode:
        up, down = up & (state.rows > 0), down & (state.rows < SIZE - 1)
    return functional.pad(torch.stack([up, down], -1).view(len(up), len(rules.agents), -1), (0, 1), value=True)


def at_edge(state: State) -> Tensor:
    """(N, 3)"""
    return ((state.rows <= 0) | (state.rows >= SIZE - 1)).any(-1)


def game_over(rules: Rules, state: State) -> Tensor:
    """(N,). All agents end together."""
    finished = done(rules, state).all(-1)
    return finished | at_edge(state).any(-1) if rules.edge_ends_episode else finished


def oscillating(history: Tensor, times: int) -> Tensor:
    """(N,), from (T, N, 3, 5) rows: every agent is back where it has stood `times` times before."""
    return ((history[:-1] == history[-1]).all(-1).sum(0) >= times).all(-1)


def join_keypoints(rows: Tensor, columns: Tensor) -> Tensor:
    """The poly-line through (..., 5) keypoints at `columns`, continued straight beyond its ends."""
    position = (columns - KEYPOINT_COLUMNS[0]) * KEYPOINTS / SIZE
    left = position.floor().clamp(0, KEYPOINTS - 2).long()
    return torch.lerp(rows[..., left], rows[..., left + 1], position - left)


def polyline_mask(rows: Tensor, columns: Tensor | None = None) -> Tensor:
    """(N, 256, 256) uint8: the three poly-lines, 3 px wide and 255 on 0 (Section 4.3). Or only some `columns` of it."""
    pixels = torch.arange(SIZE, device=rows.device).float()
    x = pixels if columns is None else columns.float()
    on_line = (join_keypoints(rows, x).round()[:, :, None] - pixels[:, None]).abs() <= 1
    between_ends = (x >= round(KEYPOINT_COLUMNS[0])) & (x <= round(KEYPOINT_COLUMNS[-1]))
    return (on_line.any(1) & between_ends).to(torch.uint8) * 255
