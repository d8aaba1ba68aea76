import numpy as np
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test

from carotid_marl import carotid_v0, parallel_env
from carotid_marl.data.crop import CENTRE_SET, COLUMN_SETS
from carotid_marl.data.source import ExampleSource
from carotid_marl.env.definition import EnvDefinition
from carotid_marl.errors import UsageError
from tests.helpers import ROOT

PAPER = ROOT / "envs" / "paper.yaml"


@pytest.mark.parametrize("path", sorted(ROOT.glob("envs/*.yaml")), ids=lambda path: path.stem)
def test_pettingzoo_api_and_seed(path):
    parallel_api_test(parallel_env(path), num_cycles=30)
    parallel_seed_test(lambda: parallel_env(path), num_cycles=30)


def test_the_turn_taking_form_and_keyword_settings():
    api_test(carotid_v0.env(max_steps=5), num_cycles=8)
    env = carotid_v0.parallel_env(PAPER, max_steps=7, prior_weight=0.5, data={"crops": {"jitter": 1}})
    assert (env.rules.max_steps, env.rules.steps_px, env.definition.reward.prior_weight) == (7, (1,), 0.5)
    with pytest.raises(UsageError, match="the nearest is 'max_steps'"):
        parallel_env(max_step=7)


def test_the_mask_forbids_turning_back_and_the_state_and_target_are_public():
    env = parallel_env()
    env.reset(seed=0, options={"target": np.full((3, 5), 99)})
    observations, _, _, _, infos = env.step({"nw": 0, "li": 3, "ma": 10})
    for masks in (observations, infos):
        assert [np.flatnonzero(masks[agent]["action_mask"] == 0).tolist() for agent in env.agents] == [[1], [2], []]
    assert env.state_space.contains(env.state())
    assert (env.target == 99).all()


def test_the_default_file_is_the_built_in_default():
    assert EnvDefinition.load(ROOT / "envs" / "default.yaml") == EnvDefinition()


def test_it_plays_and_renders_without_labels():
    env = parallel_env()
    env.reset(options={"image": np.full((256, 256), 40, np.uint8)})
    before = env.render()
    observations, _, _, _, infos = env.step({"nw": 0, "li": 3, "ma": 10})
    assert (env.rows[0, 0], env.rows[1, 1], *env.rows[2]) == (72, 188, *[190] * 5)
    assert observations["ma"]["level"].tolist() == [0, 0, 1]
    assert infos["nw"]["reward_gt"] == 0
    assert "error_px" not in infos["nw"]
    assert before.shape == (256, 256, 3)
    assert (env.render() != before).any()


def test_the_papers_state_is_the_image_and_a_3_px_mask():
    observations, _ = parallel_env(PAPER).reset(seed=0)
    assert np.flatnonzero(observations["li"][:, 128, 1] == 255).tolist() == [79, 80, 81, 179, 180, 181, 189, 190, 191]


def test_the_single_agent_has_31_actions_and_250_steps():
    env = parallel_env(ROOT / "envs" / "paper-single-agent.yaml")
    env.reset(seed=0)
    env.step({"all": 29})
    assert (env.action_space("all").n, env.rows[2, 4], env.rules.max_steps) == (31, 191, 250)


def test_four_oscillations_end_a_test_episode():
    env, steps = parallel_env(PAPER), 0
    env.reset(seed=0, options={"testing": True})
    while env.agents:
        env.step(dict.fromkeys(env.agents, steps % 2))
        steps += 1
    assert steps == 8


def test_an_oracle_converges_within_the_papers_120_steps():
    env = parallel_env(PAPER)
    for example in map(ExampleSource(env.definition.data).draw, np.random.default_rng(0).spawn(20)):
        target = example.rows[:, CENTRE_SET::COLUMN_SETS]
        env.reset(options={"image": example.image, "target": target, "testing": True})
        while env.agents:
            away = target - env.rows
            actions = [
                2 * k + (row[k] > 0) if abs(row[k]) > 0.5 else 10
                for row, k in zip(away, np.abs(away).argmax(1), strict=True)
            ]
            env.step(dict(zip(env.agents, actions, strict=True)))
        assert np.abs(target - env.rows).max() <= 0.5


@pytest.mark.parametrize(
    "options", [{"image": np.zeros((9, 9))}, {"image": np.ones((256, 256)) / 2}, {"start": [1, 2]}]
)
def test_bad_reset_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        parallel_env().reset(options=options)
