"""Finding the earlier run of a trial, by its settings."""

import json
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ray.tune.utils import flatten_dict

from carotid_marl.settings import Settings, read_versioned
from carotid_marl.training.stopping import watched_values

BOOKMARK = "latest-checkpoint.json"
RESOURCE_KEYS = ("num_env_runners", "num_learners", "num_cpus_", "num_gpus_", "placement_strategy", "log_level")


class Bookmark(Settings):
    """Kept in a trial's folder, and written only once the checkpoint is whole."""

    format_version: Literal[1] = 1
    settings: dict[str, Any]
    checkpoint: str
    values: dict[str, float]  # Of the stop conditions.


class EarlierRun(NamedTuple):
    checkpoint: Path
    values: dict[str, float]


def defining(settings: dict[str, Any]) -> dict[str, Any]:
    """Flat, and without those that only say which machines run it."""
    flat = flatten_dict(json.loads(json.dumps(settings, default=str)))
    return {key: value for key, value in flat.items() if not key.removeprefix("config/").startswith(RESOURCE_KEYS)}


def _format_1_run(pointer: Path, settings: dict[str, Any]) -> EarlierRun | None:
    """Its trial kept only RLlib's whole config, in which paths were made absolute."""
    checkpoint = pointer.parent / pointer.read_text()
    if (checkpoint.parent / BOOKMARK).exists() or not (checkpoint.parent / "params.json").exists():
        return None
    stored = defining(json.loads((checkpoint.parent / "params.json").read_bytes()))
    for key, value in defining(settings["config"]).items():
        is_path = key.rpartition("/")[2] in ("labels", "start_from", "imagenet_weights")
        if not is_path and stored.get(key, stored.get(f"_{key}", value)) != value:
            return None
    results = [json.loads(line) for line in (checkpoint.parent / "result.json").read_text().splitlines()]
    last = [result for result in results if result.get("checkpoint_dir_name") == checkpoint.name] or results
    return EarlierRun(checkpoint, watched_values(last[-1]) if last else {})


def earlier_run(folder: Path, settings: dict[str, Any], taken: list[Path]) -> EarlierRun | None:
    """The latest in an experiment's folder that had these settings, and whose checkpoint no other trial has `taken`."""
    runs: list[EarlierRun | None] = []
    for path in sorted(folder.glob(f"*/{BOOKMARK}"), key=lambda path: -path.stat().st_mtime_ns):
        if (bookmark := read_versioned(path, Bookmark)).settings == defining(settings):
            runs.append(EarlierRun(path.parent / bookmark.checkpoint, bookmark.values))
    runs += [_format_1_run(pointer, settings) for pointer in sorted(folder.glob("*.latest-checkpoint"))]
    return next((run for run in runs if run and run.checkpoint.is_dir() and run.checkpoint not in taken), None)
