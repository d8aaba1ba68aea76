"""What `rllib train` refuses before it starts anything."""

import shutil

import pytest

from carotid_marl.cli.rllib import main
from carotid_marl.policies.model import SHIPPED
from carotid_marl.training.experiment import checked, read_experiments
from carotid_marl.training.module import epsilon_at
from tests.helpers import ROOT

CONFIGS = ROOT / "rllib_configs"


@pytest.mark.parametrize(
    "path",
    sorted(set(CONFIGS.iterdir()) - {CONFIGS / "finetune.yaml"}),
    ids=lambda path: path.stem,
)
def test_every_committed_experiment_is_valid_from_any_directory(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for stage in ("first-stage", "second-stage"):
        shutil.copytree(SHIPPED, tmp_path / "runs" / stage)
    trials = [config for keys in read_experiments(path).values() for config in checked(keys)[1]]
    assert len(trials) == {"grid": 2, "paper-ablations": 3, "ppo": 2}.get(path.stem, 1)


def test_the_papers_hyper_parameters():
    config = checked(read_experiments(CONFIGS / "paper.yaml")["paper"])[1][0].config
    assert (config.gamma, config.lr, config.total_train_batch_size) == (0.9, 1e-4, 32)
    assert (config.replay_buffer_config["capacity"], config.target_network_update_freq) == (600, 50)
    greedy = [1 - epsilon_at(config.epsilon, epoch * 3282 * 180) for epoch in (0, 24, 25, 50, 75, 99)]
    assert greedy == pytest.approx([0.6, 0.6, 0.7, 0.8, 0.9, 0.9])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--config", '{"gama": 0.5}'], "the nearest is 'gamma'"),
        (["--config", '{"gamma": 1.5}'], "gamma: Input should be less than 1"),
        (["--config", '{"env_config": {"reward": {"prior_wieght": 1}}}'], "the nearest is 'prior_weight'"),
        (["--config", '{"policy": {"network": "papr"}}'], "'default', 'paper'"),
        (["--config", '{"policy": {"dropout": 0.5}}'], "does not read 'dropout'"),
        (["--config", '{"tau": 0.5}'], "unknown key 'tau'"),
        (["--config", '{"replay_buffer_config": {"alpha": 0.5}}'], "need `type: Prioritized"),
        (["--config", '{"callbacks": "json:loads"}'], "subclasses of RLlibCallback"),
        (["--env", "nowhere:env"], "cannot import nowhere"),
        (["--config", '{"start_from": "shipped"}'], "cannot load"),
        (["--config", '{"env_config": {"data": {"labels": "none.csv"}}}'], "there is no none.csv"),
        (["--stop", '{"training_iterations": 1}'], "the nearest is 'training_iteration'"),
        (["--stop", '{"timesteps_total": 1}'], "env_runners/num_env_steps_sampled_lifetime"),
        (["--stop", '{"env_runners/episode_return_mean": 1e9}'], "might never end"),
        (["--algo", "APRILL"], "the nearest is 'APRIL'"),
        (["--algo", "DQN"], "unknown key"),
        (["--restore", "."], "not a checkpoint"),
    ],
)
def test_mistakes_are_named(options, message, capsys):
    assert main(["train", "-f", str(CONFIGS / "smoke.yaml"), *options]) == 2
    assert message in capsys.readouterr().err


def test_trials_are_named_by_their_swept_values_and_samples_differ_in_seed():
    keys = read_experiments(CONFIGS / "grid.yaml")["grid"] | {"num_samples": 2}
    trials = checked(keys)[1]
    assert [(trial.config.gamma, trial.config.seed) for trial in trials] == [(0.3, 0), (0.9, 0), (0.3, 1), (0.9, 1)]
    assert trials[3].name == "trial3_gamma=0.9,seed=1"


@pytest.mark.parametrize("name", ["paper", "paper-4gpu", "cluster"])
def test_the_gpu_experiments_ask_for_gpus_that_can_be_placed(name):
    config = checked(read_experiments(CONFIGS / f"{name}.yaml")[name])[1][0].config
    shares = [bundle.get("GPU", 0) for bundle in config.algo_class.default_resource_request(config).bundles]
    free = [1.0] * {"paper": 1, "paper-4gpu": 4, "cluster": 2}[name]
    for share in (part for each in shares for part in [1] * int(each) + [each % 1]):  # Ray fills the first that fits.
        free[next(index for index, left in enumerate(free) if left >= share)] -= share
    assert not any(free)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: {run: DQN, stop: {training_iteration: 1}, config: {noisy: true}}", "'noisy' would have no effect"),
        (
            "a: {run: DQN, env: envs/paper.yaml, stop: {training_iteration: 1}, config: {policy: {network: paper}}}",
            "leave out 'policy'",
        ),
        ("a: {stop: {training_iteration: 1}, stop: {}}", "given twice"),
        ("a: {base: x.yaml}", "its own base"),
        ("a: [", "cannot read"),
    ],
)
def test_faulty_yaml(tmp_path, text, message, capsys):
    (tmp_path / "x.yaml").write_text(text)
    assert main(["train", "file", str(tmp_path / "x.yaml")]) == 2
    assert message in capsys.readouterr().err
