"""A user's own reference values for CIMT."""

from collections import defaultdict
from pathlib import Path

from carotid_marl.analysis.reference import Reference
from carotid_marl.errors import UsageError
from carotid_marl.scans.scan_table import row_sex
from carotid_marl.spreadsheet import Table

REQUIRED = ("age", "mean_mm", "sd_mm")


def read_reference(path: Path) -> Reference:
    """Rows without a sex hold for anyone."""
    table = Table(path, REQUIRED)
    rows: dict[str, list[tuple[float, float, float]]] = defaultdict(list)
    table.refuse_lookalikes((*REQUIRED, "sex"))
    for row in table:
        age, mean, sd = map(row.number, REQUIRED)
        if not (age >= 0 and 0 < sd < mean < 3):
            raise UsageError(f"{row.place}: needs an age, and a mean and a smaller SD in millimetres")
        if any(age == other[0] for other in rows[row_sex(row)]):
            raise UsageError(f"{row.place}: an earlier row has this age and sex")
        rows[row_sex(row)].append((age, mean, sd))
    if not rows:
        raise UsageError(f"{path} has no rows")
    return Reference(name=f"the table {path.name}", rows={sex: sorted(own) for sex, own in rows.items()})
