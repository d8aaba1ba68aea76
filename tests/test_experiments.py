"""What `rllib train` refuses before it starts anything."""

import pytest

from carotid_marl.cli.rllib import main
from carotid_marl.training.experiment import checked, read_experiments
from carotid_marl.training.module import epsilon_at
from tests.helpers import ROOT

CONFIGS = ROOT / "rllib_configs"


@pytest.mark.parametrize(
    "path",
    sorted(set(CONFIGS.iterdir()) - {CONFIGS / "finetune.yaml", *CONFIGS.glob("*-stage.yaml")}),
    ids=lambda path: path.stem,
)
def test_every_committed_experiment_is_valid_from_any_directory(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trials = [config for keys in read_experiments(path).values() for config in checked(keys)[1]]
    assert len(trials) == {"grid": 2, "paper-ablations": 3}.get(path.stem, 1)


def test_the_papers_hyper_parameters():
    (config,) = checked(read_experiments(CONFIGS / "paper.yaml")["paper"])[1]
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
        (["--config", '{"policy": {"network": "papr"}}'], "'default' or 'paper'"),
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


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: {stop: {training_iteration: 1}, stop: {}}", "given twice"),
        ("a: {base: x.yaml}", "its own base"),
        ("a: [", "cannot read"),
    ],
)
def test_faulty_yaml(tmp_path, text, message, capsys):
    (tmp_path / "x.yaml").write_text(text)
    assert main(["train", "file", str(tmp_path / "x.yaml")]) == 2
    assert message in capsys.readouterr().err
