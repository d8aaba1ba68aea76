"""Experiments as `rllib train` takes them, checked before anything starts."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveInt
from ray.tune.search.variant_generator import generate_variants

from carotid_marl.data.source import ExampleSource
from carotid_marl.env.definition import EnvDefinition
from carotid_marl.errors import UsageError
from carotid_marl.policies.q_network import PolicySettings
from carotid_marl.settings import Settings, expand, find_file, merged, read_yaml, unknown_name
from carotid_marl.training.algorithm import APRIL, ENV_NAME, APRILConfig, initial_network
from carotid_marl.training.hyperparameters import TrainingOptions
from carotid_marl.training.registry import stock_dqn_config

# Tune stops when any one of the values reaches its limit. Only the counters are sure to.
COUNTERS = (
    "training_iteration",
    "time_total_s",
    "num_env_steps_sampled_lifetime",
    "env_runners/num_env_steps_sampled_lifetime",
)
GOALS = ("env_runners/episode_return_mean",)
RENAMED_STOPS = {"timesteps_total": COUNTERS[3], "episode_reward_mean": GOALS[0]}


class Checkpointing(Settings):
    checkpoint_frequency: NonNegativeInt = 1
    num_to_keep: PositiveInt | None = 2
    checkpoint_at_end: Literal[True] = True


class Experiment(Settings):
    run: str = "APRIL"
    env: str = ENV_NAME
    stop: dict[str, float] = {}
    config: dict[str, Any] = {}
    storage_path: str = "~/ray_results"
    checkpoint_config: Checkpointing = Checkpointing()
    restore: str | None = None
    num_samples: PositiveInt = 1
    max_failures: NonNegativeInt = 0


def read_experiments(path: Path, chain: tuple[Path, ...] = ()) -> dict[str, dict[str, Any]]:
    """The file's experiments by name, with the files that they name filled in. `base` names one to start from."""
    experiments = {}
    for name, keys in read_yaml(path).items():
        if not isinstance(keys, dict):
            raise UsageError(f"{path}: expected `name: {{run, env, stop, config}}`, but '{name}' holds {keys!r}")
        base: dict[str, Any] = {}
        if "base" in keys:
            base = next(
                iter(
                    read_experiments(
                        find_file(str(keys.pop("base")), path.parent, chain), (*chain, path.resolve())
                    ).values()
                )
            )
        experiments[str(name)] = merged(base, with_definitions(keys, path.parent))
    return experiments


def with_definitions(keys: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Replaces the paths of environment and policy definitions by their content."""
    if not isinstance(config := keys.get("config") or {}, dict):
        raise UsageError("config must hold keys and values")
    config = config | {name: expand(config[name], folder) for name in ("env_config", "policy") if name in config}
    if str(keys.get("env")).endswith((".yaml", ".yml")):
        config["env_config"] = merged(expand(keys["env"], folder), config.get("env_config", {}))
        keys = keys | {"env": ENV_NAME}
    return keys | {"config": config}


def check_stop(stop: dict[str, float]) -> None:
    for key, limit in stop.items():
        if key in RENAMED_STOPS:
            raise UsageError(f"stop: RLlib no longer reports '{key}'; use '{RENAMED_STOPS[key]}'")
        if key not in COUNTERS + GOALS:
            raise UsageError("stop: " + unknown_name("condition", key, COUNTERS + GOALS))
        if key in COUNTERS and limit <= 0:
            raise UsageError(f"stop: {key} must be above 0")
    if not stop.keys() & COUNTERS:
        raise UsageError(f"stop: training might never end; add one of {', '.join(COUNTERS)}")


def variants(experiment: Experiment) -> Iterator[dict[str, Any]]:
    """The config of each trial of a `grid_search`, or else the one config."""
    return (spec["config"] for _, spec in generate_variants({"config": experiment.config}))


def _prepared(definition: EnvDefinition, shared_encoder: bool) -> EnvDefinition:
    store = ExampleSource(definition.data).store
    if shared_encoder and store.unlabelled_walls and not definition.data.simulated_share:
        raise UsageError(
            f"no frame has {store.unlabelled_walls[0]} labels, so that agent would forget: set simulated_share above 0"
        )
    print(f"Labelled data: {store.content}. The split by patient is in {store.folder / 'split.csv'}")
    return definition.model_copy(update={"data": definition.data.model_copy(update={"labels": store.folder})})


def trial_config(run: str, keys: dict[str, Any]) -> Any:
    """The checked RLlib config for one trial. Labelled data is checked and prepared here, once for all workers."""
    keys = dict(keys)
    definition = EnvDefinition.load(keys.pop("env_config", None))
    policy = PolicySettings.load(keys.get("policy"))
    if run == "APRIL":
        TrainingOptions.load(keys)  # Before the data, which can take long.
    if definition.data.labels:
        definition = _prepared(definition, shared_encoder=policy.network == "default")
    if run == "APRIL":
        options = TrainingOptions.load(keys).model_dump(mode="json")
        for name in ("start_from", "imagenet_weights"):
            if options[name] not in (None, "shipped"):
                options[name] = str(Path(options[name]).expanduser().resolve())
        config = APRILConfig().update_from_dict(options | {"env_config": definition.model_dump(mode="json")})
        initial_network(config)
    else:
        keys.pop("policy", None)
        config = stock_dqn_config(definition, policy)
        known = [key.lstrip("_") for key in config.to_dict()]
        for key in keys.keys() - known:
            raise UsageError("config: " + unknown_name("key", key, known))
        config.update_from_dict(keys)
    try:
        config.validate()
    except (TypeError, ValueError) as error:
        raise UsageError(f"config: {error}") from error
    return config


def checked(keys: dict[str, Any]) -> tuple[Experiment, list[Any]]:
    """The experiment and its trials' configs."""
    experiment = Experiment.load(keys)
    if experiment.run not in (APRIL.__name__, "DQN"):
        raise UsageError(unknown_name("algorithm", experiment.run, (APRIL.__name__, "DQN")))
    if experiment.env != ENV_NAME:
        raise UsageError(unknown_name("env", experiment.env, [ENV_NAME]))
    check_stop(experiment.stop)
    return experiment, [trial_config(experiment.run, config) for config in variants(experiment)]
