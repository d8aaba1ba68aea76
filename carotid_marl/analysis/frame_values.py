"""From walls to each frame's values and status. The model's walls and a reader's take this one path."""

from collections import Counter

import numpy as np

from carotid_marl.analysis.causes import CAUSES
from carotid_marl.analysis.corrections import WHOLE_SCAN, HeldVerdicts, StandingWalls
from carotid_marl.analysis.doubt import doubtful_frames
from carotid_marl.analysis.geometry import DISTANCES, PAIRS, gap, known_mean, mask_at
from carotid_marl.analysis.plausibility import objections
from carotid_marl.analysis.record import Details
from carotid_marl.analysis.steady_part import SteadyPart, repeated_frames, steady_part
from carotid_marl.analysis.thresholds import Thresholds
from carotid_marl.analysis.wall_thickness import FAR, WallThickness

VALUE_COLUMNS = ("cald_px", "cimt_px", "cald_mm", "cimt_mm")
INTERVAL_COLUMNS = tuple(f"{n}_{end}_{unit}" for unit in ("mm", "px") for n in PAIRS for end in ("low", "high"))
FRAME_COLUMNS = (
    *("frame", "time_s", "status", *VALUE_COLUMNS, "uncertainty", "cosine_distance", *INTERVAL_COLUMNS),
    *("doubtful", "reason", "iad_px", "iad_mm", "waveform_px", "waveform_mm", "steady", "repeated"),
)

Columns = dict[str, np.ndarray]


def commonest(reasons: np.ndarray) -> str:
    return Counter(reasons.tolist()).most_common(1)[0][0]


def counted_points(
    walls: StandingWalls, causes: np.ndarray, thickness: dict[int, WallThickness], limits: Thresholds
) -> Columns:
    """For each distance, the (frames, n) points that count: clear to the model or drawn by a reader, and not plaque."""
    plaque = np.zeros((len(causes), 2, len(walls.x)), bool)
    for order, (frame, found) in enumerate(thickness.items()):
        plaque[frame if order else slice(None)] = [mask_at(walls.x, found.artery.x, side) for side in found.in_plaque]
    counted = {}
    for name, pair in DISTANCES.items():
        drawn, placed = walls.drawn[:, pair].any(1), np.isfinite(walls.rows[:, pair]).all(1)
        points = (walls.used | drawn) & placed
        if name == "cimt":  # Where the model saw no intima, the reader's own work must cover enough of the stretch.
            enough = drawn.sum(1, keepdims=True) >= limits.min_clear_share * len(walls.x)
            counted[name] = points & np.where(causes[:, None] == "", True, drawn & enough) & ~plaque[:, FAR]
            continue
        for excluded in (plaque[:, FAR], plaque.any(1)):  # A diameter between plaques is better than none.
            points = np.where((points & ~excluded).any(1, keepdims=True), points & ~excluded, points)
        counted[name] = points
    return counted


def with_intervals(values: dict[str, np.ndarray], row_mm: float) -> Columns:
    """Both units and the intervals, from each distance's `_px` and `_margin_px`."""
    columns: Columns = {}
    for unit, scale in (("px", 1), ("mm", row_mm)):
        columns |= {f"{name}_{unit}": values[f"{name}_px"] * scale for name in DISTANCES}
        for name in PAIRS:
            value, margin = columns[f"{name}_{unit}"], values[f"{name}_margin_px"] * scale
            columns[f"{name}_low_{unit}"], columns[f"{name}_high_{unit}"] = (
                np.maximum(value - margin, 0),
                value + margin,
            )
    return columns


def _distances(
    walls: StandingWalls, counted: Columns, causes: np.ndarray, details: Details, limits: Thresholds
) -> tuple[Columns, np.ndarray]:
    """In pixels, with the reason for those that are missing."""
    values, crossed = {}, np.zeros(len(causes), bool)
    for name, (upper, lower) in DISTANCES.items():
        distance = gap(walls.x, walls.rows[:, upper], walls.rows[:, lower], details.aspect, details.perpendicular)
        crossing = (counted[name] & (distance <= 0)).any(1)
        values[f"{name}_px"] = np.where(crossing, np.nan, known_mean(np.where(counted[name], distance, np.nan), 1))
        crossed |= crossing & (name in PAIRS)
        if name == "cimt":
            values["cimt_max_px"] = distance.max(1, where=counted[name], initial=0)
    too_thin = values["cimt_px"] < limits.min_cimt_px
    values["cimt_px"][too_thin] = np.nan
    values["cimt_max_px"][np.isnan(values["cimt_px"])] = np.nan
    placed = np.isfinite(walls.rows[:, :3]).any(-1).all(-1)
    causes = np.select(
        [crossed, too_thin, walls.drawn.any((1, 2)) & ~placed, causes != ""],
        ["crossed", "intima", "not-placed", causes],
        "all-plaque",
    )
    texts = CAUSES | {"scan": CAUSES["not-placed"] if walls.drawn.any() else details.reason}
    return values, np.array([texts[cause] for cause in causes.tolist()], object)


def _refusals(
    values: Columns, vouched: np.ndarray, verdicts: HeldVerdicts, row_mm: float, limits: Thresholds
) -> np.ndarray:
    """Why each frame's values cannot stand, if they cannot. What spoils most frames spoils the scan."""
    refusals = objections(values["cald_px"], values["cimt_px"], row_mm, limits)
    measured = np.isfinite(values["cald_px"]) | np.isfinite(values["cimt_px"])
    if 2 * (refusals != "").sum() > measured.sum():
        refusals[:] = commonest(refusals[refusals != ""])
    elif 0 < measured.sum() < min(limits.min_frame_share * len(measured), limits.enough_frames) and not vouched.any():
        refusals[:] = f"the artery is clear in only {measured.sum()} of {len(measured)} frames; export those as stills"
    refusals[slice(None) if WHOLE_SCAN in verdicts.rejected else list(verdicts.rejected)] = CAUSES["rejected"]
    return refusals


def frame_values(
    frames: np.ndarray,
    walls: StandingWalls,
    counted: Columns,
    verdicts: HeldVerdicts,
    details: Details,
    limits: Thresholds,
) -> tuple[Columns, SteadyPart]:
    """FRAME_COLUMNS but the waveform, the intervals' margins, and `lumen_px`: CALD even where it is withheld."""
    row_mm, drawn = details.row_mm, np.asarray(walls.drawn.any(-1))
    vouched = drawn.any(1) | np.isin(np.arange(len(frames)), list(verdicts.accepted))
    values, reasons = _distances(walls, counted, frames["cause"], details, limits)
    refusals = _refusals(values, vouched, verdicts, row_mm, limits)
    found = np.isfinite([values["cald_px"], values["cimt_px"]]).sum(0) * (refusals == "")
    guessed = (frames["cause"] == "guessed-lumen") & ~drawn[:, PAIRS["cald"]].any(1)
    if len(frames) == 1:  # A loop still has its pulse.
        found[guessed & np.isnan(values["iad_px"]) & np.isnan(values["cimt_px"])] = 0

    # The model's doubts say nothing about a wall that a reader moved.
    values |= {name: np.where(drawn.any(1), np.nan, frames[name]) for name in ("uncertainty", "cosine_distance")}
    for name, pair in PAIRS.items():
        values[f"{name}_margin_px"] = np.where(drawn[:, pair].any(1), np.nan, frames[f"{name}_margin_px"])
    values = {name: np.where(found > 0, column, np.nan) for name, column in values.items()}
    status = np.array(["refused", "partial", "ok"])[found]
    part, steady, doubtful = steady_part(frames, values["cald_px"], limits), *np.zeros((2, len(frames)), bool)
    steady[part.frames] = True
    values |= {"lumen_px": values["cald_px"], "cald_px": np.where(guessed, np.nan, values["cald_px"])}
    # Where `uncertainty` is only the cosine distance, it says too little about error to set frames aside.
    spread = np.where(values["uncertainty"] == values["cosine_distance"], np.nan, values["uncertainty"])
    doubtful[steady] = doubtful_frames(status[steady], spread[steady], vouched[steady], limits)
    return (
        values
        | with_intervals(values, row_mm)
        | {
            "frame": np.arange(len(frames)),
            "time_s": frames["time_s"],
            "status": status,
            "doubtful": doubtful,
            "steady": steady,
            "repeated": repeated_frames(frames),
            "reason": np.where(refusals != "", refusals, np.where(found == 2, "", reasons)),
        }
    ), part


def trusted_frames(frames: Columns) -> np.ndarray:
    return (frames["status"] != "refused") & ~frames["doubtful"] & frames["steady"]
