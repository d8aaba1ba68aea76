"""The `rllib` command, which Ray itself no longer ships."""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

from carotid_marl.errors import UsageError
from carotid_marl.local_ray import ray_session
from carotid_marl.own_code import IMPORT_OPTION, import_own
from carotid_marl.settings import merged


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"not JSON: {error}") from error
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError("expected a JSON object")
    return value


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="rllib", description="Train and evaluate carotid-marl's agents.")
    commands = parser.add_subparsers(required=True)
    train = commands.add_parser("train", help="train from a YAML file, or from options")
    train.set_defaults(command=_train)
    train.add_argument("form", nargs="?", choices=["file"])
    train.add_argument("file", nargs="?", type=Path, help="experiment YAML")
    train.add_argument("-f", "--config-file", type=Path, help="the same as `file X.yaml`")
    train.add_argument("--algo", "--run", dest="run", help="APRIL (default), DQN or PPO")
    train.add_argument("--env", help="carotid_v0 (default), a definition in YAML, or module:function")
    train.add_argument("--config", type=_json_object, help="JSON, laid over the file's config")
    train.add_argument("--stop", type=_json_object, help="JSON, in place of the file's stop conditions")
    train.add_argument("--experiment-name", default="default", help="the run's folder, when there is no file")
    train.add_argument("--storage-path", help="where runs are kept (default ~/ray_results)")
    train.add_argument("--checkpoint-freq", type=int, help="iterations between checkpoints (default 1)")
    train.add_argument("--resume", action="store_true", help="go on from each trial's latest checkpoint")
    train.add_argument("--restore", metavar="CHECKPOINT", help="go on from this checkpoint")
    train.add_argument("--ray-address", help="a cluster to join (default: a private Ray on this machine)")
    train.add_argument("--ray-num-cpus", type=int, help="CPUs of the private Ray")
    evaluate = commands.add_parser("evaluate", help="play greedy episodes from a checkpoint")
    evaluate.set_defaults(command=_evaluate)
    evaluate.add_argument("checkpoint", type=Path, help="a checkpoint or a model folder")
    evaluate.add_argument("--episodes", type=int, default=20)
    evaluate.add_argument("--out", type=Path, help="JSON file for the episodes' results")
    evaluate.add_argument("--render", action="store_true", help="write a GIF of each episode")
    for command in (train, evaluate):
        command.add_argument("--import", **IMPORT_OPTION)
    return parser


def _train(arguments: argparse.Namespace) -> int:
    from carotid_marl.training.experiment import checked, read_experiments, with_definitions
    from carotid_marl.training.launch import launch, storage_folder
    from carotid_marl.training.registry import register

    register()
    for module in arguments.imports:
        import_own(module)
    path = arguments.file or arguments.config_file
    if not path and (arguments.form or not (arguments.run or arguments.env)):
        raise UsageError("name an experiment: `rllib train file X.yaml`, or --algo, --env and --stop")
    given = {name: getattr(arguments, name) for name in ("run", "env", "config", "storage_path", "restore")}
    if arguments.checkpoint_freq is not None:
        given["checkpoint_config"] = {"checkpoint_frequency": arguments.checkpoint_freq}
    if arguments.restore and not (Path(arguments.restore) / "rllib_checkpoint.json").is_file():
        raise UsageError(f"{arguments.restore} is not a checkpoint: name a checkpoint_NNNNNN folder")
    changes = with_definitions({name: value for name, value in given.items() if value is not None}, Path())
    runs = []
    for name, keys in (read_experiments(path) if path else {arguments.experiment_name: {}}).items():
        experiment, trials = checked(merged(keys, changes) | ({"stop": arguments.stop} if arguments.stop else {}))
        runs.append((name, experiment, trials, storage_folder(experiment)))
    private = (arguments.ray_address or os.environ.get("RAY_ADDRESS", "local")) == "local"
    with ray_session(arguments.ray_address, arguments.ray_num_cpus):
        outcomes = [launch(*run, arguments.resume, private) for run in runs]
    return 0 if all(outcomes) else 1


def _evaluate(arguments: argparse.Namespace) -> int:
    from carotid_marl.training.rollout import evaluate_checkpoint

    for module in arguments.imports:
        import_own(module)
    evaluate_checkpoint(arguments.checkpoint, arguments.episodes, arguments.out, arguments.render)
    return 0


def main(argv: list[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        return arguments.command(arguments)
    except UsageError as error:
        print(f"rllib: {error}", file=sys.stderr)
        return 2
