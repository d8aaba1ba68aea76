"""The default Q network: the image is encoded once, and the heads read the features at their keypoints."""

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from carotid_marl.analysis.geometry import LI, MA, WALLS
from carotid_marl.data.crop import COLUMN_SETS, COLUMNS, KEYPOINTS, SIZE
from carotid_marl.env.rewards import line_angle, line_residual
from carotid_marl.env.rules import Rules, State, constant, step_size
from carotid_marl.policies.added_outputs import OutputLayer
from carotid_marl.policies.precision import relu_
from carotid_marl.policies.q_network import Encoding, Games, PolicySettings, QNetwork, dueling_q
from carotid_marl.policies.seresnext import Pyramid, conv_norm, grey_channels

SUBCOLUMNS = 4  # Image columns kept per contour column. They enter the stem as channels.
PROBES = (-1.5, -0.5, 0.5, 1.5)  # Where a keypoint looks, in steps from itself.
# BLAS rounds the last rows of a ragged batch otherwise. In whole blocks, a game's values do not depend on the others.
GAME_BLOCK = 16


class Encoder(nn.Module):
    """Full resolution in depth, and one feature column per contour point."""

    pool: Tensor

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        block = SIZE // SUBCOLUMNS  # The pooling weights repeat this often, so one block of them serves.
        pool = cv2.resize(np.eye(block), (block, len(COLUMNS)), interpolation=cv2.INTER_AREA)
        self.register_buffer("pool", torch.tensor(pool).float()[..., None, None], persistent=False)
        self.stem = conv_norm(2 * SUBCOLUMNS, widths[0], (7, 3))
        self.pyramid = Pyramid(widths, [(2, 1), (2, 2), (2, 2), (4, 2)], merge=(3, 1))
        self.output = OutputLayer(widths[0], 3 + 4 + 1)  # The walls, the flags, and the near adventitia.

    def first_layer(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):
            blocks = images.float().unflatten(2, (SUBCOLUMNS, -1)).permute(0, 3, 1, 2)
            pooled = functional.conv2d(blocks, self.pool).permute(0, 2, 3, 1).flatten(2)  # Faster than a product.
            x = grey_channels(pooled, self.output.weight.dtype).view(len(images), SIZE, len(COLUMNS), -1)
        return relu_(self.stem(x.permute(0, 3, 1, 2)))

    def forward(self, images: Tensor) -> Tensor:
        return self.pyramid(self.first_layer(images))

    def encode(self, images: Tensor) -> Encoding:
        features = self(images)
        output = self.output(features).transpose(2, 3).contiguous().float()
        logits = output[:, [0, 1, 2, 7]].log_softmax(-1)
        chance = logits.detach().clamp(min=-30).exp_()
        flags = torch.cat([(chance[:, :3] * output[:, 3:6]).sum(-1), output[:, 6:7].amax(-1)], 1)
        features = features.float() if features.requires_grad else features  # Many small gradients add up in them.
        return Encoding(features.permute(0, 2, 3, 1), logits, functional.pad(chance.cumsum(-1), (1, 0)), flags)


class PerWall(nn.Module):
    """A linear layer with its own weights for each wall: (3, n, inputs) to (3, n, outputs)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(len(WALLS), inputs, outputs) / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(len(WALLS), 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        if self.weight.shape[-1] <= 2:  # BLAS is several times faster with the long side last.
            return torch.baddbmm(self.bias.mT, self.weight.mT.contiguous(), x.mT).mT.contiguous()
        return torch.baddbmm(self.bias, x, self.weight)


class QHead(nn.Module):
    """Scores each keypoint's two moves, and "stay", given a summary of all the agent's keypoints."""

    def __init__(self, inputs: int, first: int, second: int, single_agent: bool, dueling: bool) -> None:
        super().__init__()
        self.single_agent, self.dueling = single_agent, dueling
        self.body = nn.Sequential(PerWall(inputs, first), nn.ReLU(True), PerWall(first, second), nn.ReLU(True))
        self.moves = PerWall(second, 2)
        self.summary = PerWall(second, 2 + dueling)  # The value that all moves share, Q(stay), and a dueling head's V.

    def forward(self, readings: Tensor) -> Tensor:
        games = readings.shape[1]
        hidden = self.body(readings.flatten(1, 2))
        summary = self.summary(hidden.unflatten(1, (games, KEYPOINTS)).amax(2)).transpose(0, 1)
        moves = self.moves(hidden).view(len(WALLS), games, -1).transpose(0, 1)
        if self.single_agent:
            summary, moves = summary.mean(1, keepdim=True), moves.reshape(games, 1, -1)
        q_values = torch.cat([moves + summary[..., :1], summary[..., 1:2]], -1)
        return dueling_q(q_values, summary[..., 2:]) if self.dueling else q_values


class Heads(nn.Module):
    def __init__(self, settings: PolicySettings, rules: Rules) -> None:
        super().__init__()
        self.rules = rules
        inputs, hidden = settings.widths[0] + len(PROBES) + 8, settings.hidden
        self.primary = QHead(inputs, hidden, hidden * 2 // 3, rules.single_agent, settings.dueling)
        self.auxiliary = QHead(inputs, hidden * 2 // 3, hidden // 2, rules.single_agent, settings.dueling)

    def forward(self, encoding: Encoding, games: Games, state: State, auxiliary: bool = False) -> Tensor:
        readings, count = self._read(encoding, games, state), len(state.rows)
        if count % GAME_BLOCK:
            readings = functional.pad(readings, (0, 0, 0, 0, 0, -count % GAME_BLOCK))
        return torch.stack([head(readings) for head in (self.primary, self.auxiliary)[: 1 + auxiliary]])[:, :count]

    def _read(self, encoding: Encoding, games: Games, state: State) -> Tensor:
        """(3, N, 5, inputs): the image at each keypoint, and the geometry of all three lines."""
        assert encoding.wall_cdf is not None
        rows, device = state.rows.transpose(0, 1).contiguous(), state.rows.device
        step = step_size(self.rules, state.level).T[..., None]
        keypoint, frame = torch.arange(KEYPOINTS, device=device), games.frame[:, None]
        column = keypoint * COLUMN_SETS + games.column_set[:, None]

        cell = (frame * SIZE + rows.round().long()) * len(COLUMNS) + column
        features = encoding.features.flatten(0, 2).index_select(0, cell.flatten()).view(*rows.shape, -1)

        probe = (rows + 0.5 + step * constant(PROBES, device).view(-1, 1, 1, 1)).clamp_(0, SIZE - 0.001)
        wall = torch.arange(len(WALLS), device=device).view(-1, 1, 1)
        maps = encoding.wall_cdf.shape[1]
        index = (probe.long() + ((frame * maps + wall) * len(COLUMNS) + column) * (SIZE + 1)).flatten()
        cdf = encoding.wall_cdf.flatten()
        above = torch.lerp(cdf.index_select(0, index), cdf[1:].index_select(0, index), probe.frac().flatten())

        residual, angle = line_residual(rows), line_angle(rows)
        geometry = (
            (residual / step).clamp(-1.5, 1.5),
            (residual / 3).clamp(-2, 2),
            (angle[LI] - angle[MA]).clamp(-1, 1)[:, None] * (keypoint - 2),
            ((rows[MA] - rows[LI]) / 16).clamp(-2, 3),
            (rows[LI] - rows[0]) / 50 - 2,
            step.log() / 2,
            state.level.T.eq(len(self.rules.steps_px) - 1)[..., None].float(),
            state.heading.transpose(0, 1),
        )
        scalars = torch.stack([*(4 * above - 2).view_as(probe), *(part.expand_as(rows) for part in geometry)])
        return torch.cat([features.float(), scalars.permute(1, 2, 3, 0)], -1)


class DefaultNetwork(QNetwork):
    column_sets = tuple(range(COLUMN_SETS))
    reads = ("widths", "hidden", "dueling", "wall_map")

    def __init__(self, settings: PolicySettings, rules: Rules) -> None:
        super().__init__()
        self.encoder = Encoder(settings.widths)
        self.heads = Heads(settings, rules)
        self.wall_map = settings.wall_map

    def encode(self, images: Tensor) -> Encoding:
        encoding = self.encoder.encode(images)
        return encoding if self.wall_map else encoding._replace(wall_logits=None, flag_logits=None)
