"""A snapshot of the model, described by its greedy play on the validation crops."""

import base64
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from carotid_marl.analysis.geometry import gap_spread
from carotid_marl.data.crop import COLUMNS
from carotid_marl.data.drawing import draw_walls, encode_picture
from carotid_marl.data.examples import Example
from carotid_marl.data.source import ExampleSource
from carotid_marl.env.definition import EnvDefinition
from carotid_marl.evaluation.scoring import gap_errors, interval_factor, scores
from carotid_marl.policies.agents import Placement
from carotid_marl.policies.model import Description, Intervals
from carotid_marl.policies.q_network import PolicySettings, QNetwork
from carotid_marl.training.export import Snapshot, starting_folder

OVERLAY = "overlay_jpeg_base64"
OVERLAY_CROPS = 4
_PATH_KEYS = ("labels", "store", "split", "start_from", "imagenet_weights")


class Validation:
    def __init__(self, definition: EnvDefinition, count: int, options: dict[str, Any]) -> None:
        """`options` are the run's settings, as the model folder will state them."""
        self.definition, self.count, self.options = definition, count, options
        self._source = ExampleSource(definition.data)

    @cached_property
    def crops(self) -> Example:
        return self._source.validation(self.count)

    def snapshot(self, network: QNetwork, policy: PolicySettings, placed: Placement, **training: Any) -> Snapshot:
        training |= {
            "validation": scores(placed.rows, self.crops),
            "env": _without_folders(self.definition.model_dump(mode="json")),
            "config": _without_folders(self.options),
        }
        description = Description(
            policy=policy, rules=self.definition.rules, intervals=self._intervals(placed), training=training
        )
        weights = {name: value.cpu().clone().contiguous() for name, value in network.state_dict().items()}
        return Snapshot(weights, description)

    def overlay(self, placed: Placement) -> dict[str, str]:
        """A picture of the walls for TensorBoard, unless it would show patients unasked."""
        if self.definition.data.labels and not self.options.get("log_patient_pictures"):
            return {}
        tiles = map(draw_walls, self.crops.image[:OVERLAY_CROPS], [COLUMNS] * OVERLAY_CROPS, placed.rows)
        return {OVERLAY: base64.b64encode(encode_picture(np.hstack(list(tiles)), ".jpg")).decode()}

    def _intervals(self, placed: Placement) -> Intervals | None:
        """From one crop of each frame. What too few frames can tell stays as in the starting model."""
        start, labelled = self.options.get("start_from"), self.definition.data.labels
        earlier = Description.read(starting_folder(start)).intervals if start else None
        frames = min(self.count, self._source.store.validation_frames) if labelled else self.count
        keys, sources = earlier.model_dump() if earlier else {}, {}
        for name, errors in gap_errors(placed.rows, self.crops).items():
            if np.isfinite(factor := interval_factor(errors[:frames], gap_spread(placed.spread, name)[:frames])):
                keys[f"{name}_factor"] = factor
                sources[name] = f"{frames} {'labelled' if labelled else 'simulated'} validation crops"
            elif earlier and keys[f"{name}_factor"]:
                sources[name] = earlier.calibrated_on
        if len(set(sources.values())) > 1:
            sources = {"": " and ".join(f"{source} for {name.upper()}" for name, source in sources.items())}
        return Intervals.load(keys | {"calibrated_on": sources.popitem()[1]}) if sources else None


def _without_folders(settings: dict[str, Any]) -> dict[str, Any]:
    """Model folders get shared, and a path can name a person or a study."""
    inner = {key: _without_folders(value) for key, value in settings.items() if isinstance(value, dict)}
    return settings | inner | {key: Path(settings[key]).name for key in _PATH_KEYS if settings.get(key)}
