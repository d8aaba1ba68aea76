"""Running checked experiments on Ray Tune."""

import time
from pathlib import Path
from typing import Any

import ray
from ray import tune

from carotid_marl.errors import UsageError
from carotid_marl.training.experiment import Experiment, Trial
from carotid_marl.training.resuming import EarlierRun, earlier_run
from carotid_marl.training.run_log import RunLog
from carotid_marl.training.stopping import reached, watched_values


def storage_folder(experiment: Experiment) -> Path:
    if "://" in experiment.storage_path:
        raise UsageError("storage_path must be a folder; on a cluster, one that every node mounts")
    return Path(experiment.storage_path).expanduser().resolve()


def _check_resources(config: Any) -> None:
    """A private Ray cannot grow, so Tune would wait for ever."""
    for kind, needed in config.algo_class.default_resource_request(config.to_dict()).required_resources.items():
        if needed > (available := ray.cluster_resources().get(kind, 0)):
            hint = "; use fewer workers, or share cores with --ray-num-cpus" if kind == "CPU" else ""
            raise UsageError(f"the experiment needs {needed:g} {kind}s and this machine has {available:g}{hint}")


def _tune_experiment(
    name: str, experiment: Experiment, trial: Trial, storage: Path, earlier: EarlierRun | None
) -> tune.Experiment:
    def folder_name(running: Any) -> str:
        fresh = f"{trial.name}_{time.strftime('%Y%m%d-%H%M%S')}_{running.trial_id}"
        return earlier.checkpoint.parent.name if earlier else fresh

    restore = earlier.checkpoint if earlier else experiment.restore
    run = tune.Experiment(
        name,
        trial.config.algo_class,
        stop=lambda _, result: reached(experiment.stop, watched_values(result)),
        config=trial.config.to_dict(),
        storage_path=str(storage),
        checkpoint_config=tune.CheckpointConfig(**experiment.checkpoint_config.model_dump(exclude={"num_to_keep"})),
        max_failures=experiment.max_failures,
        restore=str(Path(restore).resolve()) if restore else None,
        trial_name_creator=lambda _: trial.name,
        trial_dirname_creator=folder_name,
    )
    if earlier:
        run.storage.current_checkpoint_index = int(earlier.checkpoint.name.rpartition("_")[2])
    return run


def launch(name: str, experiment: Experiment, trials: list[Trial], storage: Path, resume: bool, private: bool) -> bool:
    """Runs one Tune experiment per trial, so that each resumes from its own checkpoint. True if all ended well."""
    runs = []
    taken: list[Path] = []
    for trial in trials:
        if private:
            _check_resources(trial.config)
        if earlier := earlier_run(storage / name, trial.settings, taken) if resume else None:
            taken.append(earlier.checkpoint)
            if reached(experiment.stop, earlier.values):
                print(f"{trial.name} has reached its stop already: {earlier.checkpoint.parent}")
                continue
            print(f"Resuming from {earlier.checkpoint}")
        elif resume:
            print(f"No checkpoint in {storage / name} has the settings of {trial.name}: starting from the beginning")
        runs.append(_tune_experiment(name, experiment, trial, storage, earlier))
    log = RunLog({trial.name: trial.settings for trial in trials}, experiment.checkpoint_config.num_to_keep)
    ended = tune.run_experiments(runs, verbose=0, callbacks=[log], raise_on_failed_trial=False) if runs else []
    for each in ended:
        print(f"{each} {each.status.lower()}. TensorBoard logs and checkpoints: {each.path}")
        if (model := Path(each.path) / "model").is_dir():
            print(f"Model folder: {model}")
    return all(each.status == "TERMINATED" for each in ended)
