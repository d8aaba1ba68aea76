"""`rllib evaluate`: greedy episodes in the PettingZoo environment."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from carotid_marl.data.crop import CENTRE_SET
from carotid_marl.data.drawing import write_gif
from carotid_marl.env.definition import EnvDefinition
from carotid_marl.env.pettingzoo_env import CarotidEnv
from carotid_marl.env.play import greedy
from carotid_marl.env.rules import allowed_actions
from carotid_marl.errors import UsageError
from carotid_marl.files import replace_file
from carotid_marl.own_code import require_imported
from carotid_marl.policies.agents import encode
from carotid_marl.policies.model import DESCRIPTION, Model, model_folder
from carotid_marl.policies.q_network import Games
from carotid_marl.training.checkpoints import export_checkpoint

Actor = Callable[[CarotidEnv], dict[str, int]]
EPISODE_SEED = 2**40  # Far from any training seed.


def model_actor(model: Model) -> Actor:
    @torch.inference_mode()
    def act(env: CarotidEnv) -> dict[str, int]:
        games = Games(torch.tensor([0]), torch.tensor([CENTRE_SET]))
        q_values = model.agents.heads(encode(model.agents, env.image[None]), games, env.game_state)[0]
        return dict(
            zip(env.agents, greedy(q_values, allowed_actions(env.rules, env.game_state))[0].tolist(), strict=True)
        )

    return act


def _load(checkpoint: Path) -> tuple[Actor, EnvDefinition]:
    with tempfile.TemporaryDirectory() as scratch:
        if not ((folder := model_folder(checkpoint)) / DESCRIPTION).is_file():
            export_checkpoint(checkpoint, folder := Path(scratch), best=False)
        model = Model.load(folder)
    definition = EnvDefinition.checked(model.description.training.get("env", {}))
    for term in definition.reward.terms.values():
        require_imported(term.function)
    return model_actor(model), definition


def play_episode(env: CarotidEnv, act: Actor, seed: int, pictures: list[np.ndarray] | None = None) -> dict[str, Any]:
    """Adds a picture of each state to `pictures`, if given."""
    _, first = env.reset(seed, {"testing": True})
    total, steps, infos = 0.0, 0, first
    while True:
        if pictures is not None:
            pictures.append(env.render())
        if not env.agents:
            break
        _, rewards, _, _, infos = env.step(act(env))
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
