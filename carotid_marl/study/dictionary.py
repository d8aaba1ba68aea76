"""The data dictionary: what each column of each table means."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from carotid_marl.settings import read_yaml

DICTIONARY_COLUMNS = ("table", "column", "unit", "meaning")
UNITS = {
    "mm_per_px(_x)?": "mm per pixel",
    ".*_um_per_year": "µm per year",
    ".*mm2_per_kpa.*": "mm² per kPa",
    ".*_per_kpa.*": "per kPa",
    ".*_kpa.*": "kPa",
    ".*_m_per_s.*": "m/s",
    ".*_mm2": "mm²",
    ".*_mmhg": "mmHg",
    ".*_mm": "mm",
    ".*_px|uncertainty": "pixel heights",
    "(.*_)?x[01]?|y": "pixels of the scan",
    ".*_s": "s",
    ".*_bpm": "per minute",
    "age": "years",
    ".*percentile.*": "%",
}


def _meaning(meanings: Mapping[str, str], table: str, column: str) -> str:
    """A column that has no entry is a form of one that has: in another unit, an interval's end, or by IAD."""
    if found := meanings.get(f"{table} {column}") or meanings.get(column):
        return found
    for pattern, added in (
        ("_(mm|px)$", ""),
        ("_low", "The lower end of the 95% interval of: "),
        ("_high", "The upper end of the 95% interval of: "),
        ("^model_", "The model's own, before any edit: "),
        ("^iad_", "By the inter-adventitial diameter instead of the lumen: "),
    ):
        if (base := re.sub(pattern, "", column)) != column:
            return added + _meaning(meanings, table, base)
    raise KeyError(column)


def dictionary_rows(tables: Mapping[str, Iterable[str]], own: Iterable[str]) -> Iterator[dict[str, str]]:
    meanings = read_yaml(Path(__file__).with_name("dictionary.yaml"))
    for table, columns in tables.items():
        for column in columns:
            unit = next((unit for pattern, unit in UNITS.items() if re.fullmatch(pattern, column)), "")
            yield {
                "table": f"{table}.csv",
                "column": column,
                "unit": unit,
                "meaning": _meaning(meanings, table, column),
            }
    yield from ({"table": "summary.csv", "column": column, "meaning": "Copied from --table."} for column in own)
