import pytest
import torch
from torch import nn

from carotid_marl.policies.optimiser import ConvolutionMuon, orthogonalised


@pytest.mark.parametrize("shape", [(16, 144), (96, 64), (32, 32)])
def test_orthogonalising_keeps_the_directions_and_evens_their_sizes(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    result = left.T @ orthogonalised(left * torch.logspace(-6, -7.5, min(shape)) @ right) @ right.T
    assert result.diag().min() > 0.6
    assert result.diag().max() < 1.25
    assert (result - result.diag().diag()).abs().max() < 1e-3


def test_muon_steps_like_torchs_for_convolutions_and_like_adamw_for_the_rest():
    torch.manual_seed(0)
    ours = nn.Conv2d(8, 16, 3)
    kernel, bias = nn.Parameter(ours.weight.detach().flatten(1).clone()), nn.Parameter(ours.bias.detach().clone())
    options = {"lr": 0.01, "weight_decay": 0.1}
    optimisers = (
        ConvolutionMuon(ours.parameters(), **options),
        torch.optim.Muon([kernel], momentum=0.9, adjust_lr_fn="match_rms_adamw", **options),
        torch.optim.AdamW([bias], **options),
    )
    for _ in range(3):
        ours.weight.grad, ours.bias.grad = torch.randn_like(ours.weight), torch.randn_like(bias)
        kernel.grad, bias.grad = ours.weight.grad.flatten(1).clone(), ours.bias.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    torch.testing.assert_close(ours.weight.flatten(1), kernel, atol=5e-4, rtol=0)  # torch's works in bfloat16.
    torch.testing.assert_close(ours.bias, bias)
