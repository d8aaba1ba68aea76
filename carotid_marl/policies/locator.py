"""The network that marks the common carotid's lumen in a whole picture."""

import cv2
import numpy as np
from torch import Tensor, nn

from carotid_marl.policies.added_outputs import OutputLayer
from carotid_marl.policies.seresnext import Pyramid, conv_norm, grey_channels

INPUT_ROWS, INPUT_COLUMNS = 192, 96
MAP_ROWS, MAP_COLUMNS = 96, 32


def shrink(image: np.ndarray) -> np.ndarray:
    """Any picture, whatever its shape, at the locator's input size."""
    return cv2.resize(image, (INPUT_COLUMNS, INPUT_ROWS), interpolation=cv2.INTER_AREA)


class Locator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = conv_norm(2, 16, (5, 5), (INPUT_ROWS // MAP_ROWS, INPUT_COLUMNS // MAP_COLUMNS))
        self.pyramid = Pyramid((16, 32, 48, 64, 96), [(2, 2)] * 4, merge=(3, 3))
        self.output = OutputLayer(16, 3)

    def forward(self, images: Tensor) -> Tensor:
        """(N, 3, 96, 32) logits: the artery's lumen, the part of it that is the bulb, and votes for "upside down"."""
        return self.output(self.pyramid(self.stem(grey_channels(images).permute(0, 3, 1, 2)).relu_()))
