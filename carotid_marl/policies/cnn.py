"""The plain CNN that RLlib's own algorithms train on `mask` observations, so that their models measure without Ray."""

from torch import Tensor, nn

from carotid_marl.policies.mask_networks import MaskNetwork
from carotid_marl.policies.q_network import PolicySettings

FILTERS = [[16, 8, 4], [32, 4, 4], [32, 4, 4]]  # Channels, kernel and stride.
FEATURES, HIDDEN = 4 * 4 * 32, 256


class CnnAgent(nn.Module):
    def __init__(self, _: PolicySettings, actions: int) -> None:
        super().__init__()
        self.encoder, inputs = nn.Sequential(), 2
        for channels, kernel, stride in FILTERS:
            self.encoder.extend([nn.Conv2d(inputs, channels, kernel, stride, (kernel - stride) // 2), nn.ReLU()])
            inputs = channels
        self.head = nn.Sequential(nn.Linear(FEATURES, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, actions))

    def forward(self, state: Tensor, auxiliary: bool) -> Tensor:
        """It has one head, which stands for both."""
        return self.head(self.encoder(state).permute(0, 2, 3, 1).flatten(1)).expand(1 + auxiliary, -1, -1)


class CnnNetwork(MaskNetwork):
    agent = CnnAgent
    reads = ()
