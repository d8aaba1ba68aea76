"""The table that gives each file its own spacing and pressures, and its place in the study."""

import math
import os
import unicodedata
from collections import defaultdict
from pathlib import Path
from typing import Any

from carotid_marl.errors import UsageError
from carotid_marl.scans.dates import dates_by_line
from carotid_marl.scans.options import ScanOptions
from carotid_marl.spreadsheet import Row, Table

TEXTS = ("subject", "side", "visit", "angle")
NUMBERS = ("fps", "systolic_mmhg", "diastolic_mmhg", "age")
KNOWN = ("source", "mm_per_px", "mm_per_px_x", *TEXTS, *NUMBERS, "date", "sex")
SEXES = dict.fromkeys(("m", "male", "man"), "male") | dict.fromkeys(("f", "female", "w", "woman"), "female")
UNKNOWN_SEXES = ("", "na", "n/a", "u", "unknown", "o", "other", "x", "d", "diverse")


def row_sex(row: Row) -> str:
    """Numbers are refused, since studies code them both ways."""
    if (text := row.text("sex").lower()) not in (*SEXES, *UNKNOWN_SEXES):
        raise UsageError(f"{row.place}: write the sex as M, F or other, not '{row.text('sex')}'")
    return SEXES.get(text, "")


def row_spacing(row: Row) -> tuple[float, float] | None:
    down, across = row.number("mm_per_px"), row.number("mm_per_px_x")
    if math.isnan(down) and not math.isnan(across):
        raise UsageError(f"{row.place}: mm_per_px_x needs mm_per_px, the spacing in depth")
    if down <= 0 or across <= 0:
        raise UsageError(f"{row.place}: mm_per_px must be above 0")
    return None if math.isnan(down) else (down if math.isnan(across) else across, down)


def _parts(path: str) -> tuple[str, ...]:
    return Path(unicodedata.normalize("NFKC", path).replace("\\", "/")).parts


def options_by_scan(path: Path, scans: list[Path], defaults: ScanOptions) -> dict[Path, ScanOptions]:
    """A row names its scan by a path from the table's folder, or by any ending of the path that is unique."""
    table = Table(path, ["source"])
    table.refuse_lookalikes(KNOWN)
    if not any(name not in ("source", "") for name in table.columns):
        raise UsageError(f"{path} has no column but source")
    rows = list(table)
    dates = dates_by_line(rows)
    by_ending = defaultdict(list)
    for scan in scans:
        parts = _parts(os.path.abspath(scan))  # noqa: PTH100 (links keep their own name)
        for start in range(len(parts)):
            by_ending[parts[start:]].append(scan)

    options: dict[Path, ScanOptions] = {}
    for row in rows:
        named = _parts(row.text("source"))
        if not named:
            raise UsageError(f"{row.place}: source is empty")
        beside = os.path.abspath(path.parent.joinpath(*named))  # noqa: PTH100
        matches = by_ending.get(_parts(beside)) or by_ending.get(named, [])
        if not matches and (Path(beside).exists() or Path(*named).exists()):
            continue  # A scan of the study that is not in this batch.
        if len(matches) != 1:
            problem = f"fits {len(matches)} scans; add its folder" if matches else "is not among the scans"
            raise UsageError(f"{row.place}: '{row.text('source')}' {problem}")
        given = _row_options(row, defaults, dates.get(row.line, ""))
        if options.setdefault(matches[0], given) != given:
            raise UsageError(f"{row.place}: an earlier row gives '{row.text('source')}' other values")
    return options


def _row_options(row: Row, defaults: ScanOptions, date: str) -> ScanOptions:
    values: dict[str, Any] = {name: row.text(name) for name in TEXTS if row.text(name)}
    values |= {name: value for name in NUMBERS if not math.isnan(value := row.number(name))}
    own = tuple((header, row.text(name)) for name, header in row.table.headers.items() if name not in KNOWN)
    values |= {"date": date, "sex": row_sex(row), "own": own}
    if spacing := row_spacing(row):
        values["mm_per_px"] = spacing
    if values.keys() & {"systolic_mmhg", "diastolic_mmhg"}:  # Never one pressure from the row and one from the option.
        values = {"systolic_mmhg": None, "diastolic_mmhg": None} | values
    try:
        return ScanOptions.load(defaults.model_dump() | values)
    except UsageError as error:
        raise UsageError(f"{row.place}: {error}") from None
