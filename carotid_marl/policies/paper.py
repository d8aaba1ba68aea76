"""The paper's Q network (Section 4.2): each agent encodes the image and the mask at every step."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from carotid_marl.errors import UsageError
from carotid_marl.policies.mask_networks import MaskNetwork
from carotid_marl.policies.q_network import PolicySettings, dueling_q
from carotid_marl.policies.seresnext import SEResNeXt50

IMAGENET_MEAN, IMAGENET_SD = 0.449, 0.226


class Agent(nn.Module):
    def __init__(self, settings: PolicySettings, actions: int) -> None:
        super().__init__()
        self.encoder, self.dueling = SEResNeXt50(2, settings.width, settings.depths), settings.dueling
        self.primary, self.auxiliary = (
            nn.Sequential(
                nn.Dropout(settings.dropout),
                nn.Linear(self.encoder.channels, hidden),
                nn.ReLU(),
                nn.Linear(hidden, actions + settings.dueling),
            )
            for hidden in (settings.hidden, settings.hidden // 2)
        )

    def forward(self, state: Tensor, auxiliary: bool) -> Tensor:
        pooled = self.encoder((state - IMAGENET_MEAN) / IMAGENET_SD).mean((2, 3))
        outputs = torch.stack([head(pooled) for head in (self.primary, self.auxiliary)[: 1 + auxiliary]])
        return dueling_q(outputs[..., :-1], outputs[..., -1:]) if self.dueling else outputs


class PaperNetwork(MaskNetwork):
    agent = Agent
    reads = ("width", "depths", "hidden", "dropout", "dueling")

    def load_imagenet(self, path: Path) -> None:
        """Starts each encoder from timm's `seresnext50_32x4d`, as a safetensors or torch file."""
        weights = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        weights = {name: value for name, value in weights.items() if not name.startswith("fc.")}
        try:
            # A grey image in both channels then responds as it would in all three.
            weights["conv1.weight"] = weights["conv1.weight"].sum(1, keepdim=True).repeat(1, 2, 1, 1) / 2
            for encoder in self.modules():
                if isinstance(encoder, SEResNeXt50):
                    encoder.load_state_dict(weights)
        except (KeyError, RuntimeError) as error:
            raise UsageError(f"{path} does not fit this policy's SE-ResNeXt: {str(error)[:200]}") from error
