"""An environment definition, as the files in `envs/` give it."""

from typing import Literal

from carotid_marl.data.data_settings import DataSettings
from carotid_marl.env.rewards import RewardSettings
from carotid_marl.env.rules import Rules
from carotid_marl.settings import Settings


class EnvDefinition(Settings):
    rules: Rules = Rules()
    reward: RewardSettings = RewardSettings()
    observation: Literal["keypoints", "mask"] = "keypoints"
    data: DataSettings = DataSettings()
