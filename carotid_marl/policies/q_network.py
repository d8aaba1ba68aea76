"""What every Q network offers, and the settings that choose one."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from carotid_marl.data.crop import CENTRE_SET
from carotid_marl.own_code import CodeName
from carotid_marl.settings import Settings


class PolicySettings(Settings):
    """`default` encodes the image once for all agents. The others give each agent an encoder of image plus mask."""

    network: Literal["default", "paper", "paper-bands", "cnn"] | CodeName = "default"
    widths: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (16, 32, 48, 64, 96)
    hidden: int = Field(default=48, ge=4)
    width: int = Field(default=64, ge=2, multiple_of=2)
    depths: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (3, 4, 6, 3)
    dropout: float = Field(default=0.2, ge=0, lt=1)
    options: dict[str, Any] = {}  # For a network of one's own.
    # Training sets these two.
    dueling: bool = False
    wall_map: bool = True  # Whether the default encoder's wall map and flags were trained.

    @property
    def own_code(self) -> bool:
        return ":" in self.network


class Encoding(NamedTuple):
    """What is worked out once per image."""

    features: Tensor  # Whatever the Q heads read.
    wall_logits: Tensor | None = None  # (N, 4, 25, 256): log-probability of each row, per wall and near adventitia.
    wall_cdf: Tensor | None = None  # (N, 4, 25, 257): probability that the wall lies above the top edge of each row.
    flag_logits: Tensor | None = None  # (N, 4, 25)


class Games(NamedTuple):
    """Which image, and which of its interleaved sets of columns, each game is played on."""

    frame: Tensor
    column_set: Tensor

    def select(self, games: Tensor) -> "Games":
        return Games(self.frame[games], self.column_set[games])


class QNetwork(nn.Module, ABC):
    """`heads(encoding, games, state, auxiliary)` gives (1 or 2, N, agents, actions): the primary Q-lists first.

    The target network is a copy of `heads`.
    """

    heads: nn.Module
    column_sets: tuple[int, ...] = (CENTRE_SET,)  # The sets of columns that it can play on.
    reads: ClassVar[tuple[str, ...]] = ("hidden", "options")  # The keys of `PolicySettings` that it heeds.

    @abstractmethod
    def encode(self, images: Tensor) -> Encoding: ...


def dueling_q(advantages: Tensor, value: Tensor) -> Tensor:
    """Wang et al. 2016, Eq. 9."""
    return value + advantages - advantages.mean(-1, keepdim=True)


def cosine_distance(primary: Tensor, auxiliary: Tensor) -> Tensor:
    """Eq. 5."""
    return 1 - torch.cosine_similarity(primary, auxiliary, dim=-1)
