"""The PettingZoo environment as RLlib steps it."""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

from carotid_marl.env.definition import EnvDefinition
from carotid_marl.env.pettingzoo_env import CarotidEnv, parallel_env
from carotid_marl.errors import UsageError
from carotid_marl.own_code import named

ENV_NAME = "carotid_v0"


class RLlibEnv(ParallelPettingZooEnv):
    def __init__(self, definition: Any = None) -> None:
        env = parallel_env(dict(definition or {}))
        super().__init__(env)
        self.observation_space, self.action_space = spaces.Dict(env.observation_spaces), spaces.Dict(env.action_spaces)

    def render(self) -> Any:
        return self.par_env.render()


def own_env(creator: str, definition: Any) -> Any:
    """`creator` names a function from the definition's keys to a PettingZoo parallel env or an RLlib one."""
    env = named(creator)(dict(definition))
    return ParallelPettingZooEnv(env) if isinstance(env, ParallelEnv) else env


def is_built_in(env: Any, definition: EnvDefinition) -> bool:
    """Whether playing the definition's game as arrays is the same as stepping `env`."""
    inner = getattr(env, "par_env", env)
    if isinstance(core := getattr(inner, "unwrapped", inner), CarotidEnv) and core.rules != definition.rules:
        raise UsageError("the env's rules differ from those in env_config, which the network is built for")
    patched = {"step", "reset"} & (vars(env).keys() | vars(inner).keys())
    return type(env) is RLlibEnv and type(inner) is CarotidEnv and inner.definition == definition and not patched


class AddAgentAndMask(ConnectorV2):
    """Adds what a `mask` observation does not say: whose it is, and which actions are allowed."""

    def __init__(self, agents: tuple[str, ...], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.agents = agents

    def __call__(self, *, batch: dict[str, Any], episodes: Any, **_: Any) -> dict[str, Any]:  # type: ignore[override]
        for episode in self.single_agent_episode_iterator(episodes):
            self.add_batch_item(batch, "agent", np.array(self.agents.index(episode.agent_id)), episode)
            self.add_batch_item(batch, "action_mask", episode.get_infos(-1)["action_mask"], episode)
        return batch
