"""Writing a model folder from a network in training."""

import math
import shutil
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import save_file

from carotid_marl.policies.model import AGENTS, CARD, LOCATOR, Description, model_folder

CARD_TEXT = """\
# carotid-marl model

Agents that place the near wall, lumen-intima and media-adventitia boundaries of the common carotid
artery in longitudinal B-mode ultrasound, with a locator that finds the artery. For research; not a medical device.

- **Agents:** the `{network}` network, trained with {algorithm} by `rllib train`{steps} on {data}{origin}.
- **Locator:** copied from {locator}. Training the agents does not change it.
- **Settings:** all of them are in `model.json`.

| Mean absolute error on the validation crops | |
| --- | --- |
{scores}

These crops also chose the checkpoint, so judge the model on other data with `carotid-marl evaluate`.
"""


class Snapshot(NamedTuple):
    weights: dict[str, torch.Tensor]
    description: Description

    @property
    def error(self) -> float:
        return self.description.training["validation"].get("wall_mae_px", math.inf)


def starting_folder(start_from: str | None) -> Path:
    return model_folder(None if start_from == "shipped" else start_from)


def write_model(snapshot: Snapshot, folder: Path, start_from: str | None) -> None:
    training = snapshot.description.training
    folder.mkdir(parents=True, exist_ok=True)
    save_file(snapshot.weights, folder / AGENTS)
    shutil.copyfile(starting_folder(start_from) / LOCATOR, folder / LOCATOR)
    snapshot.description.write(folder)
    card = CARD_TEXT.format(
        network=snapshot.description.policy.network,
        algorithm=training.get("algorithm", "APRIL"),
        steps=f" for {steps:,} environment steps" if (steps := training["env_steps"]) else "",
        data="labelled frames" if training["env"]["data"]["labels"] else "simulated images only",
        origin=f", starting from the model `{Path(start_from).name}`" if start_from else "",
        locator="that model" if start_from else "the shipped model",
        scores="\n".join(f"| `{name}` | {value:.3f} |" for name, value in training["validation"].items()),
    )
    (folder / CARD).write_text(card, "utf-8")
