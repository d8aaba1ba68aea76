"""Fitting a model's 95% intervals to a user's labels."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from carotid_marl.analysis.geometry import PAIRS
from carotid_marl.data.labelled import LabelledFrame
from carotid_marl.errors import UsageError
from carotid_marl.evaluation.compare import column, compare
from carotid_marl.evaluation.scoring import interval_factor
from carotid_marl.policies.model import CARD, Intervals, Model, copy_model, model_folder


def calibrate_model(folder: Path | None, device: str, labels: list[LabelledFrame], out: Path) -> Intervals:
    """A quantity with too few labels keeps its interval. The others need no allowance any more."""
    if out.exists():
        raise UsageError(f"{out} already exists")
    model = Model.load(folder, device)
    before = model.description.intervals
    # With these, each frame's margin is its bare spread.
    bare = Intervals(
        cald_factor=1, cimt_factor=1, cald_allowance=0, cimt_allowance=0, partial_widening=1, calibrated_on=""
    )
    comparisons = list(
        compare(replace(model, description=model.description.model_copy(update={"intervals": bare})), labels)
    )
    changes: dict[str, float] = {}
    sources = []
    partial = np.array([comparison.row["status"] == "partial" for comparison in comparisons])
    for name in PAIRS:
        signed = column(comparisons, f"{name}_px") - column(comparisons, f"{name}_label_px")
        errors, spreads = np.where(partial, np.nan, signed), column(comparisons, f"{name}_margin_px")
        if np.isfinite(factor := interval_factor(errors, spreads)):
            if np.isfinite(wider := interval_factor(signed[partial], spreads[partial])):
                changes["partial_widening"] = max(wider / factor, 1)
            changes |= {f"{name}_factor": factor, f"{name}_allowance": 0}
            sources.append(f"{np.isfinite(errors).sum()} labelled frames for {name.upper()}")
        elif before:
            sources.append(f"{before.calibrated_on} for {name.upper()}")
    if not changes:
        raise UsageError(
            "calibration needs 19 or more labelled frames that the model measures, and the default network"
        )
    intervals = Intervals.load(
        (before.model_dump() if before else {}) | changes | {"calibrated_on": " and ".join(sources)}
    )
    copy_model(model_folder(folder), out)
    model.description.model_copy(update={"intervals": intervals}).write(out)
    with (out / CARD).open("a", encoding="utf-8") as card:
        card.write(f"\nThis copy was calibrated again. {intervals.sentence}\n")
    return intervals
