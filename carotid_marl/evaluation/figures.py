"""`carotid-marl evaluate`: the figures, the per-frame table and the Bland-Altman plot."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from carotid_marl.analysis.agreement import limits_of_agreement
from carotid_marl.analysis.geometry import PAIRS, WALLS
from carotid_marl.data.cubs import cubs_methods
from carotid_marl.data.labelled import LabelledFrame
from carotid_marl.data.labels import describe
from carotid_marl.evaluation.compare import Comparison, column, compare
from carotid_marl.evaluation.cubs_metric import side_by_side
from carotid_marl.files import replace_file
from carotid_marl.policies.model import Model
from carotid_marl.spreadsheet import write_table

FORMAT_VERSION = 1
COLUMNS = (
    *("patient", "source", "frame", "status", "reason", "mm_per_px", "uncertainty"),
    *(f"{name}_{suffix}" for name in PAIRS for suffix in ("px", "label_px", "margin_px")),
    *(f"{wall}_error_px" for wall in WALLS),
)


def agreement(errors: np.ndarray) -> dict[str, float] | None:
    """MAE and its SD (Eq. 7), then Bland and Altman's bias and 95% limits of agreement."""
    errors = errors[np.isfinite(errors)]
    if not len(errors):
        return None
    absolute = np.abs(errors)
    sizes = {"n": len(errors), "mae": absolute.mean(), "sd": absolute.std(ddof=int(len(errors) > 1))}
    return sizes | dict(zip(("bias", "low", "high"), limits_of_agreement(errors), strict=True))


def bland_altman(axes: Axes, first: np.ndarray, second: np.ndarray, names: tuple[str, str], unit: str) -> None:
    axes.scatter((first + second) / 2, difference := first - second, s=12, alpha=0.6)
    known = difference[np.isfinite(difference)]
    for level, style in zip(limits_of_agreement(known), ("-", "--", "--"), strict=True) if len(known) else ():
        axes.axhline(level, color="0.3", linestyle=style, linewidth=1)
    one, other = (name.replace("$", r"\$") for name in names)
    axes.set(xlabel=f"Mean of {one} and {other}, {unit}", ylabel=f"{one[:1].upper()}{one[1:]} minus {other}, {unit}")


def figures(comparisons: list[Comparison]) -> dict[str, Any]:
    result: dict[str, Any] = {"status": dict(Counter(str(comparison.row["status"]) for comparison in comparisons))}
    for name in PAIRS:
        errors, margins = (
            column(comparisons, f"{name}_px") - column(comparisons, f"{name}_label_px"),
            column(comparisons, f"{name}_margin_px"),
        )
        result[f"{name}_px"], result[f"{name}_mm"] = (
            agreement(errors),
            agreement(errors * column(comparisons, "mm_per_px")),
        )
        known = np.isfinite(errors + margins)
        result[f"{name}_coverage"] = (np.abs(errors) <= margins)[known].mean() if known.any() else None
    return result | {f"{wall}_px": agreement(column(comparisons, f"{wall}_error_px")) for wall in WALLS}


def _line(title: str, values: dict[str, float], digits: int, signed: bool = True) -> str:
    text = f"{title:<24} n {values['n']:<6} MAE {values['mae']:.{digits}f} ± {values['sd']:.{digits}f}"
    bias, low, high = (f"{values[name]:+.{digits}f}" for name in ("bias", "low", "high"))
    limits = f"   bias {bias}   limits of agreement {low} to {high}"
    return text + limits * signed


def _text(labels: list[LabelledFrame], result: dict[str, Any], method: str) -> list[str]:
    lines = [
        describe(labels),
        ", ".join(f"{result['status'].get(status, 0)} {status}" for status in ("ok", "partial", "refused")),
    ]
    for name in PAIRS:
        lines += [
            _line(f"{name.upper()}, {unit}", result[key], digits)
            for unit, digits in (("px", 2), ("mm", 3))
            if result[key := f"{name}_{unit}"]
        ]
        if (coverage := result[f"{name}_coverage"]) is not None:
            lines.append(f"{name.upper()} within its 95% interval: {coverage:.0%}")
    lines += [
        _line(f"{wall.upper()} position, px", result[key], 2, signed=False)
        for wall in WALLS
        if result[key := f"{wall}_px"]
    ]
    if "cubs_um" in result:
        lines.append(f"CUBS's CIMT metric against {method}, in µm:")
        lines += [_line(f"  {name}", values, 0) for name, values in result["cubs_um"].items() if values]
    return lines


def _plot(comparisons: list[Comparison], result: dict[str, Any], path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(PAIRS)), PAIRS, strict=True):
        unit = "mm" if result[f"{name}_mm"] else "px"
        scale = column(comparisons, "mm_per_px") if unit == "mm" else 1
        ours, theirs = (column(comparisons, f"{name}_{suffix}") * scale for suffix in ("px", "label_px"))
        bland_altman(axes, ours, theirs, ("model", "label"), unit)
        values = result[f"{name}_{unit}"]
        axes.set(title=f"{name.upper()}, {values['n'] if values else 'no'} frames")
    figure.savefig(path, dpi=130)


def evaluate_model(model: Model, labels: list[LabelledFrame], dataset: Path, method: str, out: Path) -> str:
    """Writes the files, and returns the figures as text."""
    comparisons = list(compare(model, labels))
    result = {"format_version": FORMAT_VERSION} | figures(comparisons)
    if cubs_methods(dataset):
        result["cubs_um"] = {
            name: agreement(1000 * errors) for name, errors in side_by_side(comparisons, dataset, method).items()
        }
    out.mkdir(parents=True, exist_ok=True)
    write_table(out / "errors.csv", COLUMNS, (comparison.row for comparison in comparisons))
    replace_file(out / "evaluation.json", json.dumps(result, indent=1) + "\n")
    _plot(comparisons, result, out / "bland-altman.png")
    return "\n".join(
        [*_text(labels, result, method), f"Wrote errors.csv, evaluation.json and bland-altman.png to {out}"]
    )
