"""The keys under an APRIL experiment's `config`, with their defaults and limits."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from carotid_marl.data.simulator.ranges import Chance
from carotid_marl.settings import Settings


def _check_schedule(points: list[tuple[int, float]]) -> list[tuple[int, float]]:
    if len(points) < 2 or points[0][0] != 0 or any(a[0] >= b[0] for a, b in pairwise(points)):
        raise ValueError("a schedule is two or more [env steps, value] pairs, from step 0 upwards")
    return points


class ReplayOptions(Settings):
    capacity: PositiveInt = 30_000  # Environment steps.
    type: Literal["EpisodeReplayBuffer", "PrioritizedEpisodeReplayBuffer"] = "EpisodeReplayBuffer"
    alpha: NonNegativeFloat | None = None  # The exponents of Schaul et al. 2016: by default 0.6 and 0.4.
    beta: Chance | None = None

    @model_validator(mode="after")
    def _check_type(self) -> Self:
        if not self.prioritised and (self.alpha, self.beta) != (None, None):
            raise ValueError("alpha and beta need `type: PrioritizedEpisodeReplayBuffer`")
        return self

    @property
    def prioritised(self) -> bool:
        return self.type.startswith("Prioritized")

    @property
    def exponents(self) -> tuple[float, float] | None:
        if not self.prioritised:
            return None
        return 0.6 if self.alpha is None else self.alpha, 0.4 if self.beta is None else self.beta


class TrainingOptions(Settings):
    """Keys that RLlib's DQN has keep their name and meaning, unless a comment says otherwise."""

    policy: dict[str, Any] | str = {}
    start_from: str | None = None  # A model folder, or `shipped`, to fine-tune.
    imagenet_weights: str | None = None
    seed: NonNegativeInt | None = None

    gamma: float = Field(default=0.3, ge=0, lt=1)
    lr: PositiveFloat | Annotated[list[tuple[int, NonNegativeFloat]], AfterValidator(_check_schedule)] = 2e-3
    epsilon: Chance | Annotated[list[tuple[int, Chance]], AfterValidator(_check_schedule)] = 0.2
    optimiser: Literal["adamw", "muon"] = "adamw"
    adam_epsilon: PositiveFloat = 1e-8
    weight_decay: NonNegativeFloat = 0.02
    grad_clip: PositiveFloat | None = 2.0
    td_error_loss_fn: Literal["mse", "huber"] = "mse"
    double_q: bool = False
    dueling: bool = False
    n_step: PositiveInt = 1
    side_loss_weight: NonNegativeFloat = 1.0
    batch_norm_momentum: float = Field(default=0.1, ge=0, le=1)  # 0 freezes the statistics.
    mixed_precision: bool = True
    target_network_update_freq: PositiveInt = 50  # Counted in updates, as in the paper.

    episodes_per_round: PositiveInt = 64  # Played at once by each env runner.
    train_batch_size_per_learner: PositiveInt = 512
    transitions_per_frame: PositiveInt = 32
    training_intensity: PositiveFloat = 4.0
    num_steps_sampled_before_learning_starts: NonNegativeInt = 0
    replay_buffer_config: ReplayOptions = ReplayOptions()
    replay_even_over: Literal["steps", "episodes"] = "steps"
    min_sample_timesteps_per_iteration: NonNegativeInt = 20_000
    min_time_s_per_iteration: NonNegativeFloat | None = None
    evaluation_interval: PositiveInt = 1
    evaluation_duration: PositiveInt = 256  # Validation frames.
    log_patient_pictures: bool = False

    num_env_runners: NonNegativeInt = 0
    num_cpus_per_env_runner: NonNegativeFloat = 1
    num_gpus_per_env_runner: NonNegativeFloat = 0
    num_learners: NonNegativeInt = 0
    num_cpus_per_learner: NonNegativeFloat | Literal["auto"] = "auto"
    num_gpus_per_learner: NonNegativeFloat = 0
    num_cpus_for_main_process: NonNegativeFloat = 1
    placement_strategy: Literal["PACK", "SPREAD", "STRICT_PACK", "STRICT_SPREAD"] = "PACK"
    restart_failed_env_runners: bool = True
    delay_between_env_runner_restarts_s: NonNegativeFloat = 1.0
    sample_timeout_s: PositiveFloat | None = None
    framework: Literal["torch"] = "torch"
    log_level: Literal["DEBUG", "INFO", "WARN", "ERROR"] = "WARN"

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.train_batch_size_per_learner % self.transitions_per_frame:
            raise ValueError("train_batch_size_per_learner must be a multiple of transitions_per_frame")
        if self.num_gpus_per_env_runner and not self.num_env_runners:
            raise ValueError(
                "num_gpus_per_env_runner needs num_env_runners; the main process plays on a local learner's GPU"
            )
        if self.start_from and self.imagenet_weights:
            raise ValueError("give start_from or imagenet_weights, not both")
        return self
