"""APRIL as an RLlib algorithm: play a round of episodes, replay, validate."""

import logging
import re
import secrets
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.metrics import (
    ENV_RUNNER_RESULTS,
    EVALUATION_RESULTS,
    LEARNER_RESULTS,
    NUM_ENV_STEPS_SAMPLED_LIFETIME,
)
from ray.util import log_once

from carotid_marl.env.definition import EnvDefinition
from carotid_marl.errors import UsageError
from carotid_marl.policies.agents import build_network, check_policy
from carotid_marl.policies.memory import keep_freed_memory
from carotid_marl.policies.model import AGENTS, load_weights
from carotid_marl.policies.paper import PaperNetwork
from carotid_marl.policies.q_network import PolicySettings, QNetwork
from carotid_marl.training.export import Snapshot, starting_folder
from carotid_marl.training.hyperparameters import ReplayOptions, TrainingOptions
from carotid_marl.training.keeps_models import KeepsModels
from carotid_marl.training.learner import UPDATES, AprilLearner
from carotid_marl.training.module import MODULE_ID, AprilModule, epsilon_at
from carotid_marl.training.replay import Episode, Replay, Sampling
from carotid_marl.training.rllib_env import ENV_NAME, AddAgentAndMask
from carotid_marl.training.runner import AprilRunner
from carotid_marl.training.validation import Validation

CHECKPOINT_VERSION = 2
# RLlib's own settings that work here beside `TrainingOptions`, and those that RLlib fills in itself.
OTHER_SETTINGS = re.compile(
    r"env|env_config|callbacks_\w+|class|algo_class|policies|policy_mapping_fn|_is_frozen|_is_atari|_validate_config|"
    r"simple_optimizer|logger_\w+|log_sys_usage|framework_str|disable_env_checking|custom_resources_\w+|"
    r"extra_python_environs_\w+|_per_module_overrides|_prior_exploration_config"
)
# Format 1 claimed these, and did without them.
FORMAT_1_OPTIONS = {"double_q": False, "dueling": False, "n_step": 1}


def to_shared_module(*_: Any, **__: Any) -> str:
    return MODULE_ID


class APRILConfig(DQNConfig):
    """RLlib's DQN settings, with the defaults and the additions of `TrainingOptions`."""

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or APRIL)
        self.update_from_dict(TrainingOptions().model_dump(mode="json"))
        self.replay_buffer_config = ReplayOptions().model_dump()
        self.environment(ENV_NAME, disable_env_checking=True)
        self.multi_agent(policies={MODULE_ID}, policy_mapping_fn=to_shared_module)
        self.env_runner_cls = AprilRunner
        self.grad_clip_by = "global_norm"
        self.torch_skip_nan_gradients = True  # Spares a check of every tensor in every update.
        self.log_gradients = False

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "APRILConfig":
        if "log_patient_pictures" not in state:  # From format 1.
            kept = {key for key in state if key.lstrip("_") in TrainingOptions.model_fields}
            kept |= set(filter(OTHER_SETTINGS.fullmatch, state))
            replay = ReplayOptions(capacity=state["replay_buffer_config"]["capacity"]).model_dump()
            state = {key: state[key] for key in kept} | FORMAT_1_OPTIONS | {"replay_buffer_config": replay}
        return super().from_state(state)

    @property
    def definition(self) -> EnvDefinition:
        return EnvDefinition.load(dict(self.env_config))

    @property
    def options(self) -> dict[str, Any]:
        """The values of the keys in `TrainingOptions`."""
        return {name: getattr(self, name) for name in TrainingOptions.model_fields if name != "framework"}

    @property
    def policy_settings(self) -> PolicySettings:
        return check_policy(self.policy, dueling=self.dueling, wall_map=bool(self.side_loss_weight or self.start_from))

    def validate(self) -> None:
        if not self.in_evaluation:  # RLlib derives that copy, and APRIL does not use it.
            TrainingOptions.load(self.options)
        _ = self.policy_settings, self.definition
        defaults = vars(APRILConfig())
        for key, value in vars(self).items():
            known = key.lstrip("_") in TrainingOptions.model_fields or OTHER_SETTINGS.fullmatch(key)
            if not (known or self.in_evaluation) and value != defaults.get(key):
                raise UsageError(f"APRIL has no use for the setting '{key.lstrip('_')}' (got {value!r})")
        log_once("APRIL_on_new_api_stack")  # Uses up a notice about an API that APRIL does not have.
        super().validate()

    def build_env_to_module_connector(self, *args: Any, **kwargs: Any) -> Any:
        pipeline = super().build_env_to_module_connector(*args, **kwargs)
        if self.definition.observation == "mask":
            pipeline.insert_before("AgentToModuleMapping", AddAgentAndMask(self.definition.rules.agents))
        return pipeline

    def get_default_learner_class(self) -> type:
        return AprilLearner

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        model_config = {
            "policy": self.policy_settings.model_dump(),
            "rules": self.definition.rules.model_dump(),
        } | {
            name: self.get(name) for name in ("mixed_precision", "batch_norm_momentum", "epsilon", "gamma", "double_q")
        }
        return RLModuleSpec(AprilModule, model_config=model_config)


def initial_network(config: APRILConfig) -> QNetwork | None:
    """The network to start from, if the settings name weights."""
    if not (config.start_from or config.imagenet_weights):
        return None
    network = build_network(config.policy_settings, config.definition.rules)
    if config.start_from:
        load_weights(network, starting_folder(config.start_from) / AGENTS)
    elif isinstance(network, PaperNetwork) and Path(config.imagenet_weights).is_file():
        network.load_imagenet(Path(config.imagenet_weights))
    else:
        raise UsageError("imagenet_weights must be a file, and needs the policy `network: paper`")
    return network


def _from_format_1(phase: np.ndarray, **episode: np.ndarray) -> dict[str, np.ndarray]:
    return episode | {"column_set": phase, "near_adventitia": episode["target"][0] * np.nan}


class APRIL(KeepsModels):
    config: APRILConfig

    @classmethod
    def get_default_config(cls) -> APRILConfig:
        return APRILConfig()

    @classmethod
    def _should_create_evaluation_env_runners(cls, eval_config: Any) -> bool:
        return False

    def _create_local_replay_buffer_if_necessary(self, config: Any) -> None:
        return None

    def setup(self, config: APRILConfig) -> None:
        cv2.setNumThreads(1)
        keep_freed_memory()
        logging.getLogger("ray.train").setLevel(logging.WARNING)  # Or it announces every checkpoint.
        super().setup(config)
        if self.learner_group.is_local:  # The main process holds the learner's GPU, so its own runner uses it too.
            self.env_runner.play_on(self._on_first_learner(lambda learner: learner.device))
        self.replay = Replay(self.config.replay_buffer_config["capacity"])
        seed = secrets.randbits(32) if self.config.seed is None else self.config.seed
        self.progress: dict[str, Any] = {"seed": seed, "rounds": 0, "steps": 0, "updates": 0, "transitions_owed": 0.0}
        if network := initial_network(self.config):
            weights = {f"network.{name}": value for name, value in network.state_dict().items()}
            weights |= {f"target_heads.{name}": value for name, value in network.heads.state_dict().items()}
            self.learner_group.set_weights({MODULE_ID: weights})
            self._share_weights()
            self._validated()  # Fine-tuning that only does harm then leaves the starting model as the best.

    def training_step(self) -> None:
        config, progress = self.config, self.progress
        seed, epsilon = (progress["seed"], progress["rounds"]), epsilon_at(config.epsilon, progress["steps"])
        progress["rounds"] += 1
        with self.metrics.log_time(("timers", "env_runner_sampling_timer")):
            rounds = self.env_runner_group.foreach_env_runner(
                lambda runner: runner.play_round(seed, epsilon),
                local_env_runner=not self.env_runner_group.num_healthy_remote_workers(),
                timeout_seconds=config.sample_timeout_s,
            )
        steps = 0
        for episodes, statistics, callback_metrics in rounds:
            self.metrics.aggregate([callback_metrics], key=ENV_RUNNER_RESULTS)
            self.metrics.log_dict(statistics | {"epsilon": epsilon}, key=ENV_RUNNER_RESULTS, reduce="mean")
            self.replay.add(episodes)
            steps += sum(len(episode.actions) for episode in episodes)
        progress["steps"] += steps
        key = (ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME)
        self.metrics.log_value(key, steps, reduce="lifetime_sum", with_throughput=True)
        if progress["steps"] >= config.num_steps_sampled_before_learning_starts:
            progress["transitions_owed"] += steps * config.training_intensity
            with self.metrics.log_time(("timers", "learner_update_timer")):
                self._learn(np.random.default_rng([*seed, 2**31]))

    def _learn(self, rng: np.random.Generator) -> None:
        config, progress, size = self.config, self.progress, self.config.total_train_batch_size
        exponents = ReplayOptions.load(config.replay_buffer_config).exponents
        how = Sampling(config.transitions_per_frame, config.gamma, config.n_step, config.replay_even_over, exponents)
        torch.manual_seed(int(rng.integers(2**63)))  # For dropout.
        while progress["transitions_owed"] >= size:
            progress["transitions_owed"] -= size
            progress["updates"] += 1
            batch = SampleBatch(self.replay.sample(rng, size // how.per_frame, how))
            results = self.learner_group.update(
                batch=MultiAgentBatch({MODULE_ID: batch}, len(batch)),
                timesteps={NUM_ENV_STEPS_SAMPLED_LIFETIME: progress["steps"], UPDATES: progress["updates"]},
            )
            for replayed in self.learner_group.foreach_learner(lambda learner: learner.replayed) if exponents else ():
                self.replay.prioritise(*replayed.get())
            self.metrics.aggregate(results, key=LEARNER_RESULTS)
            self.metrics.log_value(
                "num_transitions_trained_lifetime", size, reduce="lifetime_sum", with_throughput=True
            )
        self._share_weights()

    def _on_first_learner(self, work: Callable[[AprilLearner], Any]) -> Any:
        (result,) = self.learner_group.foreach_learner(work, remote_actor_ids=[0])
        return result.get()

    def _share_weights(self) -> None:
        self.env_runner_group.sync_weights(from_worker_or_learner_group=self.learner_group, inference_only=True)
        self._latest = None

    @cached_property
    def _validation(self) -> Validation:
        return Validation(self.config.definition, self.config.evaluation_duration, self.config.options)

    def _run_one_evaluation(self, parallel_train_future: Any = None) -> dict[str, Any]:
        return {EVALUATION_RESULTS: self.evaluate()}

    def evaluate(self, parallel_train_future: Any = None) -> dict[str, Any]:
        self._call_back("on_evaluate_start")
        results = self.validation_results()
        self._call_back("on_evaluate_end", evaluation_metrics=results)
        return results

    def _call_back(self, hook: str, **arguments: Any) -> None:
        arguments |= {"algorithm": self, "metrics_logger": self.metrics}
        make_callback(hook, self.callbacks, self.config.get(f"callbacks_{hook}"), kwargs=arguments)

    def _validate(self) -> tuple[Snapshot, dict[str, str]]:
        placed = self._on_first_learner(partial(AprilLearner.place, crops=self._validation.crops.image))
        network, policy = self.env_runner.module[MODULE_ID].network, self.config.policy_settings
        progress = {"env_steps": self.progress["steps"], "updates": self.progress["updates"]}
        return self._validation.snapshot(network, policy, placed, **progress), self._validation.overlay(placed)

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        replay = [episode._asdict() for episode in self.replay.episodes]
        own = {"version": CHECKPOINT_VERSION, "progress": dict(self.progress), "replay": replay}
        return super().get_state(*args, **kwargs) | {"april": own}

    def set_state(self, state: dict[str, Any]) -> None:
        if own := state.get("april"):
            if own["version"] > CHECKPOINT_VERSION:
                raise UsageError(f"this checkpoint has format {own['version']}: upgrade carotid-marl")
            self.progress, self.replay = dict(own["progress"]), Replay(self.replay.capacity)
            self.replay.add([Episode(**(x if own["version"] > 1 else _from_format_1(**x))) for x in own["replay"]])
        super().set_state(state)
