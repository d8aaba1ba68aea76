"""Real training runs, on a private Ray."""

import json
import re
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from ray import tune
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from carotid_marl import measure
from carotid_marl.data.source import DataSettings, ExampleSource
from carotid_marl.env.rules import Rules
from carotid_marl.evaluation.scoring import scores
from carotid_marl.local_ray import ray_session
from carotid_marl.policies.locator_training import train_locator
from carotid_marl.policies.model import AGENTS, Description, Model
from carotid_marl.settings import merged
from carotid_marl.training.config import APRILConfig
from carotid_marl.training.experiment import checked, read_experiments
from carotid_marl.training.registry import register
from tests.helpers import BIN, ROOT, cli, run

HOME = Path.home()
CONFIGS = ROOT / "rllib_configs"
SMOKE = ("train", "file", CONFIGS / "smoke.yaml")


def iterations(trial):
    return [json.loads(line) for line in (trial / "result.json").read_text().splitlines()]


def trials(storage):
    return sorted(path.parent for path in storage.glob("*/trial*/result.json"))


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    storage = tmp_path_factory.mktemp("runs")
    arguments = (*SMOKE, "--storage-path", storage)
    if shutil.which("strace"):
        tracing = ("-f", "--seccomp-bpf", "-e", "trace=connect,bind", "-o", storage / "sockets.txt")
        run(shutil.which("strace"), *tracing, BIN / "rllib", *arguments)
    else:
        run("rllib", *arguments)
    return trials(storage)[0]


def test_training_lowers_the_error(smoke):
    errors = [result["evaluation"]["wall_mae_px"] for result in iterations(smoke)]
    unmoved = scores(np.array(Rules().start_rows)[:, None], ExampleSource(DataSettings()).validation(24))["wall_mae_px"]
    assert errors[-1] < min(errors[0], 0.6 * unmoved)
    assert Description.read(smoke / "model").training["validation"]["wall_mae_px"] == min(errors)


def test_a_private_ray_stays_on_loopback(smoke):
    if not (trace := smoke.parent.parent / "sockets.txt").exists():
        pytest.skip("no strace on PATH")
    addresses = re.findall(r'connect\(.*(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace.read_text())
    assert addresses
    assert set(addresses) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_tensorboard(smoke):
    tags = EventAccumulator(str(smoke)).Reload().Tags()
    wanted = [
        "cald_mae_mm",
        "cimt_mae_mm",
        "reward_gt",
        "reward_line",
        "reward_angle",
        "primary_loss",
        "auxiliary_loss",
        "epsilon",
        "transitions_trained_lifetime_throughput",
    ]
    assert [name for name in wanted if not any(name in tag for tag in tags["scalars"])] == []
    assert tags["images"] == ["evaluation/overlay"]


def test_a_checkpoint_exports_measures_and_evaluates(smoke, tmp_path, still):
    checkpoint = max(smoke.glob("checkpoint_*"))
    assert cli("export", checkpoint, "--out", tmp_path / "model") == 0
    assert (
        Description.read(tmp_path / "model").training["env_steps"]
        == iterations(smoke)[-1]["num_env_steps_sampled_lifetime"]
    )
    assert measure(still.image, model=tmp_path / "model").status in ("ok", "partial", "refused")
    run("rllib", "evaluate", checkpoint, "--episodes", 2, "--out", tmp_path / "e.json", "--render")
    assert len(json.loads((tmp_path / "e.json").read_text())["episodes"]) == len(list(tmp_path.glob("*.gif"))) == 2


def test_a_killed_run_resumes_to_the_same_weights_as_an_unbroken_one(smoke, tmp_path):
    with subprocess.Popen([BIN / "rllib", *SMOKE, "--storage-path", tmp_path]) as process:
        while not list(tmp_path.glob("*/*.latest-checkpoint")) and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    assert "Resuming from" in run("rllib", *SMOKE, "--storage-path", tmp_path, "--resume").stdout
    resumed = trials(tmp_path)[-1]
    assert 0 < len(iterations(resumed)) < len(iterations(smoke))
    whole, pieced = ((max(trial.glob("checkpoint_*")) / "model" / AGENTS).read_bytes() for trial in (smoke, resumed))
    assert whole == pieced


def test_grid_search(tmp_path):
    small = {"min_sample_timesteps_per_iteration": 1, "training_intensity": 1, "evaluation_duration": 2}
    run(
        "rllib",
        "train",
        "-f",
        CONFIGS / "grid.yaml",
        "--config",
        json.dumps(small),
        "--stop",
        '{"training_iteration": 1}',
        "--storage-path",
        tmp_path,
    )
    assert [iterations(trial)[0]["config"]["gamma"] for trial in trials(tmp_path)] == [0.3, 0.9]


@pytest.mark.parametrize(("env", "module"), [("carotid_v0", "agents"), (ROOT / "envs" / "paper.yaml", "li")])
def test_stock_dqn_trains_and_evaluates_in_the_form_without_a_file(tmp_path, env, module):
    config = {
        "num_steps_sampled_before_learning_starts": 8,
        "train_batch_size_per_learner": 8,
        "min_sample_timesteps_per_iteration": 16,
    }
    options = (
        "--algo",
        "DQN",
        "--env",
        env,
        "--config",
        json.dumps(config),
        "--stop",
        '{"training_iteration": 1}',
    )
    run("rllib", "train", *options, "--storage-path", tmp_path)
    (trial,) = trials(tmp_path)
    assert iterations(trial)[0]["learners"][module]["qf_loss"] > 0
    assert "Episode 0" in run("rllib", "evaluate", max(trial.glob("checkpoint_*")), "--episodes", 1).stdout


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """One iteration of a committed experiment, through RLlib's Python interface. Gives its result and model folder."""

    def train(name, changes):
        (config,) = checked(merged(read_experiments(CONFIGS / f"{name}.yaml")[name], {"config": changes}))[1]
        algorithm, folder = config.build_algo(), tmp_path_factory.mktemp(name)
        before = {key: value.clone() for key, value in algorithm.get_module("agents").network.state_dict().items()}
        result = algorithm.train()
        algorithm.save_to_path(folder)
        algorithm.stop()
        kept = shutil.move(folder / "model", tmp_path_factory.mktemp("kept"))
        shutil.rmtree(folder)  # The paper's checkpoint is over 1 GB.
        return result, before, kept

    with ray_session():
        register()
        yield train


def test_the_papers_configuration_trains_both_heads_of_all_agents_at_full_size(trained):
    brief = {"env_config": {"rules": {"max_steps": 2, "test_max_steps": 2}}, "min_sample_timesteps_per_iteration": 1}
    _, before, folder = trained(
        "paper",
        brief
        | {
            "train_batch_size_per_learner": 2,
            "training_intensity": 1,
            "evaluation_duration": 1,
            "num_gpus_per_learner": 0,
        },
    )
    after = load_file(f"{folder}/{AGENTS}")
    assert sum(value.numel() for value in after.values()) > 3 * 25e6
    for name in (
        f"heads.{agent}.{layer}.weight" for agent in range(3) for layer in ("encoder.conv1", "primary.3", "auxiliary.3")
    ):
        assert not after[name].equal(before[name])
    shutil.rmtree(folder)


def test_fine_tuning_starts_from_the_shipped_model_and_names_no_folder(trained, dataset, tmp_path):
    data = {"labels": str(dataset), "store": str(tmp_path)}
    result, before, folder = trained(
        "finetune", {"env_config": {"data": data}, "min_sample_timesteps_per_iteration": 1, "evaluation_duration": 24}
    )
    assert before["heads.primary.moves.weight"].equal(Model.load().agents.state_dict()["heads.primary.moves.weight"])
    assert result["evaluation"]["wall_mae_px"] < 1.2
    description = Model.load(folder).description
    assert description.intervals.calibrated_on == "24 labelled validation crops"
    assert str(tmp_path) not in description.model_dump_json()


@pytest.mark.parametrize("momentum", [0, 0.1])
def test_no_momentum_freezes_the_batch_norm_statistics(trained, momentum):
    _, before, folder = trained(
        "smoke", {"batch_norm_momentum": momentum, "min_sample_timesteps_per_iteration": 1, "training_intensity": 1}
    )
    after, norm = load_file(f"{folder}/{AGENTS}"), "encoder.stem.1"
    assert not after[f"{norm}.weight"].equal(before[f"{norm}.weight"])
    for statistic in ("running_mean", "num_batches_tracked"):
        assert after[f"{norm}.{statistic}"].equal(before[f"{norm}.{statistic}"]) == (momentum == 0)


@pytest.mark.usefixtures("trained")
def test_the_tune_api(tmp_path):
    config = APRILConfig().training(gamma=tune.grid_search([0.5]))
    config.update_from_dict(
        {"min_sample_timesteps_per_iteration": 1, "episodes_per_round": 2, "evaluation_duration": 2}
    )
    settings = tune.RunConfig(stop={"training_iteration": 1}, storage_path=str(tmp_path), verbose=0)
    (result,) = tune.Tuner("APRIL", param_space=config, run_config=settings).fit()
    assert (result.config["gamma"], result.metrics["evaluation"]["wall_mae_px"] > 0) == (0.5, True)
    assert Path.home() == HOME


def test_the_locator_learns(tmp_path):
    losses = train_locator(tmp_path / "locator.safetensors", 25, 0)
    assert np.mean(losses[-3:]) < 0.7 * losses[0]
