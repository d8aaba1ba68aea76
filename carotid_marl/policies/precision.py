"""Half precision, where it pays."""

import torch
from torch import Tensor, nn


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def half_precision(device: torch.device, wanted: bool = True) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted and has_bfloat16(device))


def relu_(x: Tensor) -> Tensor:
    """In place. A float has the sign of the integer with the same bits, and a CPU clamps those without converting."""
    if x.dtype != torch.bfloat16 or x.requires_grad:
        return x.relu_()
    x.view(torch.int16).clamp_min_(0)
    return x


class ReLU(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return relu_(x)
