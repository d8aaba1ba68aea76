"""Every method of the comparisons, trained on one budget. Trained weights are kept, so a stopped run goes on."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks import segmenters, supervised
from benchmarks.classical import CLASSICAL, tuned
from benchmarks.common import CROPS, TRAINED, trained_model
from carotid_marl.data.examples import Example, simulated_example, stack
from carotid_marl.data.simulator.ranges import SimSettings
from carotid_marl.evaluation.scoring import place_all
from carotid_marl.local_ray import ray_session
from carotid_marl.policies.agents import encode, median_row
from carotid_marl.policies.model import Description, Model, load_weights, save_weights

Predictor = Callable[[np.ndarray], np.ndarray]  # From crops to (N, 3, 25) rows.
TRANSITIONS_PER_UPDATE, STEPS_PER_UPDATE = 512, 300
TUNING_FRAMES = 80
RIVALS = {
    "menchon-lara": segmenters.EdgeClassifier,
    "shin": segmenters.EdgeSnakes,
    "vila": segmenters.UShaped,
    "unet": segmenters.UNet,
    "deeplab": segmenters.DeepLab,
    "pspnet": segmenters.PSPNet,
    "points": supervised.Points,
    "values": supervised.Values,
    "heat-map": supervised.HeatMap,
}
SAME_WEIGHTS = {"shin": "menchon-lara"}


def tuning_frames(seed: int) -> Example:
    """For the classical methods: like the test crops, but not the same ones."""
    rng = np.random.default_rng([seed, 0, 9])
    return stack([simulated_example(rng, SimSettings(), CROPS) for _ in range(TUNING_FRAMES)])


def training_frames(seed: int, updates: int) -> list[np.ndarray]:
    """The images, walls and flags of the very frames that the agents played on with this seed."""
    with np.load(trained_agents(seed, updates) / "frames.npz") as frames:
        return list(frames.values())


def agents_predictor(model: Model) -> Predictor:
    return lambda crops: place_all(model.agents, model.description.rules, crops).rows


def wall_map_predictor(model: Model, read: Callable[[torch.Tensor], torch.Tensor] = median_row) -> Predictor:
    @torch.inference_mode()
    def predict(crops: np.ndarray) -> np.ndarray:
        maps = (encode(model.agents, crops[first : first + 32]).wall_cdf for first in range(0, len(crops), 32))
        return np.concatenate([read(wall_cdf[:, :3]) for wall_cdf in maps])

    return predict


def keep_frames(algorithm: Any, folder: Path) -> None:
    frames = zip(*(episode[:3] for episode in algorithm.replay.episodes), strict=True)
    np.savez(folder / "frames.npz", *map(np.stack, frames))


def trained_agents(seed: int, updates: int) -> Path:
    """Their model folder."""
    folder = TRAINED / f"agents-{updates}-{seed}"
    if not folder.exists():
        steps = updates * STEPS_PER_UPDATE
        waiting = steps // 2  # Or the first frames are replayed many times, and the last hardly at all.
        changes = {
            "seed": seed,
            "weight_decay": supervised.WEIGHT_DECAY,
            "num_steps_sampled_before_learning_starts": waiting,
            "lr": [[0, 0.0002], [waiting, 0.0002], [steps * 11 // 20, supervised.LEARNING_RATE], [steps, 0.00001]],
            "epsilon": [[0, 0.6], [steps * 2 // 3, 0.2]],
            "episodes_per_round": 32,
            "batch_norm_momentum": 0.1,
            "training_intensity": updates * TRANSITIONS_PER_UPDATE / (steps - waiting),
            "replay_even_over": "episodes",
            "replay_buffer_config": {"capacity": 2 * steps},
        }
        with ray_session():
            trained_model(folder, "default", changes, steps, keep_frames)
    return folder


def contender(name: str, seed: int, updates: int) -> Predictor:
    TRAINED.mkdir(parents=True, exist_ok=True)
    if name in CLASSICAL:
        return tuned(name, tuning_frames(seed))
    if name == "agents":
        return agents_predictor(Model.load(trained_agents(seed, updates)))
    torch.manual_seed(seed)
    rival, path = RIVALS[name](), TRAINED / f"{SAME_WEIGHTS.get(name, name)}-{updates}-{seed}.safetensors"
    if not path.exists():
        made = Description.read(trained_agents(seed, updates)).training["updates"]  # Whole rounds overshoot.
        supervised.train(rival, training_frames(seed, updates), made, np.random.default_rng(seed))
        save_weights(rival, path)
    load_weights(rival, path)
    return lambda crops: supervised.predict(rival, crops)
