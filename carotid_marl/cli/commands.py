"""The sub-commands of `carotid-marl`. Their docstrings are their help."""

import getpass
from argparse import Namespace
from pathlib import Path

from carotid_marl.errors import UsageError


def measure(arguments: Namespace) -> int:
    """Measure scans, and write the tables, overlays and report."""
    from carotid_marl.scans.options import ScanOptions
    from carotid_marl.study.batch import Batch, measure_batch

    if arguments.override_spacing and not (arguments.mm_per_px or arguments.ruler_mm or arguments.table):
        raise UsageError("--override-spacing needs --mm-per-px, --ruler-mm or --table")
    if arguments.mm_per_px and arguments.ruler_mm:
        raise UsageError("give --mm-per-px or --ruler-mm, not both; a --table can give single files their spacing")
    if arguments.reference and not arguments.table:
        raise UsageError("--reference needs a --table with each subject's age")
    if arguments.override_fps and not (arguments.fps or arguments.table):
        raise UsageError("--override-fps needs --fps or --table")
    options = {name: value for name, value in vars(arguments).items() if name in ScanOptions.model_fields}
    options["systolic_mmhg"], options["diastolic_mmhg"] = arguments.pressure or (None, None)
    others = {
        name: getattr(arguments, name)
        for name in ("inputs", "out", "table", "reference", "model", "device", "overwrite", "ray_address")
    }
    summaries = measure_batch(Batch(options=ScanOptions.load(options), loops=arguments.loop, **others))
    return int(any(summary.status not in ("ok", "partial") for summary in summaries))


def demo(arguments: Namespace) -> int:
    """Simulate a loop, measure it and write the report."""
    import numpy as np

    from carotid_marl.data.simulator.dataset import demo_loop, write_scan
    from carotid_marl.scans.options import ScanOptions
    from carotid_marl.study.batch import Batch, measure_batch
    from carotid_marl.study.folder import Results

    results, loop, scan = Results(arguments.out), demo_loop(), arguments.out / "simulated-loop.dcm"
    if any(Path(origin.path).name != scan.name for origin in results.origins().values()):
        raise UsageError(f"{arguments.out} holds results of other scans; use another --out")
    arguments.out.mkdir(parents=True, exist_ok=True)
    write_scan(scan, loop.stills(np.random.default_rng(0)), loop.fps)
    print(
        f"Simulated a loop with CIMT near {loop.scene.vessel.cimt} mm, distension {loop.distension_mm} mm "
        f"and {loop.heart_rate_bpm:.0f} bpm."
    )
    options = ScanOptions(systolic_mmhg=120, diastolic_mmhg=80)
    return int(measure_batch(Batch([scan], arguments.out, options, overwrite=results.exists))[0].status != "ok")


def rectify(arguments: Namespace) -> None:
    """Repair the doubtful frames in a results folder's tables, into rectified.csv."""
    from carotid_marl.analysis.rectify import RectifySettings
    from carotid_marl.study.folder import Results
    from carotid_marl.study.publish import holding
    from carotid_marl.study.rectified_table import rectify_tables

    if arguments.alpha is not None and arguments.method != "paper":
        raise UsageError("--alpha belongs to --method paper")
    if not (arguments.folder / "frames.csv").is_file():
        raise UsageError(f"{arguments.folder} has no frames.csv: name the --out folder of `carotid-marl measure`")
    settings = RectifySettings.load(
        {"method": arguments.method} | ({} if arguments.alpha is None else {"alpha": arguments.alpha})
    )
    results = Results(arguments.folder)
    with holding(results):
        changed, total = rectify_tables(arguments.folder, settings)
        if results.exists:
            results.save_run(results.run.model_copy(update={"rectify": settings.model_dump()}))
    print(f"Rectified {changed} of {total} frames: {arguments.folder / 'rectified.csv'}")


def review(arguments: Namespace) -> None:
    """Check, correct and label results in a local web page."""
    from carotid_marl.study.folder import Results
    from carotid_marl.study.label_export import export_labels
    from carotid_marl.study.publish import holding
    from carotid_marl.study.review.server import serve

    if arguments.export:
        if arguments.blind is not None:
            raise UsageError("a blind reading is not exported")
        (results := Results(arguments.folder)).require()
        with holding(results):
            print("Exported {1} frames to {0}".format(*export_labels(results)))
        return
    reader = arguments.reader or getpass.getuser()
    results = Results(arguments.folder, None if arguments.blind is None else arguments.blind or reader)
    serve(results, arguments.port, arguments.model, reader, open_browser=not arguments.no_browser)


def repeatability(arguments: Namespace) -> None:
    """Report the agreement between repeated views, and between readers or readings."""
    from carotid_marl.study.folder import Results
    from carotid_marl.study.repeatability import write_repeatability

    print(write_repeatability(Results(arguments.folder), arguments.other and Results(arguments.other)))


def figure(arguments: Namespace) -> None:
    """Draw one scan for a paper: the whole artery with its walls, a scale bar and a legend."""
    from carotid_marl.study.folder import Results
    from carotid_marl.study.scan_figure import write_figure

    write_figure(Results(arguments.folder), arguments.scan, arguments.out)
    print(f"Wrote {arguments.out}")


def drop(arguments: Namespace) -> None:
    """Take deleted or withdrawn scans out of a results folder, with their pictures and edits."""
    from carotid_marl.study.drop import drop_scans
    from carotid_marl.study.folder import Results

    if not (arguments.scans or arguments.missing):
        raise UsageError("name the scans to drop, or give --missing")
    dropped = drop_scans(Results(arguments.folder), arguments.scans, arguments.missing)
    for origin in dropped:
        still_there = " (the file is still there, so `measure` on its folder would add it again)"
        print(f"Dropped {origin.source}{still_there * Path(origin.path).exists()}")
    print(f"{len(dropped)} dropped from {arguments.folder}")


def evaluate(arguments: Namespace) -> None:
    """Report a model's errors against labels."""
    from carotid_marl.data.labels import read_labels
    from carotid_marl.data.splits import held_out
    from carotid_marl.evaluation.figures import evaluate_model
    from carotid_marl.policies.model import Model, fingerprint

    labels = held_out(read_labels(arguments.dataset, arguments.method), arguments.split, arguments.part)
    name = f"{arguments.dataset.resolve().stem}-{fingerprint(arguments.model)}"
    model, out = Model.load(arguments.model, arguments.device), arguments.out or Path("evaluation", name)
    print(evaluate_model(model, labels, arguments.dataset, arguments.method, out))


def calibrate(arguments: Namespace) -> None:
    """Copy a model, with its 95 percent intervals fitted to your labels."""
    from carotid_marl.data.labels import read_labels
    from carotid_marl.data.splits import held_out
    from carotid_marl.evaluation.calibrate import calibrate_model

    labels = held_out(read_labels(arguments.dataset, arguments.method), arguments.split, arguments.part)
    print(calibrate_model(arguments.model, arguments.device, labels, arguments.out).sentence)


def check_data(arguments: Namespace) -> None:
    """Check labels and their scans, as training does before it starts."""
    from carotid_marl.data.check import checked_frames
    from carotid_marl.data.labels import describe, read_labels

    labels = read_labels(arguments.dataset, arguments.method)
    for _ in checked_frames(labels):
        pass
    print(f"No problems in {describe(labels)}")


def simulate(arguments: Namespace) -> None:
    """Write a labelled data set of simulated scans."""
    from carotid_marl.data.simulator.dataset import write_dataset
    from carotid_marl.data.simulator.ranges import SimSettings

    if arguments.seed < 0:
        raise UsageError("--seed must be 0 or more")
    write_dataset(
        arguments.out, arguments.count, arguments.frames, arguments.seed, SimSettings.load(arguments.settings)
    )
    print(f"Wrote {arguments.count} simulated scans and {arguments.out / 'labels.csv'}")


def export(arguments: Namespace) -> None:
    """Turn a training checkpoint into a model folder."""
    from carotid_marl.training.checkpoints import export_checkpoint

    export_checkpoint(arguments.checkpoint, arguments.out, arguments.best)
    print(f"Model folder: {arguments.out}")


def configs(arguments: Namespace) -> None:
    """Copy out the YAML of the experiments, environments and policies, to start your own from."""
    import shutil

    from carotid_marl.files import make_empty_folder
    from carotid_marl.settings import BUNDLED, BUNDLED_FOLDERS

    make_empty_folder(arguments.out)
    for name in BUNDLED_FOLDERS:
        shutil.copytree(BUNDLED / name, arguments.out / name, copy_function=shutil.copyfile)
    print(f"Wrote {', '.join(BUNDLED_FOLDERS)} in {arguments.out}")


def train_locator(arguments: Namespace) -> None:
    """Train the network that finds the artery, on simulated scenes."""
    from carotid_marl.policies import locator_training

    locator_training.train_locator(
        arguments.out, arguments.updates, arguments.seed, arguments.device, arguments.workers
    )
