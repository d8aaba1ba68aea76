"""RLlib's own DQN and PPO on this environment, for comparison."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from ray import cloudpickle
from ray.rllib.algorithms.dqn import DQN, DQNConfig
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.core.rl_module import MultiRLModule
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.utils.metrics import EVALUATION_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME
from torch import nn

from carotid_marl.env.definition import EnvDefinition
from carotid_marl.errors import UsageError
from carotid_marl.evaluation.scoring import place_all
from carotid_marl.policies.agents import build_network, check_policy
from carotid_marl.policies.cnn import FILTERS, HIDDEN
from carotid_marl.policies.q_network import PolicySettings, QNetwork
from carotid_marl.settings import unknown_name
from carotid_marl.training.algorithm import to_shared_module
from carotid_marl.training.export import Snapshot
from carotid_marl.training.keeps_models import KeepsModels
from carotid_marl.training.module import MODULE_ID, PPOMaskModule, PPOModule, StockMaskModule, StockModule
from carotid_marl.training.rllib_env import RLlibEnv
from carotid_marl.training.validation import Validation

VALIDATION_CROPS = 64
# RLlib accepts these, but only its old API stack reads them, or they would describe another network than ours.
WITHOUT_EFFECT = {
    *("model", "model_config", "hiddens", "exploration_config", "lr_schedule", "entropy_coeff_schedule", "optimizer"),
    *("observation_filter", "preprocessor_pref", "store_buffer_in_checkpoints", "vf_share_layers", "adam_epsilon"),
    *("noisy", "sigma0", "num_atoms", "v_min", "v_max", "categorical_distribution_temperature", "burn_in_len"),
}


def to_own_module(agent: str, *_: Any, **__: Any) -> str:
    return agent


def _layers(module: nn.Module, kind: type) -> list[nn.Module]:
    return [layer for layer in module.modules() if isinstance(layer, kind)]


def stock_network(modules: Any, definition: EnvDefinition) -> tuple[QNetwork, PolicySettings]:
    """A network that acts as RLlib's modules do when they act greedily."""
    if definition.observation == "keypoints":
        policy = PolicySettings.load(modules[MODULE_ID].model_config["policy"] | {"wall_map": False})
        network = build_network(policy, definition.rules)
        network.load_state_dict(modules[MODULE_ID].network.state_dict())
        return network.eval(), policy
    network = build_network(policy := PolicySettings(network="cnn"), definition.rules)
    for agent, own in zip(definition.rules.agents, network.heads.children(), strict=True):
        module = modules[agent]
        head = module.pi if hasattr(module, "pi") else module.af
        trained = _layers(getattr(module.encoder, "actor_encoder", module.encoder), nn.Conv2d) + _layers(
            head, nn.Linear
        )
        for layer, source in zip(_layers(own, nn.Conv2d) + _layers(own, nn.Linear), trained, strict=True):
            layer.load_state_dict(source.state_dict())
    return network.eval(), policy


def _snapshot(modules: Any, validation: Validation, **training: Any) -> tuple[Snapshot, dict[str, str]]:
    network, policy = stock_network(modules, validation.definition)
    placed = place_all(network, validation.definition.rules, validation.crops.image)
    return validation.snapshot(network, policy, placed, **training), validation.overlay(placed)


class _Stock(KeepsModels):
    _steps = 0

    @cached_property
    def _validation(self) -> Validation:
        options = {name: self.config.get(name) for name in ("seed", "gamma", "lr", "train_batch_size_per_learner")}
        return Validation(EnvDefinition.load(dict(self.config.env_config)), self.config.evaluation_duration, options)

    def _validate(self) -> tuple[Snapshot, dict[str, str]]:
        self.env_runner.set_state(self.learner_group.get_state("learner/rl_module", inference_only=True)["learner"])
        algorithm = type(self).__name__.removeprefix("Stock")
        return _snapshot(self.env_runner.module, self._validation, algorithm=algorithm, env_steps=self._steps)

    def step(self) -> dict[str, Any]:
        results, self._latest = super().step(), None
        self._steps = int(results[NUM_ENV_STEPS_SAMPLED_LIFETIME])
        return results | {EVALUATION_RESULTS: results.get(EVALUATION_RESULTS, {}) | self.validation_results()}


class StockDQN(_Stock, DQN):
    pass


class StockPPO(_Stock, PPO):
    pass


def stock_config(run: str, definition: EnvDefinition, keys: Mapping[str, Any]) -> Any:
    """With our network on `keypoints` observations, and RLlib's CNN for each agent on `mask`. The keys are RLlib's."""
    keys, on_mask = dict(keys), definition.observation == "mask"
    config: Any = DQNConfig(StockDQN) if run == "DQN" else PPOConfig(StockPPO)
    config.environment(RLlibEnv, env_config=definition.model_dump(mode="json"))
    config.evaluation(evaluation_duration=VALIDATION_CROPS)
    if run == "DQN":
        config.training(replay_buffer_config={"type": "MultiAgentEpisodeReplayBuffer", "capacity": 5000})
        config.training(dueling=on_mask)
    policy, known = keys.pop("policy", None), {key.lstrip("_") for key in config.to_dict()}
    for key in sorted(keys.keys() - (known - WITHOUT_EFFECT)):
        problem = f"'{key}' would have no effect on {run} here" if key in known else unknown_name("key", key, known)
        raise UsageError(f"config: {problem}")
    config.update_from_dict(keys)
    if on_mask:
        if policy:
            raise UsageError(f"config: on `mask` observations {run} trains RLlib's own CNN, so leave out 'policy'")
        config.multi_agent(policies=set(definition.rules.agents), policy_mapping_fn=to_own_module)
        model_config = {"conv_filters": FILTERS, "head_fcnet_hiddens": [HIDDEN], "vf_share_layers": False}
        module: type = StockMaskModule if run == "DQN" else PPOMaskModule
    else:
        config.multi_agent(policies={MODULE_ID}, policy_mapping_fn=to_shared_module)
        settings = check_policy(policy, dueling=bool(config.get("dueling")), wall_map=False)
        model_config = {
            "policy": settings.model_dump(),
            "rules": definition.rules.model_dump(),
            "mixed_precision": True,
        }
        module = StockModule if run == "DQN" else PPOModule
    return config.rl_module(rl_module_spec=RLModuleSpec(module), model_config=model_config)


def format_1_snapshot(checkpoint: Path) -> Snapshot:
    """From a stock DQN checkpoint without a model folder. It is a pickle."""
    constructor = cloudpickle.loads((checkpoint / "class_and_ctor_args.pkl").read_bytes())
    definition = EnvDefinition.load(constructor["ctor_args_and_kwargs"][0][0]["env_config"])
    simulated = definition.model_copy(update={"data": definition.data.model_copy(update={"labels": None})})
    modules = MultiRLModule.from_checkpoint(checkpoint.resolve() / "learner_group" / "learner" / "rl_module")
    return _snapshot(modules, Validation(simulated, VALIDATION_CROPS, {}), algorithm="DQN", env_steps=None)[0]
