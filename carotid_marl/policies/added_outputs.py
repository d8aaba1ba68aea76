"""Weights that were stored before a network gained an output."""

from typing import Any

from torch import Tensor, nn


def zero_filled(stored: Tensor, like: Tensor) -> Tensor:
    """With zeros for the outputs that it lacks."""
    if not stored.ndim or len(stored) >= len(like) or stored.shape[1:] != like.shape[1:]:
        return stored
    filled = stored.new_zeros(like.shape)
    filled[: len(stored)] = stored
    return filled


class OutputLayer(nn.Conv2d):
    """A 1×1 convolution. An output that its stored weights lack is 0 everywhere, which claims nothing."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 1)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:  # type: ignore[override]
        for name, parameter in self.named_parameters(prefix.rstrip(".")):
            if name in state_dict:
                state_dict[name] = zero_filled(state_dict[name], parameter)
        super()._load_from_state_dict(state_dict, prefix, *rest)
