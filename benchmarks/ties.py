"""Can the default agents beat their own wall map where the wall is hidden, if the prior ties their games together?"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from benchmarks.common import CROPS, TRAINED, held_out_rng, print_table, ratio, trained_model
from benchmarks.contenders import agents_predictor, wall_map_predictor
from carotid_marl.analysis.geometry import WALLS
from carotid_marl.data.crop import COLUMNS, SIZE
from carotid_marl.data.examples import simulated_example, stack
from carotid_marl.data.simulator.ranges import SimSettings
from carotid_marl.env.rules import Rules
from carotid_marl.local_ray import ray_session
from carotid_marl.own_code import import_own
from carotid_marl.policies.agents import expected_distance, median_row
from carotid_marl.policies.default import DefaultNetwork, Heads
from carotid_marl.policies.model import AGENTS, SHIPPED, Model
from carotid_marl.policies.q_network import Encoding, PolicySettings

STRAIGHT, PARALLEL, EVEN_LUMEN = 10, 3, 0.3  # The prior's weights, from a search on other crops.
TIE_CHANNELS = 4 * len(WALLS)
HIDING = {"dropout": 0.6, "shadow": 0.4}


@cache
def _prior() -> Tensor:
    """A quadratic cost on all 75 points: each wall is straight, and LI and NW run parallel to MA."""
    slope, bend = (np.diff(np.eye(len(COLUMNS)), order, 0) for order in (1, 2))
    terms = (
        (STRAIGHT, np.kron(np.eye(len(WALLS)), bend)),
        (PARALLEL, np.kron([[0, -1, 1]], slope)),
        (EVEN_LUMEN, np.kron([[-1, 0, 1]], slope)),
    )
    return torch.tensor(sum(weight * term.T @ term for weight, term in terms)).float()


def tied_rows(wall_cdf: Tensor) -> tuple[Tensor, Tensor]:
    """(N, 3, 25): where the prior puts each point, given how sure the map is of all five games' points; its spread."""
    rows = median_row(wall_cdf[:, :3])
    spread = expected_distance(wall_cdf[:, :3], rows).clamp(min=0.2)
    sureness = spread.flatten(1) ** -2
    return torch.linalg.solve(_prior() + sureness.diag_embed(), sureness * rows.flatten(1)).view_as(rows), spread


class UntiedNetwork(DefaultNetwork):
    """The shipped network. Only its heads learn, so every row of the table has the same wall map."""

    def __init__(self, settings: PolicySettings, rules: Rules) -> None:
        super().__init__(settings, rules)
        self.load_state_dict(load_file(SHIPPED / AGENTS))

    @torch.no_grad()
    def encode(self, images: Tensor) -> Encoding:
        return super().encode(images)


class TiedNetwork(UntiedNetwork):
    """Each keypoint also reads the way to its tied row, and how well the walls show there and in the other games."""

    def __init__(self, settings: PolicySettings, rules: Rules) -> None:
        super().__init__(settings, rules)
        weights, (first, *rest) = self.heads.state_dict(), settings.widths
        for name in ("primary.body.0.weight", "auxiliary.body.0.weight"):
            weights[name] = torch.nn.functional.pad(weights[name], (0, 0, TIE_CHANNELS, 0))
        self.heads = Heads(settings.model_copy(update={"widths": (TIE_CHANNELS + first, *rest)}), rules)
        self.heads.load_state_dict(weights)

    @torch.no_grad()
    def encode(self, images: Tensor) -> Encoding:
        encoding = super().encode(images)
        tied, spread = (part.mT[:, None] for part in tied_rows(encoding.wall_cdf))
        way = ((torch.arange(SIZE)[:, None, None] - tied) / (2 * spread)).clamp(-2, 2)
        showing = (spread.log(), spread.log().mean(2, keepdim=True), encoding.flag_logits[:, :3].mT[:, None].sigmoid())
        ties = torch.cat([way, *(part.expand_as(way) for part in showing)], -1)
        return encoding._replace(features=torch.cat([ties, encoding.features.float()], -1))


def trained(network: str, steps: int) -> Path:
    changes = {
        "policy": {"network": f"benchmarks.ties:{network}"},
        "env_config": {"data": {"simulator": HIDING}},
        "lr": [[0, 0.0002], [steps // 20, 0.002], [steps, 0.00002]],
        "epsilon": 0.2,
        "batch_norm_momentum": 0,
        "training_intensity": 12,
        "transitions_per_frame": 64,
    }
    return trained_model(TRAINED / f"{network}-{steps}", "default", changes, steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=150_000, help="each run's budget")
    parser.add_argument("--frames", type=int, default=800, help="test crops")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    import_own("benchmarks.ties")  # The name by which the model folders know these networks.
    with ray_session():
        untied, tied = (Model.load(trained(name, arguments.steps)) for name in ("UntiedNetwork", "TiedNetwork"))
    shipped, rng = Model.load(), held_out_rng(90)
    crops = stack([simulated_example(rng, SimSettings.load(HIDING), CROPS) for _ in range(arguments.frames)])
    predictors = {
        "The wall map": wall_map_predictor(shipped),
        "The wall map, smoothed by the prior": wall_map_predictor(shipped, lambda cdf: tied_rows(cdf)[0]),
        "The shipped agents": agents_predictor(shipped),
        "Trained on with hidden wall": agents_predictor(untied),
        "Trained on with hidden wall and ties": agents_predictor(tied),
    }
    errors = {title: np.abs(predict(crops.image) - crops.rows) for title, predict in predictors.items()}
    points = [(crops.flags[:, :3] == seen) & np.isfinite(crops.rows) for seen in (0, 1)]

    def row(title: str) -> list[str]:
        cells = [title]
        for chosen in points:
            by_crop = (errors[name].sum((1, 2), where=chosen)[None] for name in (title, "The wall map"))
            cells += [f"{errors[title][chosen].mean():.2f}", ratio(*by_crop)]
        return cells

    print_table(["Wall error", "Hidden, px", "Over the map's", "Seen, px", "Over the map's"], map(row, errors))


if __name__ == "__main__":
    main()
