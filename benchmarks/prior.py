"""Does the prior help? The paper's Tables 2 and 3, with its own design at `paper-narrow.yaml`'s size."""

import argparse
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import TRAINED, UNTROUBLED, algorithm_config, figure, held_out_rng, print_table, trained_model
from carotid_marl.analysis.geometry import PAIRS
from carotid_marl.data.crop import CENTRE_SET, COLUMN_SETS
from carotid_marl.data.examples import Example, simulated_example, stack
from carotid_marl.env.rewards import line_residual
from carotid_marl.evaluation.scoring import gap_errors, place_all
from carotid_marl.local_ray import ray_session
from carotid_marl.policies.model import Model
from carotid_marl.tracing.threads import usable_cores

YAML_STEPS = 99_000  # Where `paper-narrow.yaml` stops.
KINK_PX = 3.0  # By which a keypoint lies further from its neighbours' line than the true wall does.
NO_PRIOR = {"reward": {"line": "none", "angle": False}}
ONE_AGENT = {"rules": {"single_agent": True, "max_steps": 180, "test_max_steps": 250}}
VARIANTS = {
    "both": ("Three agents, both terms", {}),
    "no-prior": ("Three agents, no prior", NO_PRIOR),
    "line": ("Three agents, line term", {"reward": {"angle": False}}),
    "angle": ("Three agents, angle term", {"reward": {"line": "none"}}),
    "one": ("One agent, both terms", ONE_AGENT),
    "one-no-prior": ("One agent, no prior", ONE_AGENT | NO_PRIOR),
}


def trained(name: str, seed: int, steps: int, gpu_share: float) -> Path:
    """One agent has a third of the encoders, and gets three times the steps."""
    folder, env = TRAINED / f"paper-narrow-{name}-{steps}-{seed}", VARIANTS[name][1]
    steps *= 3 if "rules" in env else 1
    full = algorithm_config("paper-narrow", {})
    changes = {key: [[at * steps // YAML_STEPS, value] for at, value in full[key]] for key in ("lr", "epsilon")}
    changes |= {"seed": seed, "env_config": env, "num_gpus_per_learner": gpu_share}
    return trained_model(folder, "paper-narrow", changes, steps)


def placed(name: str, seed: int, steps: int, gpu_share: float, sets: dict[str, Example]) -> dict[str, np.ndarray]:
    """One run's walls on each set of crops."""
    torch.set_num_threads(1)
    model = Model.load(trained(name, seed, steps, gpu_share), "cuda" if gpu_share else "cpu")
    rules = model.description.rules
    return {part: place_all(model.agents, rules, crops.image.copy()).rows for part, crops in sets.items()}


def held_out(count: int, hidden: bool) -> Example:
    """The paper's crops. In a `hidden` one, a shadow or a fading intima hides a tenth of the far wall or more."""
    data, rng, crops = algorithm_config("paper-narrow", {}).definition.data, held_out_rng(80 + hidden), []
    while len(crops) < count:
        trouble = {("shadow", "dropout")[len(crops) % 2]: int(hidden)}
        crop = simulated_example(rng, data.simulator.model_copy(update=UNTROUBLED | trouble), data.crops)
        if (crop.flags[1:3].min(0).mean() < 0.9) == hidden:
            crops.append(crop._replace(flags=np.ones_like(crop.flags)))  # Hidden wall is scored too.
    return stack(crops)


def cells(rows: np.ndarray, crops: Example) -> Iterator[str]:
    """From each seed's walls."""
    yield from (figure(np.stack([gap_errors(seed, crops)[name] for seed in rows])) for name in PAIRS)
    points, truth = (torch.from_numpy(walls[..., CENTRE_SET::COLUMN_SETS]) for walls in (rows, crops.rows))
    crossed, kinked = points.diff(dim=2) <= 0, line_residual(points).abs() > line_residual(truth).abs() + KINK_PX
    yield from (f"{fault.any((2, 3)).float().mean():.1%}" for fault in (crossed, kinked))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=YAML_STEPS, help="each run's budget")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--frames", type=int, default=200, help="test crops of each kind")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--jobs", type=int, default=usable_cores(), help="runs at a time. They share a GPU, if any")
    arguments = parser.parse_args()
    sets = {"clear": held_out(arguments.frames, hidden=False), "hidden": held_out(arguments.frames, hidden=True)}
    gpu_share = 100 // arguments.jobs / 100 * torch.cuda.is_available()
    with ray_session(num_cpus=arguments.jobs):
        import ray  # After the session has kept it on this machine.

        run, shared = ray.remote(placed).options(num_gpus=gpu_share), ray.put(sets)
        runs = [
            {name: run.remote(name, seed, arguments.steps, gpu_share, shared) for name in arguments.variants}
            for seed in range(arguments.seeds)
        ]

        def row(name: str) -> list[str]:
            seeds = ray.get([seed[name] for seed in runs])
            by_set = (cells(np.stack([seed[part] for seed in seeds]), crops) for part, crops in sets.items())
            return [VARIANTS[name][0], *chain(*by_set)]

        header = [f"{column}, {part}" for part in sets for column in ("CALD", "CIMT", "Crossed", "Kinked")]
        print_table(["Error in px, and shares of the crops", *header], map(row, arguments.variants))


if __name__ == "__main__":
    main()
