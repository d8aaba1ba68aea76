"""Users' own code, from the examples in the manual."""

import json
import re

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.helpers import MM_PER_PX, ROOT, by_name, run, save_png

EXAMPLES = re.findall(r"```\w+\n(# (\w+\.\w+)\n.*?)```", (ROOT / "docs" / "extending.md").read_text("utf-8"), re.S)


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    for text, name in EXAMPLES:
        (folder / name).write_text(text + 'open("imported", "w").close()\n' * (name == "my_network.py"))
    run("rllib", "train", "file", "mine.yaml", "--storage-path", "runs", cwd=folder)
    return next(folder.glob("runs/mine/trial0_*"))


def test_the_term_and_the_callback_are_logged(trial):
    played = json.loads((trial / "result.json").read_text())["env_runners"]
    assert played["reward_bright"] != 0
    assert 0 < played["ma_moves"] <= 8
    terms = played["reward_gt"] + 0.2 * (played["reward_line"] + played["reward_angle"]) + 0.5 * played["reward_bright"]
    assert 1e-3 < abs(played["episode_return_mean"] - terms) < 0.6  # The wrapper's noise.
    assert "ray/tune/env_runners/reward_bright" in EventAccumulator(str(trial)).Reload().Tags()["scalars"]


def test_a_model_folder_imports_only_what_the_user_names(trial, still):
    folder = trial.parents[2]
    (folder / "imported").unlink()
    for name in "ab":
        save_png(folder / "scans" / f"{name}.png", still.image)
    measuring = ("carotid-marl", "measure", "scans", "--out", "out", "--mm-per-px", MM_PER_PX, "--model", trial)
    for command in (measuring, ("rllib", "evaluate", trial)):
        assert "--import my_network" in run(*command, check=False, cwd=folder).stderr
    assert not (folder / "imported").exists()
    run(*measuring, "--import", "my_network", check=False, cwd=folder)
    assert [row["status"] != "error" for row in by_name(folder / "out").values()] == [True, True]
    evaluating = ("rllib", "evaluate", trial, "--episodes", 1, "--import", "my_network")
    assert "--import my_reward" in run(*evaluating, check=False, cwd=folder).stderr
