"""Every setting, wrapper and term reaches the weights, and other algorithms' models act as their modules do."""

import numpy as np
import pytest
import torch
from pettingzoo.utils import BaseParallelWrapper
from ray import tune
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.rllib.utils.torch_utils import convert_to_torch_tensor
from tree import map_structure

from carotid_marl import measure, parallel_env
from carotid_marl.data.crop import CENTRE_SET, COLUMN_SETS
from carotid_marl.errors import UsageError
from carotid_marl.local_ray import ray_session
from carotid_marl.policies.model import Model
from carotid_marl.settings import expand, merged
from carotid_marl.training.config import APRILConfig
from carotid_marl.training.experiment import trial_config
from carotid_marl.training.registry import register
from carotid_marl.training.rollout import model_actor

SHORT = {"rules": {"max_steps": 6, "test_max_steps": 6}}
TINY = {
    "env_config": SHORT,
    "policy": {"widths": [8, 16, 16, 16, 16], "hidden": 16},
    "seed": 0,
    "episodes_per_round": 3,
    "train_batch_size_per_learner": 8,
    "transitions_per_frame": 4,
    "training_intensity": 2,
    "min_sample_timesteps_per_iteration": 1,
    "evaluation_duration": 1,
}
PAPER_ENV = merged(expand("envs/paper.yaml"), SHORT)


@pytest.fixture(scope="module", autouse=True)
def _ray():
    with ray_session():
        register()
        yield


class Changed(BaseParallelWrapper):
    def __init__(self, env, penalty, dimming):
        super().__init__(env)
        self.penalty, self.dimming = penalty, dimming

    def step(self, actions):
        seen, rewards, *rest = self.env.step(actions)
        seen = {agent: own | {"image": own["image"] // self.dimming} for agent, own in seen.items()}
        return seen, {agent: reward - self.penalty for agent, reward in rewards.items()}, *rest


def wrapped(penalty=0, dimming=1):
    name = f"changed-{penalty}-{dimming}"
    tune.register_env(name, lambda keys: ParallelPettingZooEnv(Changed(parallel_env(dict(keys)), penalty, dimming)))
    return name


def downwards(moves):
    return (moves.after - moves.before).sum(-1)


def weights(changes=None, env="carotid_v0"):
    algorithm = trial_config("APRIL", merged(TINY, changes or {}), env).build_algo()
    algorithm.train()
    trained = algorithm.get_module("agents").network.heads.primary.moves.weight.detach().clone()
    algorithm.stop()
    return trained


@pytest.fixture(scope="module")
def plain():
    return weights()


def test_the_same_settings_give_the_same_weights(plain):
    assert weights().equal(plain)


@pytest.mark.parametrize(
    "changes",
    [
        {"double_q": True},
        {"dueling": True},
        {"n_step": 3},
        {"replay_buffer_config": {"type": "PrioritizedEpisodeReplayBuffer"}},
        {"env_config": {"reward": {"terms": {"down": {"function": f"{__name__}:downwards"}}}}},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_an_option_changes_the_weights(plain, changes):
    assert not weights(changes).equal(plain)


def test_a_wrappers_rewards_and_observations_change_the_weights():
    unchanged = weights(env=wrapped())
    assert weights(env=wrapped()).equal(unchanged)
    assert not weights(env=wrapped(penalty=100)).equal(unchanged)
    assert not weights(env=wrapped(dimming=2)).equal(unchanged)


@pytest.mark.parametrize("setting", [{"tau": 0.5}, {"noisy": True}, {"num_atoms": 51}, {"lr_schedule": [[0, 1]]}])
def test_a_setting_without_effect_is_refused_by_name(setting):
    with pytest.raises(UsageError, match=next(iter(setting))):
        APRILConfig().training(**setting).validate()


def test_the_config_claims_only_what_is_on():
    claimed = APRILConfig().to_dict()
    assert (claimed["double_q"], claimed["dueling"], claimed["n_step"]) == (False, False, 1)
    assert "Prioritized" not in claimed["replay_buffer_config"]["type"]


@pytest.mark.parametrize("changes", [{}, {"env_config": PAPER_ENV, "policy": {"network": "paper-bands"}}])
def test_the_fast_runner_and_the_pettingzoo_env_play_the_same_game(changes):
    config = trial_config("APRIL", merged(TINY, changes))
    algorithm, env = config.build_algo(), parallel_env(config.definition)
    for episode in algorithm.env_runner.play_round((0, 0), 0.7).episodes:
        target = episode.target[:, episode.column_set :: COLUMN_SETS]
        env.reset(options={"image": episode.image, "target": target})
        for actions, rewards, rows in zip(episode.actions, episode.rewards, episode.rows[1:], strict=True):
            _, given, ended, _, _ = env.step(dict(zip(env.agents, actions, strict=True)))
            assert list(given.values()) == pytest.approx(rewards, abs=1e-3)
            assert np.array_equal(env.rows, rows)
        assert (env.agents, ended["li"]) == ([], episode.terminated)
    algorithm.stop()


def test_the_papers_module_acts_on_its_own_env_and_shows_both_q_lists():
    policy = {"network": "paper", "width": 2, "depths": [1, 1, 1, 1]}
    algorithm = trial_config("APRIL", TINY | {"env_config": PAPER_ENV, "policy": policy}).build_algo()
    (episode,) = algorithm.env_runner.sample(num_episodes=1, explore=False)
    first = torch.from_numpy(episode.get_observations(0)["li"])[None]
    outputs = algorithm.get_module("agents").forward_inference({"obs": first})
    assert outputs["qf_preds"].shape == outputs["qf_auxiliary_preds"].shape == (1, 3, 11)
    assert outputs["actions"][0].tolist() == [episode.get_actions(0)[agent] for agent in ("nw", "li", "ma")]
    stepped = algorithm.env_runner._step(np.random.default_rng(0), 0.5).episodes
    assert [(len(each.rows), each.column_set) for each in stepped] == [(7, CENTRE_SET)] * 3
    algorithm.stop()


@pytest.mark.parametrize("env_config", [SHORT, PAPER_ENV], ids=["keypoints", "mask"])
@pytest.mark.parametrize("run", ["DQN", "PPO"])
def test_a_stock_algorithms_model_acts_like_its_module_and_measures(run, env_config, tmp_path, still):
    keys = {"env_config": env_config, "seed": 0, "train_batch_size_per_learner": 12, "evaluation_duration": 2}
    if run == "PPO":
        keys |= {"num_env_runners": 0, "minibatch_size": 12, "num_epochs": 1}
    else:
        keys |= {"num_steps_sampled_before_learning_starts": 8, "min_sample_timesteps_per_iteration": 12}
    algorithm = trial_config(run, keys).build_algo()
    before = algorithm._validated().weights
    assert algorithm.train()["evaluation"]["cimt_mae_mm"] > 0
    assert any(not value.equal(before[name]) for name, value in algorithm._validated().weights.items())
    algorithm.save_to_path(tmp_path)
    env, act = parallel_env(env_config), model_actor(Model.load(tmp_path))
    observations, _ = env.reset(seed=0)
    for agent, action in act(env).items():
        module = algorithm.get_module("agents" if env_config is SHORT else agent).eval()
        batch = convert_to_torch_tensor({"obs": map_structure(lambda part: part[None], observations[agent])})
        outputs = module.forward_inference(batch) if run == "PPO" else module.compute_q_values(batch)
        values = outputs["action_dist_inputs" if run == "PPO" else "qf_preds"][0]
        assert values[action] >= values.max() - 0.02 * (values.max() - values.min())  # Half precision.
    algorithm.stop()
    assert measure(still.image, model=tmp_path).status in ("ok", "partial", "refused")
