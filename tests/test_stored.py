"""What earlier releases stored still opens."""

import json
import re
import shutil

import numpy as np
import pytest
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from safetensors.torch import load_file, save_file

from carotid_marl import __version__, measure
from carotid_marl.errors import UsageError
from carotid_marl.local_ray import ray_session
from carotid_marl.policies.added_outputs import zero_filled
from carotid_marl.policies.agents import build_network
from carotid_marl.policies.model import AGENTS, LOCATOR, SHIPPED, Description, Model, fingerprint, load_weights
from carotid_marl.study.folder import Results
from carotid_marl.training.experiment import trial_config
from carotid_marl.training.registry import register
from tests.helpers import ROOT, by_name, cli, read_csv, save_png, still_of
from tests.test_edits import Reader

STORED = ROOT / "tests" / "stored"


def same_cells(now, then):
    """Values are worked out again from walls that were stored in single precision."""
    for name, cell in then.items():
        if cell and cell != now[name]:
            if now.get("review") and (end := re.search("_(low|high)_", name)):  # It now lies around the edited value.
                low, high = (name.replace(end[1], side) for side in ("low", "high"))
                widths = (float(row[high]) - float(row[low]) for row in (now, then))
                assert next(widths) == pytest.approx(next(widths), rel=0.01), name
            else:
                close = 2e-3 if name == "heart_rate_bpm" else 1e-4  # Upstrokes are now timed half way up.
                assert float(now[name]) == pytest.approx(float(cell), rel=close, abs=2e-3), name


def test_results_and_edits_open_whole(tmp_path):
    folder = shutil.copytree(STORED / "results-v1", tmp_path / "results")
    assert cli("rectify", folder) == cli("review", folder, "--export") == 0
    for name in ("summary.csv", "frames.csv"):
        for now, then in zip(read_csv(folder / name), read_csv(STORED / "results-v1" / name), strict=True):
            # The greatest thickness used to pass over the edited frame.
            assert float(now.pop("max_thickness_mm", 0)) >= float(then.pop("max_thickness_mm", 0))
            same_cells(now, then)
    assert {row["frame"] for row in read_csv(folder / "review-labels.csv")} == {"1"}


@pytest.fixture
def reviewed(tmp_path):
    """Release 0.3.0's folder after drags, an undo, a ruler, a new stretch, a tracing and verdicts."""
    shutil.unpack_archive(STORED / "reviewed-v1.zip", tmp_path)
    return tmp_path


def test_every_kind_of_edit_opens_whole(reviewed):
    before = by_name(reviewed)
    assert cli("review", reviewed, "--export") == 0
    after = by_name(reviewed)
    copy = after.pop("dragged-copy.png")
    assert (copy["cimt_px"], after["dragged.png"]["copy_of"]) == (after["dragged.png"]["cimt_px"], copy["source"])
    assert after.keys() == before.keys() - {"dragged-copy.png"}
    for name, row in after.items():
        same_cells(row, before[name])
    assert Results(reviewed).run.format_version == 2


def test_format_2_opens_whole_and_takes_more_scans(tmp_path):
    """Release 0.4.0's folder, with a dragged and accepted still, and a loop with a rejected frame."""
    shutil.unpack_archive(STORED / "reviewed-v2.zip", out := tmp_path / "out")
    before = by_name(out)
    assert cli("measure", save_png(tmp_path / "new.png", still_of(1).image), "--out", out, "--mm-per-px", 0.06) == 0
    after = by_name(out)
    assert after.keys() == {"still.png", "loop.dcm", "new.png"}
    same_cells(after["still.png"], before["still.png"])
    for name, close in (("cald_mm", 0.002), ("cimt_mm", 1e-4), ("distension_mm", 0.03), ("trusted_frames", 0)):
        assert float(after["loop.dcm"][name]) == pytest.approx(float(before["loop.dcm"][name]), rel=close)
    assert f"worked out with release {__version__}" in (out / "methods.txt").read_text("utf-8")


def test_another_series_of_releases_is_not_mixed_in(tmp_path):
    shutil.unpack_archive(STORED / "reviewed-v2.zip", tmp_path)
    run = Results(tmp_path).run
    assert run.differences(run.model_copy(update={"version": "0.5.0"})) == ["version was 0.4, now 0.5"]


def test_the_undo_history_opens_whole(reviewed):
    with Reader("dragged.png", reviewed) as reader:
        added = []
        for step in ("redo", "undo", "undo", "undo"):
            reader.do(step)
            added.append(reader.number("cimt_px") - reader.number("model_cimt_px"))
    assert added == pytest.approx([3, 2, 1, 0], abs=0.03)


def test_edits_that_a_rename_had_stranded_come_back(reviewed):
    for number, path in enumerate(sorted(reviewed.glob("edits/*.json"))):
        path.rename(path.with_name(f"{number}-{path.name.split('-')[1]}"))
    cli("review", reviewed, "--export")
    assert (by_name(reviewed)["traced.png"]["cimt_px"], by_name(reviewed)["loop.dcm"]["review"]) == ("12", "edited")


@pytest.mark.parametrize("name", ["april-v1", "dqn-v1", "april-v2"])
def test_a_checkpoint_builds_its_own_algorithm_from_its_pickled_classes(tmp_path, name):
    shutil.unpack_archive(STORED / f"pickled-{name}.zip", tmp_path)
    with ray_session():
        register()
        algorithm = Algorithm.from_checkpoint(str(tmp_path))
        assert algorithm.train()["training_iteration"] == 2
        algorithm.stop()


def test_a_stock_dqn_checkpoint_without_a_model_folder_exports(tmp_path):
    shutil.unpack_archive(STORED / "pickled-dqn-v1.zip", tmp_path / "checkpoint")
    assert cli("export", tmp_path / "checkpoint", "--out", tmp_path / "model") == 0
    assert Model.load(tmp_path / "model").description.training["validation"]["wall_mae_px"] > 0


@pytest.fixture(params=sorted(STORED.glob("checkpoint-v*.zip")), ids=lambda path: path.stem)
def checkpoint(request, tmp_path):
    """One round of a tiny network, without the locator or pickled constructors, and with its wall map of noise."""
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


def test_a_model_folder_measures_and_keeps_its_fingerprint(checkpoint, still):
    folder = checkpoint / "model"
    (folder / LOCATOR).write_bytes(b"stand-in")
    assert fingerprint(folder) == "99e883d54cef"
    locator = load_file(SHIPPED / LOCATOR)  # Format 1's had two outputs.
    save_file(locator | {name: locator[name][:2] for name in ("output.weight", "output.bias")}, folder / LOCATOR)
    result = measure(still.image, model=folder)
    assert (result.status, "walls are not both clear" in result.reason) == ("refused", True)


def test_a_models_weights_still_mean_the_same(checkpoint):
    description = Description.read(checkpoint / "model")
    network = build_network(description.policy, description.rules).eval()
    load_weights(network, checkpoint / "model" / AGENTS)
    noise = np.random.default_rng(0).integers(256, size=(1, 256, 256), dtype=np.uint8)
    wall_logits = network.encode(torch.from_numpy(noise)).wall_logits[0, :3, ::6].detach()
    np.testing.assert_allclose(wall_logits, np.load(checkpoint / "wall_logits.npy"), atol=1e-4)


@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
def test_a_checkpoint_restores_and_trains_on(checkpoint, optimiser):
    stored, weights = Description.read(checkpoint / "model").training, load_file(checkpoint / "model" / AGENTS)
    with ray_session():
        register()
        algorithm = trial_config("APRIL", stored["config"] | {"optimiser": optimiser}).build_algo()
        algorithm.restore_from_path(checkpoint)
        network = algorithm.get_module("agents").network
        assert all(value.equal(zero_filled(weights[name], value)) for name, value in network.state_dict().items())
        assert (algorithm.progress["steps"], algorithm.replay.steps) == (stored["env_steps"], 40)
        algorithm.train()
        assert algorithm.progress["updates"] > stored["updates"]
        assert not network.encoder.stem[0].weight.equal(weights["encoder.stem.0.weight"])
        algorithm.stop()


@pytest.mark.parametrize(
    ("sample", "name", "load"),
    [(SHIPPED, "model.json", Model.load), (STORED / "results-v1", "carotid-marl.json", lambda path: Results(path).run)],
)
def test_a_later_format_is_refused_by_name(tmp_path, sample, name, load):
    (tmp_path / name).write_text(json.dumps(json.loads((sample / name).read_text()) | {"format_version": 99}))
    with pytest.raises(UsageError, match="format version 99: upgrade"):
        load(tmp_path)
