import numpy as np
import pytest

from carotid_marl.training.replay import Episode, Replay, Sampling

RNG = np.random.default_rng


def episode(steps, terminated=False):
    """Its column_set is its length, its rows count the steps, and each step's reward is the number of the next."""
    states = np.arange(steps + 1)
    taken = states[1:, None].astype(np.float32)
    return Episode(*np.zeros((4, 1)), np.array(steps), states, states, states, taken, taken, terminated)


def replay_of(*episodes):
    replay = Replay(100)
    replay.add(episodes)
    return replay


@pytest.mark.parametrize(("even_over", "share"), [("steps", 0.9), ("episodes", 0.5)])
def test_sampling_is_even_over_steps_or_episodes(even_over, share):
    batch = replay_of(episode(10), episode(90)).sample(RNG(0), 1000, Sampling(4, 0.5, even_over=even_over))
    assert (batch["column_set"] == 90).mean() == pytest.approx(share, abs=0.05)
    assert np.array_equal(batch["next_rows"], batch["rows"] + 1)


@pytest.mark.parametrize("terminated", [False, True])
def test_n_step_returns_stop_at_the_episodes_end(terminated):
    batch = replay_of(episode(4, terminated)).sample(RNG(0), 1, Sampling(50, 0.5, n_step=3))
    found = set(
        zip(*(batch[name].ravel().tolist() for name in ("rows", "rewards", "next_rows", "discount")), strict=True)
    )
    left = not terminated
    assert found == {(0, 2.75, 3, 0.125), (1, 4.5, 4, 0.125 * left), (2, 5, 4, 0.25 * left), (3, 4, 4, 0.5 * left)}


def test_a_step_is_replayed_by_its_priority_and_weighted_against_it():
    replay = replay_of(episode(2), episode(3))
    replay.prioritise([1], [[2]], np.array([[6.0]]))
    batch = replay.sample(RNG(0), 2000, Sampling(1, 0.5, exponents=(1, 1)))
    urgent = batch["step"] == 2
    assert urgent.mean() == pytest.approx(0.6, abs=0.04)
    assert batch["weight"][urgent] == pytest.approx(1 / 6, abs=0.001)
