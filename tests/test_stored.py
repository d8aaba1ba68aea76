"""What earlier releases stored still opens."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from carotid_marl.errors import UsageError
from carotid_marl.local_ray import ray_session
from carotid_marl.policies.agents import build_network
from carotid_marl.policies.model import AGENTS, SHIPPED, Description, Model, load_weights
from carotid_marl.study.folder import Results
from carotid_marl.study.publish import publish
from carotid_marl.training.experiment import trial_config
from carotid_marl.training.registry import register
from tests.helpers import ROOT, cli, read_csv

STORED = ROOT / "tests" / "stored"


@pytest.mark.parametrize("sample", sorted(STORED.glob("results-v*")), ids=lambda path: path.name)
def test_results_and_edits_open_whole(sample, tmp_path):
    folder = shutil.copytree(sample, tmp_path / "results")
    publish(Results(folder))
    for name in ("summary.csv", "frames.csv"):
        for now, then in zip(read_csv(folder / name), read_csv(sample / name), strict=True):
            assert now.items() >= then.items()
    assert cli("rectify", folder) == cli("review", folder, "--export") == 0
    assert len(read_csv(folder / "review-labels.csv")) == 75


@pytest.fixture(params=sorted(STORED.glob("checkpoint-v*.zip")), ids=lambda path: path.stem)
def checkpoint(request, tmp_path):
    """One round of a tiny network, without the locator or pickled constructors, and with its wall map of noise."""
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


def test_a_models_weights_still_mean_the_same(checkpoint):
    description = Description.read(checkpoint / "model")
    network = build_network(description.policy, description.rules).eval()
    load_weights(network, checkpoint / "model" / AGENTS)
    noise = np.random.default_rng(0).integers(256, size=(1, 256, 256), dtype=np.uint8)
    wall_logits = network.encode(torch.from_numpy(noise)).wall_logits[0, :, ::6].detach()
    np.testing.assert_allclose(wall_logits, np.load(checkpoint / "wall_logits.npy"), atol=1e-4)


@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
def test_a_checkpoint_restores_and_trains_on(checkpoint, optimiser):
    stored, weights = Description.read(checkpoint / "model").training, load_file(checkpoint / "model" / AGENTS)
    with ray_session():
        register()
        algorithm = trial_config("APRIL", stored["config"] | {"optimiser": optimiser}).build_algo()
        algorithm.restore_from_path(checkpoint)
        network = algorithm.get_module("agents").network
        assert all(value.equal(weights[name]) for name, value in network.state_dict().items())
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
