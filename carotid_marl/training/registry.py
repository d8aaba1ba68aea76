"""The names that Ray Tune knows this project by."""

from typing import Any

from gymnasium import spaces
from ray import tune
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

from carotid_marl.env.carotid_v0 import parallel_env
from carotid_marl.env.definition import EnvDefinition
from carotid_marl.policies.q_network import PolicySettings
from carotid_marl.training.algorithm import APRIL, ENV_NAME, to_shared_module
from carotid_marl.training.module import MODULE_ID, StockMaskModule, StockModule


class RLlibEnv(ParallelPettingZooEnv):
    def __init__(self, definition: Any = None) -> None:
        env = parallel_env(dict(definition or {}))
        super().__init__(env)
        self.observation_space, self.action_space = spaces.Dict(env.observation_spaces), spaces.Dict(env.action_spaces)

    def render(self) -> Any:
        return self.par_env.render()


def register() -> None:
    """Registers the algorithm `APRIL` and the environment `carotid_v0`."""
    tune.register_trainable("APRIL", APRIL)
    tune.register_env(ENV_NAME, RLlibEnv)


def to_own_module(agent: str, *_: Any, **__: Any) -> str:
    return agent


def stock_dqn_config(definition: EnvDefinition, policy: PolicySettings) -> DQNConfig:
    """RLlib's own multi-agent DQN: with our network on `keypoints` observations, and its own CNN on `mask`."""
    config = DQNConfig().environment(RLlibEnv, env_config=definition.model_dump(mode="json"))
    config.training(replay_buffer_config={"type": "MultiAgentEpisodeReplayBuffer", "capacity": 5000})
    if definition.observation == "mask":
        config.multi_agent(policies=set(definition.rules.agents), policy_mapping_fn=to_own_module)
        filters = {"conv_filters": [[16, 8, 4], [32, 4, 4], [32, 4, 4]]}
        return config.rl_module(rl_module_spec=RLModuleSpec(StockMaskModule), model_config=filters)
    config.multi_agent(policies={MODULE_ID}, policy_mapping_fn=to_shared_module)
    model_config = {"policy": policy.model_dump(), "rules": definition.rules.model_dump(), "mixed_precision": True}
    return config.rl_module(rl_module_spec=RLModuleSpec(StockModule), model_config=model_config)
