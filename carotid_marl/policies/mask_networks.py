"""Q networks on the paper's state (Section 4.3): each agent encodes the image and the poly-line mask at every step."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from carotid_marl.env.rules import Rules, State, polyline_mask
from carotid_marl.policies.q_network import Encoding, Games, PolicySettings, QNetwork


class Agents(nn.ModuleList):
    """Each agent maps (N, channels, 256, columns), with the mask last, to (1 or 2, N, actions)."""

    columns: Tensor | None  # Those of the mask that they see. By default all.

    def forward(self, encoding: Encoding, games: Games, state: State, auxiliary: bool = False) -> Tensor:
        return self.on_mask(encoding.features[games.frame], polyline_mask(state.rows, self.columns), auxiliary)

    def on_mask(self, image: Tensor, mask: Tensor, auxiliary: bool) -> Tensor:
        stacked = torch.cat([image, mask[..., None] / 255], -1).permute(0, 3, 1, 2)
        return torch.stack([agent(stacked, auxiliary) for agent in self], 2).float()


class MaskNetwork(QNetwork):
    heads: Agents
    agent: Callable[[PolicySettings, int], nn.Module]  # From the settings and the number of actions.

    def __init__(self, settings: PolicySettings, rules: Rules, columns: Tensor | None = None) -> None:
        super().__init__()
        self.heads = Agents(self.agent(settings, rules.actions) for _ in rules.agents)
        self.heads.register_buffer("columns", columns, persistent=False)

    def encode(self, images: Tensor) -> Encoding:
        return Encoding(images[..., None] / 255)

    def on_observation(self, stacked: Tensor, auxiliary: bool) -> Tensor:
        """The Q-lists for the environment's `mask` observations, (N, 256, 256, 2)."""
        image, mask = stacked.unbind(-1)
        seen = mask if self.heads.columns is None else mask[..., self.heads.columns]
        return self.heads.on_mask(self.encode(image).features, seen, auxiliary)
