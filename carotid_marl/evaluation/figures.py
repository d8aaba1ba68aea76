"""`carotid-marl evaluate`: the figures, the per-frame table and the Bland-Altman plot."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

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
    ddof = int(len(errors) > 1)
    bias, reach = errors.mean(), 1.96 * errors.std(ddof=ddof)
    absolute = np.abs(errors)
    return {
        "n": len(errors),
        "mae": absolute.mean(),
        "sd": absolute.std(ddof=ddof),
        "bias": bias,
        "low": bias - reach,
        "high": bias + reach,
    }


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
        axes.scatter((ours + theirs) / 2, ours - theirs, s=12, alpha=0.6)
        values = result[f"{name}_{unit}"]
        for level, style in (("bias", "-"), ("low", "--"), ("high", "--")) if values else ():
            axes.axhline(values[level], color="0.3", linestyle=style, linewidth=1)
        title = f"{name.upper()}, {values['n'] if values else 'no'} frames"
        axes.set(title=title, xlabel=f"Mean of model and label, {unit}", ylabel=f"Model minus label, {unit}")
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
