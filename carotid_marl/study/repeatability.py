"""`carotid-marl repeatability`: agreement between repeated views, and between readings of the same scans."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from carotid_marl.analysis.agreement import Agreement, between_readers, between_repeats
from carotid_marl.analysis.subjects import grouped, study_scans, view_of, visit_of
from carotid_marl.analysis.summary import Summary
from carotid_marl.errors import UsageError
from carotid_marl.evaluation.figures import bland_altman
from carotid_marl.spreadsheet import write_table
from carotid_marl.study.folder import Results, key_of
from carotid_marl.study.publish import first_copies

QUANTITIES = {"cimt": "CIMT", "cimt_max": "Greatest CIMT", "cald": "CALD", "distension": "Distension"}
REPEATABILITY_COLUMNS = ("first", "second", "quantity", "unit", *Agreement._fields)
READING_COLUMNS = (
    "reading",
    "source",
    "reader",
    "review",
    "status",
    *(f"{q}_{u}" for u in ("mm", "px") for q in QUANTITIES),
)
FILES = ("repeatability.csv", "repeatability.png", "readings.csv")
REPEATS = ("first view", "its repeat")

Reading = dict[str, Summary]  # By the scans' content.


class Comparison(NamedTuple):
    names: tuple[str, str]
    quantity: str
    unit: str
    groups: list[np.ndarray]


def _reading(results: Results, only_read: bool) -> Reading:
    """With `only_read`, a scan that the reader has not touched is left out, since it would agree with itself."""
    found = {}
    for digest, origin in reversed(first_copies(results.origins()).items()):
        if (history := results.history(origin)).corrections or not only_read:
            found[digest] = results.findings(results.record(key_of(origin)), history)[1].summary
    return found


def _comparisons(names: tuple[str, str], groups: list[list[Summary]], units: tuple[str, ...]) -> Iterator[Comparison]:
    for quantity in QUANTITIES:
        for unit in units:
            values = [np.array([getattr(scan, f"{quantity}_{unit}") for scan in group], float) for group in groups]
            if len(pairs := [known for group in values if len(known := group[np.isfinite(group)]) > 1]) > 1:
                yield Comparison(names, quantity, unit, pairs)
                break


def write_repeatability(results: Results, other: Results | None) -> str:
    """Writes FILES, and returns the figures as text."""
    results.require()
    standing = _reading(results, only_read=False)
    readings = {"the results": standing} if other else {"the review": _reading(results, only_read=True)}
    readings |= {f"blind {name}": _reading(Results(results.folder, name), True) for name in results.blind_readings()}
    if other:
        other.require()
        readings["the other results"] = _reading(other, only_read=False)
    views = grouped(study_scans(standing.values()), lambda scan: (visit_of(scan), view_of(scan)))
    found = list(_comparisons(REPEATS, list(views.values()), ("mm",)))
    for (name, one), (other_name, another) in combinations(readings.items(), 2):
        pairs = [[one[digest], another[digest]] for digest in one if digest in another]
        found += _comparisons((name, other_name), pairs, ("mm", "px"))
    if not found:
        raise UsageError(
            "nothing is repeated for two or more scans: give --table rows the same subject, visit, side and angle, "
            "read scans again with `review --blind`, or name a second results folder"
        )
    rows, lines = [], []
    figure = Figure(figsize=(10, 3.6 * -(-len(found) // 2)), layout="constrained")
    for index, (names, quantity, unit, groups) in enumerate(found, 1):
        figures = between_repeats(groups) if names == REPEATS else between_readers(np.array(groups))
        rows.append(dict(zip(REPEATABILITY_COLUMNS, (*names, quantity, unit, *figures), strict=True)))
        title = f"{QUANTITIES[quantity]}, n = {figures.subjects}: ICC {figures.icc:.2f}, CV {figures.cv_percent:.1f}%"
        lines.append(f"{' and '.join(names)}: {title}, repeatability {figures.repeatability_coefficient:.3f} {unit}")
        axes = figure.add_subplot(-(-len(found) // 2), 2, index, title=title)
        first, second = np.array([group[:2] for group in groups]).T
        bland_altman(axes, first, second, names, unit)
    table, plot, by_reading = (results.folder / name for name in FILES)
    write_table(table, REPEATABILITY_COLUMNS, rows)
    figure.savefig(plot, dpi=130)
    each = (vars(scan) | {"reading": name} for name, reading in readings.items() for scan in reading.values())
    write_table(by_reading, READING_COLUMNS, each)
    return "\n".join([*lines, f"Wrote {', '.join(FILES)} in {results.folder}"])
