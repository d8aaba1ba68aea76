"""Where an environment's frames come from."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from carotid_marl.data.data_settings import DataSettings
from carotid_marl.data.examples import Example, simulated_example, stack

if TYPE_CHECKING:
    from carotid_marl.data.store import FrameStore

VALIDATION_SEED = (0, 0, 0, 1)  # Longer than any training seed, so never the same.


class ExampleSource:
    def __init__(self, settings: DataSettings) -> None:
        self.settings = settings

    @cached_property
    def store(self) -> "FrameStore":
        from carotid_marl.data.store import FrameStore  # Simulated training needs no scan readers.

        return FrameStore.prepare(self.settings)

    def draw(self, rng: Generator) -> Example:
        settings = self.settings
        if settings.labels is None or rng.random() < settings.simulated_share:
            return simulated_example(rng, settings.simulator, settings.crops)
        return self.store.draw(rng, settings.crops, settings.augment)

    def validation(self, frames: int) -> Example:
        """The same held-out crops every time: the validation patients', or else simulated ones."""
        rng = np.random.default_rng(VALIDATION_SEED)
        crops = self.settings.crops.model_copy(update={"no_artery": 0, "calipers": 0})
        if self.settings.labels is None:
            return stack([simulated_example(rng, self.settings.simulator, crops) for _ in range(frames)])
        return stack(self.store.validation(rng, crops, frames))
