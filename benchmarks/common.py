"""What the benchmarks share: held-out frames, training from YAML, and tables."""

import shutil
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from carotid_marl import __version__
from carotid_marl.data.examples import CropSettings, Example, simulated_example, stack
from carotid_marl.data.simulator.ranges import SimSettings
from carotid_marl.settings import merged

ROOT = Path(__file__).parent.parent
WORK = ROOT / "runs" / "benchmarks"
TRAINED = WORK / __version__  # Weights that another release trained had other data and settings.
CROPS = CropSettings(straighten=1, jitter=0.5, no_artery=0, calipers=0)
TROUBLES = ("dropout", "shadow", "clutter", "plaque")
UNTROUBLED = dict.fromkeys((*TROUBLES, "blur", "oblique", "bulb", "near_plaque"), 0)


def held_out_rng(stream: int) -> np.random.Generator:
    """Training seeds are three numbers long and validation's is four, so neither meets these."""
    return np.random.default_rng([7, 7, 7, 7, stream])


def held_out_crops(count: int, hard: bool, stream: int = 0) -> Example:
    """A hard crop has one of TROUBLES, in turn."""
    rng = held_out_rng(2 * stream + hard)
    settings = [SimSettings.load(UNTROUBLED | {trouble: int(hard)}) for trouble in TROUBLES]
    return stack([simulated_example(rng, settings[index % len(settings)], CROPS) for index in range(count)])


def algorithm_config(name: str, changes: dict[str, Any]) -> Any:
    """The checked RLlib config of `rllib_configs/NAME.yaml`, with `changes` laid over its `config`."""
    from carotid_marl.training.experiment import checked, read_experiments
    from carotid_marl.training.registry import register

    register()
    (keys,) = read_experiments(ROOT / "rllib_configs" / f"{name}.yaml").values()
    return checked(merged(keys, {"config": changes}))[1][0].config


def trained_model(
    folder: Path, name: str, changes: dict[str, Any], steps: int, keep: Callable[[Any, Path], None] | None = None
) -> Path:
    """The model folder of that experiment, trained inside a Ray session unless it is there. `keep` may add to it."""
    if not folder.exists():
        one_iteration = {"min_sample_timesteps_per_iteration": steps, "evaluation_duration": 32}
        algorithm = algorithm_config(name, changes | one_iteration).build_algo()
        algorithm.train()
        checkpoint = Path(algorithm.save_to_path(folder.with_suffix(".checkpoint")))
        if keep:
            keep(algorithm, checkpoint / "model")
        algorithm.stop()
        (checkpoint / "model").rename(folder)
        shutil.rmtree(checkpoint)
    return folder


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median time of `work`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def figure(errors: np.ndarray) -> str:
    """From (seeds, frames) errors: the MAE, its 95% interval over frames, and the range of the seeds' MAEs."""
    errors = np.abs(errors[:, np.isfinite(errors).all(0)])
    if not errors.size:
        return ""
    reach, seeds = 1.96 * errors.mean(0).std() / np.sqrt(errors.shape[1]), errors.mean(1)
    return f"{errors.mean():.2f} ± {reach:.2f}" + f" ({seeds.min():.2f}–{seeds.max():.2f})" * (len(seeds) > 1)


def ratio(ours: np.ndarray, theirs: np.ndarray) -> str:
    """Of two MAEs on the same frames, with a 95% bootstrap interval over frames and seeds."""
    known, rng = np.isfinite(ours).all(0) & np.isfinite(theirs).all(0), np.random.default_rng(0)
    if not known.any():
        return ""
    ours, theirs, draws = np.abs(ours[:, known]), np.abs(theirs[:, known]), []
    for frames in rng.integers(known.sum(), size=(1000, known.sum())):
        first, second = (rng.choice(errors[:, frames].mean(1), len(errors)).mean() for errors in (ours, theirs))
        draws.append(first / second)
    return "{:.2f} ({:.2f}–{:.2f})".format(ours.mean() / theirs.mean(), *np.quantile(draws, [0.025, 0.975]))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for row in (header, ["---"] * len(header)):
        print("| " + " | ".join(row) + " |")
    for cells in rows:
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
