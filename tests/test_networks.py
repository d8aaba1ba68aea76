import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from carotid_marl.data.examples import CropSettings, simulated_example, stack
from carotid_marl.data.simulator.ranges import CLEAR
from carotid_marl.env.definition import EnvDefinition
from carotid_marl.env.rules import Rules, start
from carotid_marl.errors import UsageError
from carotid_marl.evaluation.scoring import scores
from carotid_marl.policies.agents import build_network, encode, expected_distance, place
from carotid_marl.policies.model import SHIPPED, Model
from carotid_marl.policies.precision import relu_
from carotid_marl.policies.q_network import PolicySettings
from carotid_marl.policies.seresnext import SEResNeXt50
from carotid_marl.training.experiment import read_experiments
from carotid_marl.training.hyperparameters import TrainingOptions
from carotid_marl.training.losses import teaches
from tests.helpers import ROOT


@pytest.fixture(scope="module")
def crops():
    rng = np.random.default_rng(99)
    return stack([simulated_example(rng, CLEAR, CropSettings(no_artery=0, calipers=0)) for _ in range(24)])


def test_the_agents_do_the_placing(crops):
    model = Model.load()
    rules = model.description.rules

    def error():
        return scores(place(model.agents, rules, crops.image).rows, crops)["wall_mae_px"]

    assert scores(np.array(rules.start_rows)[:, None], crops)["wall_mae_px"] > 5
    assert error() < 0.7
    generator = torch.Generator().manual_seed(0)
    for weights in model.agents.heads.parameters():
        weights.data = weights.flatten()[torch.randperm(weights.numel(), generator=generator)].view_as(weights)
    assert error() > 5


def test_the_shipped_model_is_small_and_comes_from_the_committed_yaml():
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 10e6
    training = Model.load().description.training
    committed = read_experiments(ROOT / "rllib_configs" / "third-stage.yaml")["third-stage"]["config"]
    assert (
        EnvDefinition.load(training["env"]).data.simulator == EnvDefinition.load(committed["env_config"]).data.simulator
    )
    for key in committed.keys() - {"env_config", "start_from"}:
        assert training["config"][key] == TrainingOptions.load({key: committed[key]}).model_dump(mode="json")[key]


def test_the_quick_relu_is_exact_for_every_bfloat16_number():
    numbers = torch.arange(-(2**15), 2**15).to(torch.int16).view(torch.bfloat16)
    numbers = numbers[~numbers.isnan()]
    assert torch.equal(relu_(numbers.clone()), numbers.relu())


def test_a_crop_is_encoded_alike_wherever_it_falls_in_the_batches(crops):
    network = Model.load().agents
    with torch.inference_mode():
        together, alone = encode(network, crops.image), encode(network, crops.image[-1:])
    torch.testing.assert_close(together.wall_cdf[-1], alone.wall_cdf[0], atol=0.03, rtol=0)


def test_the_spread_is_the_expected_distance_to_the_wall():
    torch.manual_seed(0)
    chance, rows = (4 * torch.randn(50, 256)).softmax(-1), torch.cat([torch.tensor([0, 255]), 255 * torch.rand(48)])
    expected = (chance * (torch.arange(256) - rows[:, None]).abs()).sum(-1)
    cdf = torch.nn.functional.pad(chance.cumsum(-1), (1, 0))
    torch.testing.assert_close(expected_distance(cdf, rows), expected, atol=1e-3, rtol=0)


def test_the_papers_encoder_is_timms_seresnext50():
    weights = SEResNeXt50(3, 64, (3, 4, 6, 3))
    assert sum(p.numel() for p in weights.parameters()) + 2048 * 1000 + 1000 == 27_559_896
    shapes = {name: tuple(value.shape) for name, value in weights.state_dict().items()}
    assert shapes["layer1.0.conv2.weight"] == (128, 4, 3, 3)
    assert shapes["layer4.2.se.fc1.weight"] == (128, 2048, 1, 1)
    assert shapes["layer2.0.downsample.1.running_mean"] == (512,)


def test_imagenet_weights_reach_three_separate_encoders(tmp_path):
    source = SEResNeXt50(3, 4, (1, 1, 1, 1)).state_dict() | {"fc.weight": torch.zeros(1)}
    save_file(source, tmp_path / "w.safetensors")
    network = build_network(PolicySettings(network="paper", width=4, depths=(1, 1, 1, 1)), Rules())
    network.load_imagenet(tmp_path / "w.safetensors")
    loaded = [agent.encoder.layer3[0].conv1.weight for agent in network.heads]
    assert all(torch.equal(weight, source["layer3.0.conv1.weight"]) for weight in loaded)
    assert len({weight.data_ptr() for weight in loaded}) == 3
    with pytest.raises(UsageError, match="does not fit"):
        build_network(PolicySettings(network="paper", width=8), Rules()).load_imagenet(tmp_path / "w.safetensors")


def test_unlabelled_walls_and_keypoints_give_no_training_signal():
    target = torch.full((2, 3, 5), 100.0)
    target[:, 0] = target[:, 1, 4] = torch.nan
    actions = torch.tensor([[10, 8, 8], [0, 0, 10]])
    assert teaches(Rules(), start(Rules(), 2), actions, target).tolist() == [[False, False, True], [False, True, True]]
