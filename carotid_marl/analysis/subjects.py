"""From the scans' rows to one row for each subject and visit."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from datetime import date
from typing import Any, TypeVar

import numpy as np

from carotid_marl.analysis.geometry import known_mean
from carotid_marl.analysis.reference import Reference
from carotid_marl.analysis.summary import Summary

SUBJECT_COLUMNS = (
    *("subject", "visit", "views", "cimt_mm", "cimt_max_mm", "cald_mm", "plaque", "cimt_percentile"),
    *("cimt_change_um_per_year", "views_used", "views_missing", "cimt_low_mm", "cimt_high_mm"),
    *("cimt_percentile_low", "cimt_percentile_high", "iad_mm", "date", "age", "sex", "note"),
)
SIDE_WORDS = {
    "left": "l|lt|left|links|gauche|sin(ister|istra)?|lcca",
    "right": "r|rt|right|rechts|droite|dex(ter|tra)?|rcca",
}
DAYS_PER_YEAR = 365.25
Key = TypeVar("Key", bound=Hashable)


def _plain(text: str) -> str:
    """Letter case and spaces make no difference, and nor does a spreadsheet's "1.0" for 1."""
    return re.sub(r"^(\d+)[.,]0$", r"\1", " ".join(text.casefold().split()))


def view_of(scan: Summary) -> tuple[str, str]:
    """Its side and its angle."""
    side = _plain(scan.side)
    known = (name for name, words in SIDE_WORDS.items() if re.fullmatch(rf"({words})\.?( cca)?", side))
    return next(known, side), _plain(scan.angle)


def visit_of(scan: Summary) -> tuple[str, str]:
    """Its subject and its visit. Without a visit, the date stands for it."""
    return _plain(scan.subject), _plain(scan.visit) or scan.date


def visit_order(scans: list[Summary]) -> Callable[[Summary], Any]:
    """For one subject: by date, else by age, else by the visits' names, with baseline first and 2 before 10."""
    for column in ("date", "age"):
        visits = grouped(scans, visit_of)
        known = {visit: [getattr(s, column) for s in own if getattr(s, column)] for visit, own in visits.items()}
        if all(known.values()) and len({min(values) for values in known.values()}) == len(known):
            return lambda scan, known=known: min(known[visit_of(scan)])  # type: ignore[misc]
    return lambda scan: (
        not re.match("baseline|bl$|screening|pre", name := visit_of(scan)[1]),
        re.sub(r"\d+", lambda number: number[0].zfill(9), name),
    )


def grouped(scans: Iterable[Summary], key: Callable[[Summary], Key]) -> dict[Key, list[Summary]]:
    groups = defaultdict(list)
    for scan in scans:
        groups[key(scan)].append(scan)
    return dict(groups)


def study_scans(scans: Iterable[Summary]) -> list[Summary]:
    """Those with a subject. A second copy of a file does not count twice in one visit."""
    first: dict[tuple[str, Any], Summary] = {}
    for scan in scans:
        first.setdefault((scan.copy_of or scan.source, visit_of(scan)), scan)
    return [scan for scan in first.values() if scan.subject]


def _mean_of_sides(scans: list[Summary], column: str) -> float:
    """Repeats are averaged within each angle, the angles within each side, and then the sides."""
    sides = defaultdict(list)
    for (side, _), repeats in grouped(scans, view_of).items():
        sides[side].append(known_mean(np.array([getattr(scan, column) for scan in repeats], float)))
    return float(known_mean(np.array([known_mean(np.array(angles)) for angles in sides.values()])))


def _visit_row(scans: list[Summary], planned: set[tuple[str, str]], reference: Reference) -> dict[str, Any]:
    row: dict[str, Any] = {
        name: _mean_of_sides(scans, name) for name in ("cimt_mm", "cimt_max_mm", "cald_mm", "iad_mm")
    }
    measured = [scan for scan in scans if scan.cimt_mm]
    for end in ("cimt_low_mm", "cimt_high_mm"):
        # A wall that a reader placed has no interval, and then neither has the mean.
        row[end] = np.nan if any(getattr(scan, end) is None for scan in measured) else _mean_of_sides(measured, end)
    ages, sexes = ({getattr(scan, name) for scan in scans} - {None, ""} for name in ("age", "sex"))
    notes = ["its rows differ in sex"] * (len(sexes) > 1) + ["its rows differ in age"] * bool(
        ages and max(ages) - min(ages) > 1
    )
    age, sex = (min(ages, default=np.nan), min(sexes, default="")) if not notes else (np.nan, "")
    used, plaques = {view_of(scan) for scan in scans if scan.cimt_mm}, {scan.plaque for scan in scans}
    undecided = None in {scan.plaque for scan in scans if scan.status in ("ok", "partial")} or used < set(
        map(view_of, scans)
    )
    return row | {
        "subject": scans[0].subject,
        "visit": scans[0].visit,
        "views": len(used),
        "views_used": _names(used),
        "views_missing": _names(planned - used),
        "plaque": True if True in plaques else None if undecided or not used else False,
        **{
            f"cimt_percentile{end}": reference.percentile(row[f"cimt{end}_mm"], age, sex)
            for end in ("", "_low", "_high")
        },
        "date": min((scan.date for scan in scans if scan.date), default=""),
        "age": age,
        "sex": sex,
        "note": "; ".join(notes),
    }


def _names(views: set[tuple[str, str]]) -> str:
    return "; ".join(" ".join(view).strip() or "unnamed" for view in sorted(views))


def _years(first: dict[str, Any], later: dict[str, Any]) -> float:
    if first["date"] and later["date"]:
        return (date.fromisoformat(later["date"]) - date.fromisoformat(first["date"])).days / DAYS_PER_YEAR
    return later["age"] - first["age"]


def subject_rows(summaries: Iterable[Summary], reference: Reference) -> Iterator[dict[str, Any]]:
    """A view is missing if it has no CIMT, or if most visits in the study have it and this one does not."""
    scans = study_scans(summaries)
    visits = [set(map(view_of, own)) for own in grouped(scans, visit_of).values()]
    usual = {view for view in set(map(view_of, scans)) if 2 * sum(view in own for own in visits) >= len(visits)}
    for _, own in sorted(grouped(scans, lambda scan: visit_of(scan)[0]).items()):
        by_visit = grouped(sorted(own, key=visit_order(own)), visit_of).values()
        first, *later = (_visit_row(visit, usual | set(map(view_of, visit)), reference) for visit in by_visit)
        yield first
        for row in later:
            years = _years(first, row)
            row["cimt_change_um_per_year"] = 1000 * (row["cimt_mm"] - first["cimt_mm"]) / years if years > 0 else np.nan
            notes = [row["note"], "its views are not the first visit's" * (row["views_used"] != first["views_used"])]
            yield row | {"note": "; ".join(filter(None, [*notes, "no later date, so no change" * (not years > 0)]))}
