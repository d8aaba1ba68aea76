"""The paper's design at a size that a CPU trains: narrow encoders that pool each keypoint's band on its own."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from carotid_marl.data.crop import KEYPOINTS, SIZE
from carotid_marl.env.rules import Rules
from carotid_marl.policies.mask_networks import MaskNetwork
from carotid_marl.policies.q_network import Encoding, PolicySettings, dueling_q
from carotid_marl.policies.seresnext import Block, conv_norm, grey_channels

COLUMNS_PER_BAND = 4  # They enter the stem as channels.
INPUT_COLUMNS = KEYPOINTS * COLUMNS_PER_BAND
ROW_STRIDES = (1, 2, 2, 2)
INPUT_CHANNELS = 3  # Two scalings of the image, and the mask.


class BandHead(nn.Module):
    """Two linear layers that all bands share. "Stay" is scored from the mean of the bands."""

    def __init__(self, inputs: int, hidden: int, actions: int, dueling: bool) -> None:
        super().__init__()
        self.dueling = dueling
        self.hidden, self.moves = nn.Linear(inputs, hidden), nn.Linear(hidden, (actions - 1) // KEYPOINTS)
        self.summary = nn.Linear(hidden, 1 + dueling)

    def forward(self, bands: Tensor) -> Tensor:
        hidden = self.hidden(bands).relu()
        moves = self.moves(hidden).unflatten(-1, (-1, 2)).transpose(1, 2).flatten(1)  # Wall, keypoint, direction.
        summary = self.summary(hidden.mean(1))
        q_values = torch.cat([moves, summary[:, :1]], 1)
        return dueling_q(q_values, summary[:, 1:]) if self.dueling else q_values


class BandAgent(nn.Module):
    def __init__(self, settings: PolicySettings, actions: int) -> None:
        super().__init__()
        widths = settings.widths
        self.stem = conv_norm(INPUT_CHANNELS * COLUMNS_PER_BAND, widths[0], (7, 1), (4, 1))
        self.stages = nn.Sequential(
            *(
                Block(fine, coarse, coarse, max(coarse // 32, 1), (stride, 1))
                for (fine, coarse), stride in zip(pairwise(widths), ROW_STRIDES, strict=True)
            )
        )
        self.primary, self.auxiliary = (
            BandHead(widths[-1], hidden, actions, settings.dueling)
            for hidden in (settings.hidden, settings.hidden // 2)
        )

    def forward(self, state: Tensor, auxiliary: bool) -> Tensor:
        by_band = state.permute(0, 2, 3, 1).reshape(len(state), SIZE, KEYPOINTS, -1).permute(0, 3, 1, 2)
        bands = self.stages(self.stem(by_band).relu_()).amax(2).mT
        return torch.stack([head(bands) for head in (self.primary, self.auxiliary)[: 1 + auxiliary]])


class PaperBandsNetwork(MaskNetwork):
    agent = BandAgent
    reads = ("widths", "hidden", "dueling")

    def __init__(self, settings: PolicySettings, rules: Rules) -> None:
        super().__init__(settings, rules, ((torch.arange(INPUT_COLUMNS) + 0.5) * SIZE / INPUT_COLUMNS).long())

    def encode(self, images: Tensor) -> Encoding:
        return Encoding(grey_channels(functional.adaptive_avg_pool1d(images.float(), INPUT_COLUMNS)))
