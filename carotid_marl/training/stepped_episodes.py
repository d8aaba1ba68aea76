"""Episodes of an environment that was really stepped, in the replay's form."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode

from carotid_marl.data.crop import CENTRE_SET
from carotid_marl.env.pettingzoo_env import LABELS, unlabelled
from carotid_marl.env.rules import State, polyline_mask
from carotid_marl.errors import UsageError
from carotid_marl.training.replay import Episode


def _shared_view(observations: list, info: dict) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The image and the keypoints' state, from all agents' observations of one moment."""
    first = observations[0]
    if isinstance(first, dict):
        same = all(np.array_equal(o[key], first[key]) for o in observations[1:] for key in ("image", *State._fields))
        image, state = first["image"], first
    else:
        image, state = first[..., 0], info["state"]
        mask = polyline_mask(torch.from_numpy(state["rows"])[None])[0].numpy()
        same = all(np.array_equal(other, np.dstack([image, mask])) for other in observations)
    if not same:
        raise UsageError("APRIL replays one image and one state for all agents, so a wrapper must show them the same")
    return image, state


def replay_episodes(played: MultiAgentEpisode, agents: tuple[str, ...]) -> Iterator[Episode]:
    """One for each run of steps on the same image, so only one unless a wrapper changes it."""
    own = [played.agent_episodes[agent] for agent in agents]
    if len({len(episode) for episode in own}) > 1:
        raise UsageError("APRIL needs all agents to act at every step and to end together")
    infos = own[0].get_infos()
    moments = ([episode.get_observations(step) for episode in own] for step in range(len(infos)))
    images, states = zip(*(_shared_view(seen, info) for seen, info in zip(moments, infos, strict=True)), strict=True)
    labels = infos[0].get("labels") or unlabelled(images[0])._asdict()
    actions = np.array([episode.get_actions() for episode in own], np.int8).T
    rewards = np.array([episode.get_rewards() for episode in own], np.float32).T
    changes = [step for step in range(1, len(actions)) if not np.array_equal(images[step - 1], images[step])]
    for first, last in pairwise([0, *changes, len(actions)]):
        yield Episode._make(
            [
                images[first].copy(),
                *(labels[name] for name in LABELS),
                np.int64(CENTRE_SET),
                *(np.stack([state[name] for state in states[first : last + 1]]) for name in State._fields),
                actions[first:last],
                rewards[first:last],
                last == len(actions) and own[0].is_terminated,
                np.zeros(0),
            ]
        )
