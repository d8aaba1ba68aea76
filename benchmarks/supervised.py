"""The supervised rivals: a U-Net (after Vila et al.), two regressions, and a heat map on the agents' encoder."""

from itertools import pairwise

import cv2
import numpy as np
import torch
from scipy import ndimage, signal
from torch import Tensor, nn
from torch.nn import functional

from carotid_marl.data.crop import CENTRE_SET, COLUMN_SETS, COLUMNS, KEYPOINTS, SIZE
from carotid_marl.env.rules import Rules, join_keypoints
from carotid_marl.policies.agents import median_row
from carotid_marl.policies.default import Encoder
from carotid_marl.policies.optimiser import ConvolutionMuon
from carotid_marl.policies.precision import ReLU, half_precision
from carotid_marl.policies.q_network import PolicySettings
from carotid_marl.policies.seresnext import conv_norm, grey_channels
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


class UNet(Rival):
    """Labels each pixel as above the lumen, lumen, intima-media or below. It keeps every row, and 96 columns."""

    WIDTHS, COLUMNS = (12, 24, 48, 96, 192), 96

    def __init__(self) -> None:
        super().__init__()

        def double(inputs: int, outputs: int) -> nn.Module:
            first, second = (conv_norm(channels, outputs, (3, 3)) for channels in (inputs, outputs))
            return nn.Sequential(*first, ReLU(), *second, ReLU())

        self.down = nn.ModuleList(double(*pair) for pair in pairwise((2, *self.WIDTHS)))
        self.up = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in pairwise(self.WIDTHS))
        self.merge = nn.ModuleList(double(2 * fine, fine) for fine in self.WIDTHS[:-1])
        self.output = nn.Conv2d(self.WIDTHS[0], 4, 1)

    def forward(self, images: Tensor) -> Tensor:
        narrow = np.stack(
            [cv2.resize(image, (self.COLUMNS, SIZE), interpolation=cv2.INTER_AREA) for image in images.numpy()]
        )
        x, skips = grey_channels(torch.from_numpy(narrow), self.output.weight.dtype).permute(0, 3, 1, 2), []
        for level, block in enumerate(self.down):
            x = block(functional.max_pool2d(x, 2) if level else x)
            skips.append(x)
        for level in reversed(range(len(self.up))):
            x = self.merge[level](torch.cat([self.up[level](x), skips[level]], 1))
        return self.output(x).float()

    def loss(self, images: Tensor, rows: Tensor, flags: Tensor) -> Tensor:
        """Cross-entropy on each pixel's exact share of each class, plus Dice for the thin wall."""
        dense = functional.interpolate(rows, self.COLUMNS, mode="linear")
        known = dense.isfinite().all(1, keepdim=True)[:, None]
        below = (torch.arange(SIZE)[:, None] + 0.5 - dense.nan_to_num()[:, :, None]).clamp(0, 1)
        shares = (functional.pad(below, (0, 0, 0, 0, 1, 0), value=1) - functional.pad(below, (0, 0, 0, 0, 0, 1))).clamp(
            min=0
        ) * known
        logits = self(images).log_softmax(1)
        chance = logits.exp() * known
        dice = 2 * (chance * shares).sum((0, 2, 3)) / (chance.square() + shares.square()).sum((0, 2, 3)).clamp(min=1)
        return -(shares * logits).sum(1).mean() + 1 - dice.mean()

    def rows(self, images: Tensor) -> np.ndarray:
        return np.stack([self._walls(chances) for chances in self(images).softmax(1).numpy()])

    def _walls(self, chances: np.ndarray) -> np.ndarray:
        """The largest artery, with its holes filled, sub-pixel edges from the soft masks, and smoothing along it."""
        labels, _ = ndimage.label(chances[1] + chances[2] > 0.5)
        artery = labels == 1 + np.bincount(labels.ravel(), minlength=2)[1:].argmax()
        found = np.flatnonzero(artery.any(0))
        if len(found) < 9:
            return np.tile(START.numpy(), len(COLUMNS))
        top, bottom = artery.argmax(0), SIZE - artery[::-1].argmax(0)
        depth = np.arange(SIZE)[:, None]
        nw = top - 4.5 + (chances[0] * ((depth >= top - 4) & (depth < top + 4))).sum(0)
        ma = bottom + 3.5 - (chances[3] * ((depth >= bottom - 4) & (depth < bottom + 4))).sum(0)
        li = ma - (chances[2] * ((depth > (top + bottom) / 2) & (depth < bottom + 4))).sum(0)
        x = (found + 0.5) * SIZE / self.COLUMNS - 0.5
        smooth = (signal.savgol_filter(ndimage.median_filter(wall[found], 7), 9, 2) for wall in (nw, li, ma))
        return np.stack([np.interp(COLUMNS, x, wall) for wall in smooth])


RIVALS = {"unet": UNet, "points": Points, "values": Values, "heat-map": HeatMap}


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
