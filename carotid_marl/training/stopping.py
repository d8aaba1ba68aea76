"""When a trial stops: as soon as any one of its conditions holds."""

from collections.abc import Mapping
from typing import Any

from ray.tune.utils import flatten_dict

from carotid_marl.analysis.geometry import PAIRS, WALLS
from carotid_marl.errors import UsageError
from carotid_marl.settings import unknown_name

# Only the counters are sure to reach their limit.
COUNTERS = (
    "training_iteration",
    "time_total_s",
    "num_env_steps_sampled_lifetime",
    "env_runners/num_env_steps_sampled_lifetime",
)
RETURN = "env_runners/episode_return_mean"
ERRORS = (
    *(f"evaluation/{name}_mae_px" for name in ("wall", *WALLS, *PAIRS)),
    *(f"evaluation/{name}_mae_mm" for name in PAIRS),
)
CONDITIONS = (*COUNTERS, RETURN, *ERRORS)
RENAMED = {"timesteps_total": COUNTERS[3], "episode_reward_mean": RETURN}


def check_stop(stop: Mapping[str, float]) -> None:
    for key, limit in stop.items():
        if key in RENAMED:
            raise UsageError(f"stop: RLlib no longer reports '{key}'; use '{RENAMED[key]}'")
        if key not in CONDITIONS:
            raise UsageError("stop: " + unknown_name("condition", key, CONDITIONS))
        if key != RETURN and limit <= 0:
            raise UsageError(f"stop: {key} must be above 0")
    if not stop.keys() & COUNTERS:
        raise UsageError(f"stop: training might never end; add one of {', '.join(COUNTERS)}")


def watched_values(result: dict[str, Any]) -> dict[str, float]:
    flat = flatten_dict({key: value for key, value in result.items() if key != "config"})
    return {key: float(flat[key]) for key in CONDITIONS if flat.get(key) is not None}


def reached(stop: Mapping[str, float], values: Mapping[str, float]) -> bool:
    """An error must fall to its limit, and the others rise to it."""
    return any(
        values[key] <= stop[key] if key in ERRORS else values[key] >= stop[key] for key in stop.keys() & values.keys()
    )
