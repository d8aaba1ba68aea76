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
from carotid_marl.spreadsheet import write_table
from carotid_marl.training.config import APRILConfig
from carotid_marl.training.experiment import checked, read_experiments
from carotid_marl.training.registry import register
from tests.helpers import BIN, ROOT, cli, read_csv, run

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
        done = run(shutil.which("strace"), *tracing, BIN / "rllib", *arguments)
    else:
        done = run("rllib", *arguments)
    assert "Traceback" not in done.stdout + done.stderr  # Tune logs some errors and carries on.
    return trials(storage)[0]


def test_training_lowers_the_error(smoke):
    errors = [result["evaluation"]["wall_mae_px"] for result in iterations(smoke)]
    unmoved = scores(np.array(Rules().start_rows)[:, None], ExampleSource(DataSettings()).validation(24))["wall_mae_px"]
    assert max(errors[1:]) < 0.6 * unmoved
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
        "td_error_ma",
        "agent_episode_returns_mean/nw",
        "transitions_trained_lifetime_throughput",
    ]
    assert [name for name in wanted if not any(name in tag for tag in tags["scalars"])] == []
    assert tags["images"] == ["evaluation/overlay"]
    table = EventAccumulator(str(smoke)).Reload().PluginTagToContent("hparams")
    assert b"transitions_per_frame" in table["_hparams_/session_start_info"]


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
        while not list(tmp_path.glob("*/*/latest-checkpoint.json")) and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    assert "Resuming from" in run("rllib", *SMOKE, "--storage-path", tmp_path, "--resume").stdout
    (resumed,) = trials(tmp_path)
    assert [result["training_iteration"] for result in iterations(resumed)] == [1, 2, 3]
    assert [path.name for path in sorted(resumed.glob("checkpoint_*"))] == ["checkpoint_000001", "checkpoint_000002"]
    assert len({event.step for event in EventAccumulator(str(resumed)).Reload().Scalars("ray/tune/done")}) == 3
    whole, pieced = ((max(trial.glob("checkpoint_*")) / "model" / AGENTS).read_bytes() for trial in (smoke, resumed))
    assert whole == pieced


def test_a_widened_grid_resumes_each_trial_by_its_settings_and_passes_no_stop(tmp_path):
    small = {"min_sample_timesteps_per_iteration": 1, "training_intensity": 1, "evaluation_duration": 2}
    stop = json.dumps({"training_iteration": 5, "evaluation/wall_mae_px": 100})
    for gammas, resume in (([0.3], []), ([0, 0.3], ["--resume"])):
        config = json.dumps(small | {"gamma": {"grid_search": gammas}})
        options = ("--config", config, "--stop", stop, "--storage-path", tmp_path, *resume)
        printed = run("rllib", "train", "-f", CONFIGS / "grid.yaml", *options).stdout
    assert "trial1_gamma=0.3 has reached its stop" in printed
    found = {
        trial.name.split("_")[1]: [each["config"]["gamma"] for each in iterations(trial)] for trial in trials(tmp_path)
    }
    assert found == {"gamma=0": [0], "gamma=0.3": [0.3]}


def test_stock_dqn_trains_evaluates_and_exports_in_the_form_without_a_file(tmp_path):
    config = {
        "num_steps_sampled_before_learning_starts": 8,
        "train_batch_size_per_learner": 8,
        "min_sample_timesteps_per_iteration": 16,
        "evaluation_duration": 2,
    }
    options = ("--config", json.dumps(config), "--stop", '{"training_iteration": 1}', "--storage-path", tmp_path)
    run("rllib", "train", "--algo", "DQN", "--env", "envs/paper.yaml", *options, cwd=tmp_path)
    (trial,) = trials(tmp_path)
    assert iterations(trial)[0]["learners"]["li"]["qf_loss"] > 0
    assert "Episode 0" in run("rllib", "evaluate", max(trial.glob("checkpoint_*")), "--episodes", 1).stdout
    assert cli("export", max(trial.glob("checkpoint_*")), "--out", tmp_path / "model") == 0
    assert Description.read(tmp_path / "model").training["algorithm"] == "DQN"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """One iteration of a committed experiment, through RLlib's Python interface. Gives its result and model folder."""

    def train(name, changes):
        config = checked(merged(read_experiments(CONFIGS / f"{name}.yaml")[name], {"config": changes}))[1][0].config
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
    assert description.intervals == Model.load().description.intervals  # Four frames say too little, however cropped.
    assert "overlay_jpeg_base64" not in result["evaluation"]
    assert str(tmp_path) not in description.model_dump_json()


def test_fine_tuning_without_near_wall_labels_keeps_the_cald_interval(trained, dataset, tmp_path):
    rows = [row | {"source": dataset / row["source"]} for row in read_csv(dataset / "labels.csv")]
    write_table(
        tmp_path / "far.csv", rows[0], [row | {"source": str(row["source"])} for row in rows if row["boundary"] != "nw"]
    )
    data = {"labels": str(tmp_path / "far.csv"), "store": str(tmp_path), "validation_share": 0.9}
    brief = {"min_sample_timesteps_per_iteration": 1, "episodes_per_round": 4, "log_patient_pictures": True}
    result, _, folder = trained("finetune", {"env_config": {"data": data}} | brief)
    tuned, shipped = Model.load(folder).description.intervals, Model.load().description.intervals
    assert (tuned.cald_factor, tuned.cimt_factor == shipped.cimt_factor) == (shipped.cald_factor, False)
    assert re.search(r"for CALD and 2\d labelled validation crops for CIMT", tuned.calibrated_on)
    assert "overlay_jpeg_base64" in result["evaluation"]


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
