"""APRIL as an RLlib algorithm: play a round of episodes, replay, validate."""

import logging
import secrets
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.metrics import (
    ENV_RUNNER_RESULTS,
    EVALUATION_RESULTS,
    LEARNER_RESULTS,
    NUM_ENV_STEPS_SAMPLED_LIFETIME,
)
from ray.util import log_once

from carotid_marl.data.examples import Example
from carotid_marl.data.source import ExampleSource
from carotid_marl.env.definition import EnvDefinition
from carotid_marl.errors import UsageError
from carotid_marl.policies.agents import build_network
from carotid_marl.policies.memory import keep_freed_memory
from carotid_marl.policies.model import AGENTS, Description, load_weights
from carotid_marl.policies.paper import PaperNetwork
from carotid_marl.policies.q_network import PolicySettings, QNetwork
from carotid_marl.training.export import Snapshot, starting_folder, write_model
from carotid_marl.training.hyperparameters import TrainingOptions
from carotid_marl.training.learner import UPDATES, AprilLearner
from carotid_marl.training.module import MODULE_ID, AprilModule, epsilon_at
from carotid_marl.training.replay import Episode, Replay
from carotid_marl.training.runner import AprilRunner
from carotid_marl.training.validation import OVERLAY, validate

CHECKPOINT_VERSION = 2
ENV_NAME = "carotid_v0"


def to_shared_module(*_: Any, **__: Any) -> str:
    return MODULE_ID


class APRILConfig(DQNConfig):
    """RLlib's DQN settings, with the defaults and the additions of `TrainingOptions`."""

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or APRIL)
        self.update_from_dict(TrainingOptions().model_dump(mode="json"))
        self.environment(ENV_NAME, disable_env_checking=True)
        self.multi_agent(policies={MODULE_ID}, policy_mapping_fn=to_shared_module)
        self.env_runner_cls = AprilRunner
        self.grad_clip_by = "global_norm"
        self.torch_skip_nan_gradients = True  # Spares a check of every tensor in every update.
        self.log_gradients = False

    @property
    def definition(self) -> EnvDefinition:
        return EnvDefinition.load(dict(self.env_config))

    @property
    def options(self) -> dict[str, Any]:
        """The values of the keys in `TrainingOptions`."""
        values = {name: getattr(self, name) for name in TrainingOptions.model_fields if name != "framework"}
        return values | {"replay_buffer_config": {"capacity": self.replay_buffer_config["capacity"]}}

    def validate(self) -> None:
        TrainingOptions.load(self.options)
        PolicySettings.load(self.policy)
        EnvDefinition.load(dict(self.env_config))
        log_once("APRIL_on_new_api_stack")  # Uses up a notice about an API that APRIL does not have.
        super().validate()

    def get_default_learner_class(self) -> type:
        return AprilLearner

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        model_config = {
            "policy": PolicySettings.load(self.policy).model_dump(),
            "rules": self.definition.rules.model_dump(),
            "mixed_precision": self.mixed_precision,
            "batch_norm_momentum": self.batch_norm_momentum,
            "epsilon": self.epsilon,
        }
        return RLModuleSpec(AprilModule, model_config=model_config)


def initial_network(config: APRILConfig) -> QNetwork | None:
    """The network to start from, if the settings name weights."""
    if not (config.start_from or config.imagenet_weights):
        return None
    network = build_network(PolicySettings.load(config.policy), config.definition.rules)
    if config.start_from:
        load_weights(network, starting_folder(config.start_from) / AGENTS)
    elif isinstance(network, PaperNetwork) and Path(config.imagenet_weights).is_file():
        network.load_imagenet(Path(config.imagenet_weights))
    else:
        raise UsageError("imagenet_weights must be a file, and needs the policy `network: paper`")
    return network


def _from_format_1(phase: np.ndarray, **episode: np.ndarray) -> dict[str, np.ndarray]:
    return episode | {"column_set": phase, "near_adventitia": episode["target"][0] * np.nan}


class APRIL(Algorithm):
    """Its checkpoints also hold two model folders: `model` as it stands, and `best_model` by validation error."""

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
        self.best: Snapshot | None = None
        self._latest: tuple[Snapshot, str] | None = None
        if network := initial_network(self.config):
            weights = {f"network.{name}": value for name, value in network.state_dict().items()}
            weights |= {f"target_heads.{name}": value for name, value in network.heads.state_dict().items()}
            self.learner_group.set_weights({MODULE_ID: weights})
            self._share_weights()
            self.evaluate()  # Fine-tuning that only does harm then leaves the starting model as the best.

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
        for episodes, statistics in rounds:
            self.metrics.log_dict(statistics | {"epsilon": epsilon}, key=ENV_RUNNER_RESULTS, reduce="mean")
            for episode in episodes:
                self.replay.add(episode)
                steps += len(episode.actions)
        progress["steps"] += steps
        key = (ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME)
        self.metrics.log_value(key, steps, reduce="lifetime_sum", with_throughput=True)
        if progress["steps"] >= config.num_steps_sampled_before_learning_starts:
            progress["transitions_owed"] += steps * config.training_intensity
            with self.metrics.log_time(("timers", "learner_update_timer")):
                self._learn(np.random.default_rng([*seed, 2**31]))

    def _learn(self, rng: np.random.Generator) -> None:
        progress, size, per_frame = self.progress, self.config.total_train_batch_size, self.config.transitions_per_frame
        torch.manual_seed(int(rng.integers(2**63)))  # For dropout.
        while progress["transitions_owed"] >= size:
            progress["transitions_owed"] -= size
            progress["updates"] += 1
            batch = SampleBatch(self.replay.sample(rng, size // per_frame, per_frame, self.config.replay_even_over))
            results = self.learner_group.update(
                batch=MultiAgentBatch({MODULE_ID: batch}, len(batch)),
                timesteps={NUM_ENV_STEPS_SAMPLED_LIFETIME: progress["steps"], UPDATES: progress["updates"]},
            )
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
    def _validation(self) -> Example:
        return ExampleSource(self.config.definition.data).validation(self.config.evaluation_duration)

    def _run_one_evaluation(self, parallel_train_future: Any = None) -> dict[str, Any]:
        return {EVALUATION_RESULTS: self.evaluate()}

    def evaluate(self, parallel_train_future: Any = None) -> dict[str, Any]:
        snapshot, overlay = self._validated()
        return snapshot.description.training["validation"] | {OVERLAY: overlay}

    def _validated(self) -> tuple[Snapshot, str]:
        if self._latest is None:
            network, crops = self.env_runner.module[MODULE_ID].network, self._validation
            placed = self._on_first_learner(partial(AprilLearner.place, crops=crops.image))
            self._latest = validate(network, placed, crops, self.config.definition, self.config.options, self.progress)
            if self.best is None or self._latest[0].error < self.best.error:
                self.best = self._latest[0]
        return self._latest

    def save_to_path(self, path: Any = None, **kwargs: Any) -> str:
        latest = self._validated()[0]
        saved = super().save_to_path(path, **kwargs)
        write_model(latest, Path(saved) / "model", self.config.start_from)
        write_model(self.best or latest, Path(saved) / "best_model", self.config.start_from)
        return saved

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        own = {
            "version": CHECKPOINT_VERSION,
            "progress": dict(self.progress),
            "replay": [episode._asdict() for episode in self.replay.episodes],
            "best": self.best and (self.best.weights, self.best.description.model_dump(mode="json")),
        }
        return super().get_state(*args, **kwargs) | {"april": own}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if own := state.get("april"):
            if own["version"] > CHECKPOINT_VERSION:
                raise UsageError(f"this checkpoint has format {own['version']}: upgrade carotid-marl")
            self.progress, self.replay = dict(own["progress"]), Replay(self.replay.capacity)
            for episode in own["replay"]:
                self.replay.add(Episode(**(episode if own["version"] > 1 else _from_format_1(**episode))))
            self.best = own["best"] and Snapshot(
                own["best"][0], Description.load(own["best"][1] | {"format_version": 2})
            )
        self._latest = None
