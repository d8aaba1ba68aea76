"""A snapshot of the model, described by its greedy play on the validation crops."""

import base64
from pathlib import Path
from typing import Any

import numpy as np

from carotid_marl.analysis.geometry import gap_spread
from carotid_marl.data.crop import COLUMNS
from carotid_marl.data.drawing import draw_walls, encode_picture
from carotid_marl.data.examples import Example
from carotid_marl.env.definition import EnvDefinition
from carotid_marl.evaluation.scoring import gap_errors, interval_factor, scores
from carotid_marl.policies.agents import Placement
from carotid_marl.policies.model import Description, Intervals
from carotid_marl.policies.q_network import PolicySettings, QNetwork
from carotid_marl.training.export import Snapshot

OVERLAY = "overlay_jpeg_base64"
OVERLAY_CROPS = 4
_PATH_KEYS = ("labels", "store", "split", "start_from", "imagenet_weights")


def validate(
    network: QNetwork,
    placed: Placement,
    crops: Example,
    definition: EnvDefinition,
    options: dict[str, Any],
    progress: dict[str, Any],
) -> tuple[Snapshot, str]:
    """The snapshot, and a picture of its walls for TensorBoard."""
    description = Description(
        policy=PolicySettings.load(options["policy"]),
        rules=definition.rules,
        intervals=_intervals(placed, crops, "labelled" if definition.data.labels else "simulated"),
        training={
            "env_steps": progress["steps"],
            "updates": progress["updates"],
            "validation": scores(placed.rows, crops),
            "env": _without_folders(definition.model_dump(mode="json")),
            "config": _without_folders(options),
        },
    )
    weights = {name: value.cpu().clone().contiguous() for name, value in network.state_dict().items()}
    tiles = [draw_walls(crops.image[index], COLUMNS, rows) for index, rows in enumerate(placed.rows[:OVERLAY_CROPS])]
    return Snapshot(weights, description), base64.b64encode(encode_picture(np.hstack(tiles), ".jpg")).decode()


def _intervals(placed: Placement, crops: Example, kind: str) -> Intervals | None:
    factors = {
        f"{name}_factor": factor
        for name, errors in gap_errors(placed.rows, crops).items()
        if np.isfinite(factor := interval_factor(errors, gap_spread(placed.spread, name)))
    }
    calibrated_on = f"{len(placed.rows)} {kind} validation crops"
    return Intervals.load({"calibrated_on": calibrated_on, **factors}) if factors else None


def _without_folders(settings: dict[str, Any]) -> dict[str, Any]:
    """Model folders get shared, and a path can name a person or a study."""
    inner = {key: _without_folders(value) for key, value in settings.items() if isinstance(value, dict)}
    return settings | inner | {key: Path(settings[key]).name for key in _PATH_KEYS if settings.get(key)}
