"""The optimisers that train the networks."""

import torch
from torch import Tensor

MOMENTUM = 0.9
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # Muon's coefficients (Jordan et al. 2024).
ADAM_RMS = 0.2  # The usual size of Adam's step, so that one learning rate serves both.
NARROW = 8  # Kernels with no more inputs or outputs than this, such as the output layer's, are left to AdamW.


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


class ConvolutionMuon(torch.optim.AdamW):
    """Muon for convolutions, which `torch.optim.Muon` does not take, and AdamW for the rest."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in group["params"]:
                if kernel.grad is not None and kernel.ndim == 4 and min(kernel.flatten(1).shape) > NARROW:
                    update = self._direction(kernel, kernel.grad)
                    kernel.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"])
                    kernel.grad = None  # AdamW then passes it by.
        super().step()

    def _direction(self, kernel: Tensor, gradient: Tensor) -> Tensor:
        state = self.state[kernel]
        if not state:  # In AdamW's form, so that either optimiser can restore the other's checkpoint.
            state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(kernel), exp_avg_sq=torch.zeros_like(kernel))
        ahead = gradient.lerp(state["exp_avg"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM).flatten(1)
        return orthogonalised(ahead).reshape(kernel.shape) * (ADAM_RMS * max(ahead.shape) ** 0.5)


OPTIMISERS = {"adamw": torch.optim.AdamW, "muon": ConvolutionMuon}
