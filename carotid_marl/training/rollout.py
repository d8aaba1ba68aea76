"""`rllib evaluate`: greedy episodes in the PettingZoo environment."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from carotid_marl.data.crop import CENTRE_SET
from carotid_marl.data.drawing import write_gif
from carotid_marl.env.carotid_v0 import CarotidEnv
from carotid_marl.env.definition import EnvDefinition
from carotid_marl.env.play import greedy
from carotid_marl.errors import UsageError
from carotid_marl.files import replace_file
from carotid_marl.policies.agents import encode
from carotid_marl.policies.model import DESCRIPTION, Model
from carotid_marl.policies.q_network import Games

Actor = Callable[[CarotidEnv, dict[str, Any]], dict[str, int]]
EPISODE_SEED = 2**40  # Far from any training seed.


def model_actor(model: Model) -> Actor:
    @torch.inference_mode()
    def act(env: CarotidEnv, _: dict[str, Any]) -> dict[str, int]:
        games = Games(torch.tensor([0]), torch.tensor([CENTRE_SET]))
        q_values = model.agents.heads(encode(model.agents, env.image[None]), games, env.game_state)[0]
        return dict(zip(env.agents, greedy(env.rules, env.game_state, q_values)[0].tolist(), strict=True))

    return act


def _stock_actor(checkpoint: Path) -> tuple[Actor, EnvDefinition]:
    """From a checkpoint of RLlib's own DQN, which is a pickle."""
    from ray import cloudpickle
    from ray.rllib.core.rl_module import MultiRLModule
    from ray.rllib.utils.torch_utils import convert_to_torch_tensor
    from tree import map_structure

    constructor = cloudpickle.loads((checkpoint / "class_and_ctor_args.pkl").read_bytes())
    config = constructor["ctor_args_and_kwargs"][0][0]
    modules = MultiRLModule.from_checkpoint(checkpoint.resolve() / "learner_group" / "learner" / "rl_module")

    @torch.inference_mode()
    def act(env: CarotidEnv, observations: dict[str, Any]) -> dict[str, int]:
        actions = {}
        for agent in env.agents:
            batch = convert_to_torch_tensor({"obs": map_structure(lambda part: part[None], observations[agent])})
            actions[agent] = int(modules[config["policy_mapping_fn"](agent)].forward_inference(batch)["actions"][0])
        return actions

    return act, EnvDefinition.load(config["env_config"])


def _load(checkpoint: Path) -> tuple[Actor, EnvDefinition]:
    for folder in (checkpoint, checkpoint / "model"):
        if (folder / DESCRIPTION).is_file():
            model = Model.load(folder)
            return model_actor(model), EnvDefinition.load(model.description.training.get("env"))
    if (checkpoint / "rllib_checkpoint.json").is_file():
        return _stock_actor(checkpoint)
    raise UsageError(f"{checkpoint} is neither a checkpoint_NNNNNN folder nor a model folder")


def play_episode(env: CarotidEnv, act: Actor, seed: int, pictures: list[np.ndarray] | None = None) -> dict[str, Any]:
    """Adds a picture of each state to `pictures`, if given."""
    observations, first = env.reset(seed, {"testing": True})
    total, steps, infos = 0.0, 0, first
    while True:
        if pictures is not None:
            pictures.append(env.render())
        if not env.agents:
            break
        observations, rewards, _, _, infos = env.step(act(env, observations))
        total, steps = total + sum(rewards.values()), steps + 1
    before, after = ({agent: info.get("error_px") for agent, info in each.items()} for each in (first, infos))
    return {"return": total, "length": steps, "error_before_px": before, "error_after_px": after}


def evaluate_checkpoint(checkpoint: Path, episodes: int, out: Path | None, render: bool) -> None:
    if episodes < 1:
        raise UsageError("--episodes must be 1 or more")
    act, definition = _load(checkpoint)
    data = definition.data.model_copy(
        update={"labels": None, "crops": definition.data.crops.model_copy(update={"no_artery": 0})}
    )
    env, results = CarotidEnv(definition.model_copy(update={"data": data})), []
    folder = out.parent if out else Path()
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(episodes):
        pictures: list[np.ndarray] = []
        results.append(play_episode(env, act, EPISODE_SEED + index, pictures if render else None))
        print(f"Episode {index}: return {results[-1]['return']:.1f} in {results[-1]['length']} steps")
        if render:
            write_gif(folder / f"episode-{index}.gif", pictures)
    before, after = (
        np.mean([error for result in results for error in result[key].values() if error is not None])
        for key in ("error_before_px", "error_after_px")
    )
    print(f"Mean wall error on simulated frames: {before:.2f} px before the first step, {after:.2f} px after the last")
    if out:
        replace_file(out, json.dumps({"format_version": 1, "episodes": results}, indent=1) + "\n")
