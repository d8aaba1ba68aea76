"""Training beside stock RLlib DQN, on 50,000 labelled frames, fine-tuning, and the narrow copy of the paper."""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.common import CROPS, ROOT, algorithm_config, held_out_rng, print_table
from benchmarks.processes import run
from carotid_marl.analysis.geometry import WALLS
from carotid_marl.data.crop import COLUMNS
from carotid_marl.data.examples import simulated_example, stack
from carotid_marl.data.labels import read_labels
from carotid_marl.data.simulator.dataset import LABEL_COLUMNS, ultrasound_dicom, write_dataset
from carotid_marl.data.simulator.ranges import CLEAR
from carotid_marl.data.source import DataSettings, ExampleSource
from carotid_marl.env.rules import Rules
from carotid_marl.evaluation.compare import compare
from carotid_marl.evaluation.figures import figures
from carotid_marl.evaluation.scoring import place_all, scores
from carotid_marl.local_ray import ray_session
from carotid_marl.policies.agents import build_network
from carotid_marl.policies.model import Model
from carotid_marl.policies.q_network import PolicySettings
from carotid_marl.spreadsheet import write_table

CONFIGS = ROOT / "rllib_configs"
GOAL_PX = 3.0
# Training never sees a ghost echo, a pulse this long or a dynamic range this narrow.
ODD_SCANNER = CLEAR.model_copy(
    update={"ghost_echo_mm": 0.45, "pulse_mm": (0.36, 0.42), "dynamic_range_db": (30, 33), "intima_db": (-12, -5)}
)


def race(config: Any, limit_s: float) -> tuple[float, float, float]:
    """Transitions trained per second, CPU seconds of training, and the best validation error. It stops at the goal."""
    validation, algorithm = ExampleSource(DataSettings()).validation(48), config.build_algo()
    spent, trained, best = 0.0, 0, np.inf
    while spent < limit_s and best > GOAL_PX:
        start = time.process_time()
        result = algorithm.train()
        spent += time.process_time() - start
        # A transition is one step of all three agents.
        trained = (
            result.get("num_transitions_trained_lifetime")
            or result["learners"]["agents"]["num_module_steps_trained_lifetime"] / 3
        )
        network = algorithm.get_module("agents").network.eval()
        best = min(best, scores(place_all(network, Rules(), validation.image).rows, validation)["wall_mae_px"])
    algorithm.stop()
    return trained / spent, spent, best


def against_stock(_: Path) -> Iterator[list[str]]:
    torch.set_num_threads(1)
    shared = {"lr": 0.003, "epsilon": 0.4, "min_time_s_per_iteration": 0}
    ours = shared | {"episodes_per_round": 8, "min_sample_timesteps_per_iteration": 1500, "evaluation_duration": 1}
    stock = shared | {
        "training_intensity": 4,
        "target_network_update_freq": 100,
        "min_sample_timesteps_per_iteration": 256,
    }
    contestants = [
        ("APRIL", "default", ours),
        ("APRIL without the side loss", "default", ours | {"side_loss_weight": 0}),
        *(
            (f"Stock DQN, batches of {size}", "stock-dqn", stock | {"train_batch_size_per_learner": size})
            for size in (8, 32, 128)
        ),
    ]
    limit = np.inf
    with ray_session():
        for title, name, changes in contestants:
            rate, spent, error = race(algorithm_config(name, changes), limit)
            limit = min(limit, 3 * spent)
            yield [
                title,
                f"{rate:,.0f} transitions/s; {error:.1f} px after {spent:.0f} s"
                + ", short of the goal" * (error > GOAL_PX),
            ]


def train(
    name: str, scratch: Path, data: dict[str, str] | None = None, *options: str, watch_memory: bool = False
) -> Any:
    config = {"env_config": {"data": data | {"store": str(scratch / "store")}}} if data else {}
    arguments = ("train", "file", CONFIGS / f"{name}.yaml", "--config", json.dumps(config), "--storage-path", scratch)
    return run("rllib", *arguments, *options, watch_memory=watch_memory)


def many_frames(scratch: Path) -> Iterator[list[str]]:
    """500 loops of 100 frames. They are links to one file, but each is read, cut and stored."""
    rng = held_out_rng(60)
    crops = [simulated_example(rng, CLEAR, CROPS) for _ in range(100)]
    ultrasound_dicom([crop.image for crop in crops], 0.06, 30).save_as(scratch / "loop.dcm", enforce_file_format=True)

    def rows() -> Iterator[dict[str, Any]]:
        for patient in range(500):
            os.link(scratch / "loop.dcm", scratch / f"{patient}.dcm")
            for frame, crop in enumerate(crops):
                for wall, point in np.argwhere(np.isfinite(crop.rows[:, ::3])).tolist():
                    values = (
                        patient,
                        f"{patient}.dcm",
                        frame,
                        WALLS[wall],
                        COLUMNS[3 * point],
                        float(crop.rows[wall, 3 * point]),
                    )
                    yield dict(zip(LABEL_COLUMNS, values, strict=False))

    write_table(scratch / "labels.csv", LABEL_COLUMNS, rows())
    data = {"labels": str(scratch / "labels.csv")}
    usage = train("default", scratch, data, "--stop", '{"training_iteration": 1}', watch_memory=True)
    yield [
        "50,000 labelled frames",
        f"largest process {usage.largest_gb:.2f} GB; {usage.seconds:.0f} s to check, prepare and fill the replay",
    ]


def fine_tuning(scratch: Path) -> Iterator[list[str]]:
    write_dataset(scratch / "train", 50, 1, 1, ODD_SCANNER)
    write_dataset(scratch / "test", 100, 1, 2, ODD_SCANNER)
    usage = train("finetune", scratch, {"labels": str(scratch / "train")})
    for title, folder in (
        ("Before fine-tuning", None),
        (f"After {usage.seconds:.0f} s on 50 frames", next(scratch.glob("finetune/*/model"))),
    ):
        found = figures(list(compare(Model.load(folder), read_labels(scratch / "test"))))
        errors = ", ".join(f"{name.upper()} {1000 * found[f'{name}_mm']['mae']:.0f} µm" for name in ("cald", "cimt"))
        yield [title, f"{errors}; {found['status'].get('ok', 0)} of 100 ok"]


def narrow_paper(scratch: Path) -> Iterator[list[str]]:
    usage = train("paper-narrow", scratch)
    trained = Model.load(max(scratch.glob("paper-narrow/*/checkpoint_*")) / "model")
    description = trained.description
    data, rng = DataSettings.load(description.training["env"]["data"]), held_out_rng(70)
    crops = stack([simulated_example(rng, data.simulator, data.crops) for _ in range(64)])
    torch.manual_seed(0)
    untrained = build_network(PolicySettings.load(description.policy), description.rules).eval()
    before, after = (place_all(network, description.rules, crops.image).rows for network in (untrained, trained.agents))
    errors = (
        scores(rows, crops)["wall_mae_px"] for rows in (before, np.array(description.rules.start_rows)[:, None], after)
    )
    yield [
        "Narrow copy of the paper",
        "wall error {:.1f} px untrained, {:.1f} px unmoved, {:.1f} px".format(*errors)
        + f" after {usage.seconds:.0f} s",
    ]


def smoke(scratch: Path) -> Iterator[list[str]]:
    yield ["`smoke.yaml`", f"{train('smoke', scratch).seconds:.0f} s"]


PARTS = {
    part.__name__.replace("_", "-"): part for part in (smoke, against_stock, many_frames, fine_tuning, narrow_paper)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))

    def rows(name: str) -> Iterator[list[str]]:
        with tempfile.TemporaryDirectory() as folder:
            yield from PARTS[name](Path(folder))

    print_table(["Run", "Result"], chain.from_iterable(map(rows, parser.parse_args().parts)))


if __name__ == "__main__":
    main()
