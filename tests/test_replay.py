import numpy as np
import pytest

from carotid_marl.training.replay import Episode, Replay


def episode(steps):
    """Its column_set is its length, and its rows count the steps."""
    states = np.arange(steps + 1)
    return Episode(*np.zeros((3, 1)), np.array(steps), states, states, states, states[1:], states[1:])


@pytest.mark.parametrize(("even_over", "share"), [("steps", 0.9), ("episodes", 0.5)])
def test_sampling_is_even_over_steps_or_episodes(even_over, share):
    replay = Replay(100)
    replay.add(episode(10))
    replay.add(episode(90))
    batch = replay.sample(np.random.default_rng(0), 1000, 4, even_over)
    assert (batch["column_set"] == 90).mean() == pytest.approx(share, abs=0.05)
    assert np.array_equal(batch["next_rows"], batch["rows"] + 1)
