"""What a loop's beats add up to: heart rate, distension and stiffness, with their beat-to-beat intervals."""

from typing import Any

import numpy as np

from carotid_marl.analysis.pulse import Beat
from carotid_marl.analysis.stiffness import stiffness
from carotid_marl.scans.options import ScanOptions


def _mean_and_interval(values: np.ndarray) -> np.ndarray:
    """The mean, then the ends of its 95% interval, by Student's t. One beat has none."""
    if len(values) < 2:
        return values[0] * np.array([1, np.nan, np.nan])
    from scipy.special import stdtrit  # Slow to import, and stills do not need it.

    reach = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    return np.maximum(values.mean() + reach * np.array([0, -1, 1]), 0)


def _stiffness_columns(prefix: str, strains: np.ndarray, diameter_mm: float, options: ScanOptions) -> dict[str, float]:
    if not (options.systolic_mmhg and options.diastolic_mmhg):
        return {}
    # An interval that reaches no distension at all has no upper end for stiffness.
    value, *ends = (
        stiffness(strain or np.nan, diameter_mm, options.systolic_mmhg, options.diastolic_mmhg)
        for strain in strains.tolist()
    )
    columns: dict[str, float] = {}
    for name in value:
        low, high = (end[name] for end in ends[:: 1 if name.startswith(("distensibility", "compliance")) else -1])
        columns |= {f"{prefix}{name}": value[name], f"{prefix}{name}_low": low, f"{prefix}{name}_high": high}
    return columns


def beat_values(
    beats: list[Beat], lumen_gain: float, diameters: dict[str, Any], row_mm: float, options: ScanOptions
) -> dict[str, Any]:
    """`diameters` holds the end-diastolic `cald_px` and `iad_px`."""
    used = [beat for beat in beats if not beat.left_out]
    lengths = [beat.length_s for beat in beats if np.isfinite(beat.length_s)]
    distension = _mean_and_interval(np.array([beat.distension_px for beat in used]))
    row: dict[str, Any] = {
        "beats": len(used),
        "end_diastolic_frames": tuple(beat.foot for beat in used),
        "peak_systolic_frames": tuple(beat.peak for beat in used),
        "heart_rate_bpm": 60 / np.mean(lengths) if lengths else np.nan,
    }
    for unit, scale in (("px", 1), ("mm", row_mm)):
        row |= {
            f"distension{end}_{unit}": value * scale
            for end, value in zip(("", "_low", "_high"), distension, strict=True)
        }
    for prefix, name, change in (("", "cald_px", distension), ("iad_", "iad_px", distension / lumen_gain)):
        row[f"{prefix}strain"] = change[0] / diameters[name]
        row |= _stiffness_columns(prefix, change / diameters[name], diameters[name] * row_mm, options)
    return row | {"iad_distension_mm": row["iad_strain"] * diameters["iad_px"] * row_mm}
