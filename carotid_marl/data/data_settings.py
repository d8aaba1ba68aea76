"""The `data` part of an environment definition."""

from pathlib import Path

from pydantic import Field

from carotid_marl.data.examples import CropSettings
from carotid_marl.data.simulator.ranges import Chance, SimSettings
from carotid_marl.settings import Settings


class DataSettings(Settings):
    simulator: SimSettings = SimSettings()
    crops: CropSettings = CropSettings()
    labels: Path | None = None  # A label table or a labelled folder. Without it every frame is simulated.
    method: str = "Manual-A1"  # Whose tracings to use, in a CUBS folder.
    store: Path = Path("runs/prepared")  # Where the prepared frames and the split are kept.
    split: Path | None = None  # A table of patient and split, in place of the two shares.
    validation_share: float = Field(default=0.15, gt=0, lt=1)  # Of the patients.
    test_share: float = Field(default=0, ge=0, lt=1)
    simulated_share: Chance = 0.3  # Of the training frames, beside `labels`.
    augment: bool = True
