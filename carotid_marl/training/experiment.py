"""Experiments as `rllib train` takes them, checked before anything starts."""

import re
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import NonNegativeInt, PositiveInt
from ray import tune
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.tune.registry import ENV_CREATOR, _global_registry
from ray.tune.search.variant_generator import generate_variants

from carotid_marl.data.source import ExampleSource
from carotid_marl.env.definition import EnvDefinition
from carotid_marl.errors import UsageError
from carotid_marl.own_code import named
from carotid_marl.policies.q_network import PolicySettings
from carotid_marl.settings import BUNDLED, Settings, expand, find_file, merged, read_yaml, unknown_name
from carotid_marl.training.algorithm import APRILConfig, initial_network
from carotid_marl.training.hyperparameters import TrainingOptions
from carotid_marl.training.rllib_env import ENV_NAME, own_env
from carotid_marl.training.stock import stock_config
from carotid_marl.training.stopping import check_stop

ALGORITHMS = ("APRIL", "DQN", "PPO")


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
    experiments, path = {}, path if path.is_file() or not (BUNDLED / path).is_file() else BUNDLED / path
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


class Trial(NamedTuple):
    name: str  # With the values that set it apart from the experiment's others.
    settings: dict[str, Any]  # As they were given, which is what a resumed run must match.
    config: Any


def _variants(experiment: Experiment) -> list[tuple[dict[str, Any], dict[str, Any], int]]:
    """For each trial of a `grid_search` and of `num_samples`: the swept values, the config's keys and the sample."""
    found = []
    for sample in range(experiment.num_samples):
        for values, spec in generate_variants({"config": experiment.config}):
            swept, keys = {path[-1]: value for path, value in values.items()}, spec["config"]
            if experiment.num_samples > 1 and isinstance(keys.get("seed"), int):
                seeds = [spec["config"]["seed"] for _, spec in generate_variants({"config": experiment.config})]
                swept["seed"] = keys["seed"] = keys["seed"] + sample * (max(seeds) - min(seeds) + 1)
            found.append((swept, keys, sample))
    return found


def _prepared(definition: EnvDefinition, shared_encoder: bool) -> EnvDefinition:
    store = ExampleSource(definition.data).store
    if shared_encoder and store.unlabelled_walls and not definition.data.simulated_share:
        raise UsageError(
            f"no frame has {store.unlabelled_walls[0]} labels, so that agent would forget: set simulated_share above 0"
        )
    print(f"Labelled data: {store.content}. The split by patient is in {store.folder / 'split.csv'}")
    return definition.model_copy(update={"data": definition.data.model_copy(update={"labels": store.folder})})


def _callbacks(names: Any) -> list[type]:
    classes = [named(str(name)) for name in (names if isinstance(names, list) else [names])]
    if not all(isinstance(kind, type) and issubclass(kind, RLlibCallback) for kind in classes):
        raise UsageError("config: callbacks must name subclasses of RLlibCallback, as module:Class")
    return classes


def trial_config(run: str, keys: dict[str, Any], env: str = ENV_NAME) -> Any:
    """The checked RLlib config for one trial. Labelled data is checked and prepared here, once for all workers."""
    keys = dict(keys)
    definition = EnvDefinition.load(keys.pop("env_config", None))
    callbacks = _callbacks(keys.pop("callbacks", []))
    for term in definition.reward.terms.values():
        named(term.function)
    policy = PolicySettings.load(keys.get("policy"))
    options = TrainingOptions.load(keys).model_dump(mode="json") if run == "APRIL" else {}  # Data can take long.
    if definition.data.labels:
        definition = _prepared(definition, shared_encoder=policy.network == "default")
    if run == "APRIL":
        for name in ("start_from", "imagenet_weights"):
            if options[name] not in (None, "shipped"):
                options[name] = str(Path(options[name]).expanduser().resolve())
        config = APRILConfig().update_from_dict(options | {"env_config": definition.model_dump(mode="json")})
        initial_network(config)
    else:
        config = stock_config(run, definition, keys)
    if env != ENV_NAME or run == "APRIL" or _global_registry.contains(ENV_CREATOR, env):
        config.environment(env)
    if callbacks:
        config.callbacks(callbacks)
    try:
        config.validate()
    except (TypeError, ValueError) as error:
        raise UsageError(f"config: {error}") from error
    return config


def checked(keys: dict[str, Any]) -> tuple[Experiment, list[Trial]]:
    experiment = Experiment.load(keys)
    run, env = experiment.run, experiment.env
    if run not in ALGORITHMS:
        raise UsageError(unknown_name("algorithm", run, ALGORITHMS))
    if ":" in env:
        named(env)
        tune.register_env(env, partial(own_env, env))
    elif env != ENV_NAME and not _global_registry.contains(ENV_CREATOR, env):
        raise UsageError(unknown_name("env", env, [ENV_NAME]) + "; name your own as module:function")
    check_stop(experiment.stop)
    trials = []
    for index, (swept, config, sample) in enumerate(_variants(experiment)):
        values = ",".join(f"{key}={value}" for key, value in swept.items())
        name = f"trial{index}" + re.sub(r"[^\w=.,+-]+", "", f"_{values}" * bool(values))[:80]
        settings = {"run": run, "env": env, "sample": sample, "config": config}
        trials.append(Trial(name, settings, trial_config(run, config, env)))
    return experiment, trials
