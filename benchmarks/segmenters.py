"""Table 1's networks that label pixels. As in the paper, all but the U-Net stand on the agents' SE-ResNeXt."""

from itertools import pairwise

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.classical import settled_snake
from benchmarks.post_processing import walls_of_edges, walls_of_regions
from benchmarks.supervised import Rival
from carotid_marl.data.crop import SIZE
from carotid_marl.policies.default import Encoder
from carotid_marl.policies.precision import ReLU
from carotid_marl.policies.q_network import PolicySettings
from carotid_marl.policies.seresnext import Pair, Pyramid, conv_norm, grey_channels

WIDTHS = PolicySettings().widths
REGIONS = 4  # Above the lumen, lumen, intima-media, and below.


def _layer(inputs: int, outputs: int, size: int, dilation: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, padding="same", dilation=(dilation, 1), bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), ReLU())


def _resized(x: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(x, like.shape[2:], mode="bilinear")


def _backbone(strides: list[Pair]) -> Encoder:
    encoder = Encoder(WIDTHS)
    encoder.pyramid = Pyramid(WIDTHS, strides, merge=(3, 1))
    return encoder


class Segmenter(Rival):
    """`forward` gives (N, REGIONS, 256, columns) logits."""

    def loss(self, images: Tensor, rows: Tensor, flags: Tensor) -> Tensor:
        """Cross-entropy on each pixel's exact share of each class, plus Dice for the thin wall."""
        logits = self(images).float().log_softmax(1)
        dense = functional.interpolate(rows, logits.shape[-1], mode="linear")
        known = dense.isfinite().all(1, keepdim=True)[:, None]
        below = (torch.arange(SIZE)[:, None] + 0.5 - dense.nan_to_num()[:, :, None]).clamp(0, 1)
        shares = functional.pad(below, (0, 0, 0, 0, 1, 0), value=1) - functional.pad(below, (0, 0, 0, 0, 0, 1))
        shares, chance = shares.clamp(min=0) * known, logits.exp() * known
        dice = 2 * (chance * shares).sum((0, 2, 3)) / (chance.square() + shares.square()).sum((0, 2, 3)).clamp(min=1)
        return -(shares * logits).sum(1).mean() + 1 - dice.mean()

    def rows(self, images: Tensor) -> np.ndarray:
        return np.stack([walls_of_regions(chances) for chances in self(images).float().softmax(1).numpy()])


class UNet(Segmenter):
    """Ronneberger et al. 2015. It keeps every row, and 96 columns."""

    WIDTHS, COLUMNS = (12, 24, 48, 96, 192), 96

    def __init__(self) -> None:
        super().__init__()

        def double(inputs: int, outputs: int) -> nn.Module:
            first, second = (conv_norm(channels, outputs, (3, 3)) for channels in (inputs, outputs))
            return nn.Sequential(*first, ReLU(), *second, ReLU())

        self.down = nn.ModuleList(double(*pair) for pair in pairwise((2, *self.WIDTHS)))
        self.up = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in pairwise(self.WIDTHS))
        self.merge = nn.ModuleList(double(2 * fine, fine) for fine in self.WIDTHS[:-1])
        self.output = nn.Conv2d(self.WIDTHS[0], REGIONS, 1)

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
        return self.output(x)


class UShaped(Segmenter):
    """Vila et al. 2020, as the paper ran it."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.output = Encoder(WIDTHS), nn.Conv2d(WIDTHS[0], REGIONS, 1)

    def forward(self, images: Tensor) -> Tensor:
        return self.output(self.encoder(images))


class DeepLab(Segmenter):
    """DeepLabv3+ (Chen et al. 2018). For so thin a wall, its strides are half the usual ones."""

    RATES, INNER, DETAIL = (2, 4, 8), 32, 16

    def __init__(self) -> None:
        super().__init__()
        self.encoder = _backbone([(2, 1), (2, 2), (2, 2), (1, 1)])
        self.atrous = nn.ModuleList(_layer(WIDTHS[-1], self.INNER, 3, rate) for rate in self.RATES)
        self.local, self.overall = (_layer(WIDTHS[-1], self.INNER, 1) for _ in range(2))
        self.context = _layer((len(self.RATES) + 2) * self.INNER, self.INNER, 1)
        self.detail = _layer(WIDTHS[1], self.DETAIL, 1)
        self.decoder = nn.Sequential(
            _layer(self.INNER + self.DETAIL, self.INNER, 3),
            _layer(self.INNER, self.INNER, 3),
            nn.Conv2d(self.INNER, REGIONS, 1),
        )

    def forward(self, images: Tensor) -> Tensor:
        first, *later = self.encoder.pyramid.stages
        x = fine = first(full := self.encoder.first_layer(images))
        for stage in later:
            x = stage(x)
        overall = _resized(self.overall(x.mean((2, 3), keepdim=True)), x)
        x = self.context(torch.cat([self.local(x), overall, *(branch(x) for branch in self.atrous)], 1))
        return _resized(self.decoder(torch.cat([_resized(x, fine), self.detail(fine)], 1)), full)


class PSPNet(Segmenter):
    """Zhao et al. 2017. For so thin a wall, its stride is half the usual one."""

    BINS = (1, 2, 3, 6)

    def __init__(self) -> None:
        super().__init__()
        self.encoder, deep = _backbone([(2, 1), (2, 2), (1, 1), (1, 1)]), WIDTHS[-1]
        self.pools = nn.ModuleList(
            nn.Sequential(nn.AdaptiveAvgPool2d(bins), _layer(deep, deep // len(self.BINS), 1)) for bins in self.BINS
        )
        self.head = nn.Sequential(_layer(2 * deep, 32, 3), nn.Conv2d(32, REGIONS, 1))

    def forward(self, images: Tensor) -> Tensor:
        x = full = self.encoder.first_layer(images)
        for stage in self.encoder.pyramid.stages:
            x = stage(x)
        return _resized(self.head(torch.cat([x, *(_resized(pool(x), x) for pool in self.pools)], 1)), full)


class EdgeClassifier(Rival):
    """After Menchón-Lara et al. 2014: whether each pixel is on a wall, then post-processing."""

    EDGE_WEIGHT = 10.0  # Edge pixels are rare.

    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.output = Encoder(WIDTHS), nn.Conv2d(WIDTHS[0], 3, 1)
        nn.init.constant_(self.output.bias, -3)

    def forward(self, images: Tensor) -> Tensor:
        return self.output(self.encoder(images)).float()

    def loss(self, images: Tensor, rows: Tensor, flags: Tensor) -> Tensor:
        on_edge = (1 - (torch.arange(SIZE)[:, None] - rows.nan_to_num()[:, :, None]).abs() / 2).clamp(min=0)
        known, weight = rows.isfinite()[:, :, None].float(), torch.tensor(self.EDGE_WEIGHT)
        return 10 * functional.binary_cross_entropy_with_logits(self(images), on_edge, known, pos_weight=weight)

    def rows(self, images: Tensor) -> np.ndarray:
        return np.stack([self.walls(chances) for chances in self(images).sigmoid().numpy()])

    def walls(self, chances: np.ndarray) -> np.ndarray:
        return walls_of_edges(chances)


class EdgeSnakes(EdgeClassifier):
    """After Shin et al. 2016: snakes settle on the same network's edges."""

    def walls(self, chances: np.ndarray) -> np.ndarray:
        starts = walls_of_edges(chances)
        edges = (cv2.resize(cv2.GaussianBlur(chance, (1, 5), 1), (SIZE, SIZE)) for chance in chances)
        return np.stack([settled_snake(*pair, stiffness=0.1, damping=1) for pair in zip(starts, edges, strict=True)])
