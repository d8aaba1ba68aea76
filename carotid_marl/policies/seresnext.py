"""SE-ResNeXt (Hu et al. 2018; Xie et al. 2017), with timm's parameter names."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from carotid_marl.policies.precision import ReLU, relu_

Pair = tuple[int, int]


def conv_norm(inputs: int, outputs: int, kernel: Pair, stride: Pair = (1, 1)) -> nn.Sequential:
    padding = (kernel[0] // 2, kernel[1] // 2)
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False), nn.BatchNorm2d(outputs))


class SqueezeExcite(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fc1 = nn.Conv2d(channels, max(channels // 16, 8), 1)
        self.fc2 = nn.Conv2d(self.fc1.out_channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        """The gate for each channel."""
        mean = x.sum((2, 3), keepdim=True) / x.shape[2:].numel()  # `mean` would copy a bfloat16 map to float32.
        return self.fc2(self.fc1(mean).relu()).sigmoid()


class Block(nn.Module):
    """Split, transform, merge, then squeeze and excite, around a shortcut."""

    def __init__(self, inputs: int, inner: int, outputs: int, groups: int, stride: Pair, rows: int = 3) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv_norm(inputs, inner, (1, 1))
        self.conv2 = nn.Conv2d(inner, inner, (rows, 3), stride, (rows // 2, 1), groups=groups, bias=False)
        self.bn2 = nn.BatchNorm2d(inner)
        self.conv3, self.bn3 = conv_norm(inner, outputs, (1, 1))
        self.se = SqueezeExcite(outputs)
        same_shape = inputs == outputs and stride == (1, 1)
        self.downsample = nn.Identity() if same_shape else conv_norm(inputs, outputs, (1, 1), stride)

    def forward(self, x: Tensor) -> Tensor:
        y = relu_(self.bn1(self.conv1(x)))
        y = relu_(self.bn2(self.conv2(y)))
        y = self.bn3(self.conv3(y))
        gate = self.se(y).expand_as(y[:, :, :1]).contiguous(memory_format=torch.channels_last)  # Whole rows vectorise.
        return relu_(torch.addcmul(self.downsample(x), y, gate))


class SEResNeXt50(nn.Module):
    """The 32×4d network at `width` 64, without its classifier."""

    def __init__(self, inputs: int, width: int, depths: Sequence[int]) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv_norm(inputs, width, (7, 7), (2, 2))
        self.channels = width
        for stage, depth in enumerate(depths):
            blocks, inner = nn.Sequential(), 2 * width * 2**stage
            for index in range(depth):
                stride = (2, 2) if stage and not index else (1, 1)
                blocks.append(Block(self.channels, inner, 2 * inner, width // 2, stride))
                self.channels = 2 * inner
            self.add_module(f"layer{stage + 1}", blocks)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(self.bn1(self.conv1(x)).relu_(), 3, 2, 1)
        for name, stage in self.named_children():
            x = stage(x) if name.startswith("layer") else x
        return x


def _add_enlarged(fine: Tensor, coarse: Tensor) -> Tensor:
    """Nearest-neighbour. The rows divide evenly, so broadcasting repeats them without a copy."""
    rows, columns = coarse.shape[2], fine.shape[3]
    if coarse.shape[3] != columns:
        coarse = functional.interpolate(coarse, (rows, columns), mode="nearest-exact")
    return (fine.unflatten(2, (rows, -1)) + coarse[:, :, :, None]).flatten(2, 3)


class Pyramid(nn.Module):
    """Four SE-ResNeXt stages and a top-down path back to the input's resolution and channels."""

    def __init__(self, widths: Sequence[int], strides: Sequence[Pair], merge: Pair) -> None:
        super().__init__()
        self.stages, self.lateral, self.merge = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for (fine, coarse), stride in zip(pairwise(widths), strides, strict=True):
            block = Block(coarse, coarse, coarse, max(coarse // 16, 1), (1, 1), rows=5)
            self.stages.append(nn.Sequential(*conv_norm(fine, coarse, (3, 3), stride), ReLU(), block))
            self.lateral.append(nn.Conv2d(coarse, fine, 1))
            self.merge.append(conv_norm(fine, fine, merge))

    def forward(self, x: Tensor) -> Tensor:
        levels = []
        for stage in self.stages:
            levels.append(x)
            x = stage(x)
        for index, fine in reversed(list(enumerate(levels))):
            x = relu_(self.merge[index](_add_enlarged(fine, self.lateral[index](x))))
        return x


def fold_batch_norms(network: nn.Module) -> None:
    """For inference: folds each batch norm into the convolution that is declared just before it."""
    for module in list(network.eval().modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(module.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(module, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(module, norm_name, nn.Identity())


def grey_channels(images: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """(..., H, W) grey levels to (..., H, W, 2), standardised. The square root lifts faint echoes."""
    scaled = images / 255
    views = (functional.layer_norm(view, view.shape[-2:], eps=0.002) for view in (scaled, scaled.sqrt()))
    return torch.view_as_real(torch.complex(*views)).to(dtype)  # Interleaves them faster than `stack`.
