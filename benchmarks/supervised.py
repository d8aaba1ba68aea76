"""The loop that trains every supervised rival, and three of them: two regressions and a heat map."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from carotid_marl.data.crop import CENTRE_SET, COLUMN_SETS, COLUMNS, KEYPOINTS, SIZE
from carotid_marl.env.rules import Rules, join_keypoints
from carotid_marl.policies.agents import median_row
from carotid_marl.policies.default import Encoder
from carotid_marl.policies.optimiser import ConvolutionMuon
from carotid_marl.policies.precision import half_precision
from carotid_marl.policies.q_network import PolicySettings
from carotid_marl.training.losses import side_losses

LEARNING_RATE, WEIGHT_DECAY = 0.012, 0.04  # For every learned method. The rate is its peak.
START = torch.tensor(Rules().start_rows).float()[:, None]


class Rival(nn.Module):
    def loss(self, images: Tensor, rows: Tensor, flags: Tensor) -> Tensor:
        raise NotImplementedError

    def rows(self, images: Tensor) -> np.ndarray:
        """(N, 3, 25)"""
        raise NotImplementedError


class HeatMap(Rival):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder(PolicySettings().widths)

    def loss(self, images: Tensor, rows: Tensor, flags: Tensor) -> Tensor:
        encoding = self.encoder.encode(images)
        return sum(
            side_losses(
                encoding.wall_logits,
                encoding.flag_logits,
                {"target": rows, "flags": flags, "near_adventitia": rows[:, 0] * torch.nan},
            )
        )

    def rows(self, images: Tensor) -> np.ndarray:
        return median_row(self.encoder.encode(images).wall_cdf[:, :3]).numpy()


class Points(Rival):
    """The agents' SE-ResNeXt stages, then two linear layers that give the 15 keypoints."""

    outputs = 3 * KEYPOINTS

    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder(PolicySettings().widths)
        self.head = nn.Sequential(nn.Flatten(), nn.LazyLinear(128), nn.ReLU(), nn.Linear(128, self.outputs))
        self(torch.zeros(2, SIZE, SIZE))

    def forward(self, images: Tensor) -> Tensor:
        x = self.encoder.first_layer(images)
        for stage in self.encoder.pyramid.stages:
            x = stage(x)
        return self.head(x / 8).float() * 10

    def keypoints(self, images: Tensor) -> Tensor:
        return self(images).view(-1, 3, KEYPOINTS) + START

    def loss(self, images: Tensor, rows: Tensor, flags: Tensor) -> Tensor:
        target = rows[..., CENTRE_SET::COLUMN_SETS]
        return (self.keypoints(images) - target.nan_to_num()).abs()[target.isfinite()].mean()

    def rows(self, images: Tensor) -> np.ndarray:
        return join_keypoints(self.keypoints(images), torch.tensor(COLUMNS).float()).numpy()


class Values(Points):
    """CALD and CIMT alone, returned as level walls that far apart."""

    outputs = 2

    def keypoints(self, images: Tensor) -> Tensor:
        return (functional.pad(self(images).cumsum(1), (1, 0))[..., None] + START).expand(-1, -1, KEYPOINTS)

    def loss(self, images: Tensor, rows: Tensor, flags: Tensor) -> Tensor:
        target = rows.diff(dim=1).nanmean(-1)
        return (self.keypoints(images)[..., 0].diff() - target.nan_to_num()).abs()[target.isfinite()].mean()


def train(rival: Rival, frames: list[np.ndarray], updates: int, rng: np.random.Generator) -> None:
    """On images, walls and flags, with the agents' optimiser and frames per update."""
    optimiser = ConvolutionMuon(rival.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, updates, pct_start=0.1, anneal_strategy="linear", cycle_momentum=False
    )
    for _ in range(updates):
        chosen = rng.integers(len(frames[0]), size=16)
        with half_precision(torch.device("cpu")):
            loss = rival.loss(*(torch.from_numpy(part[chosen]) for part in frames))
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(rival.parameters(), 2)
        optimiser.step()
        schedule.step()


@torch.inference_mode()
def predict(rival: Rival, crops: np.ndarray) -> np.ndarray:
    return np.concatenate([rival.eval().rows(part) for part in torch.from_numpy(crops).split(8)])
