"""CSV tables, as spreadsheets save them and as spreadsheets will open them."""

import csv
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from carotid_marl.errors import UsageError
from carotid_marl.files import replacing

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
TITLE_LINES = 30  # How far down the header may be.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL = re.compile(r"[-+]?\d*([.,])\d+")
_LENGTH, _PIXEL = "([mcuμ]m|(milli|centi|micro)met(er|re)s?|microns?)", "(px|pix|pixels?)"
_SPACING = (
    f"{_LENGTH}(per)?{_PIXEL}|{_PIXEL}(per)?{_LENGTH}|{_PIXEL}(size|width|height)|spacing|physicaldelta"
    f"|^(cf|(scale|calibration|conversion)(factor)?|resolution)(in)?{_LENGTH}?$"
)
# Other ways to write a column's name, in letters and digits alone.
_OTHER_NAMES = {
    "mm_per_px_x": f"^(?=.*({_SPACING}))(x|.*((?<!p)(?<!pi)x{_LENGTH}?$|across|lateral|horizontal|width))",
    "mm_per_px": _SPACING,
    "fps": "^fps|framerate|frames?(pers|(per)?sec(ond)?)$",
    "systolic_mmhg": "^(sbp|(bp)?sys(tolic)?(bp|(blood)?pressure)?)(mmhg)?$",
    "diastolic_mmhg": "^(dbp|(bp)?dia(stolic)?(bp|(blood)?pressure)?)(mmhg)?$",
    "subject": "^(patient|participant)(id|no|nr|number|code)?$",
    "sex": "^gender$",
    "age": "^age(in)?(y|yrs?|years?)$",
    "date": "^((scan|exam|visit|study)date|dateof(scan|exam|visit|study))$",
}


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).replace("/", "per"))


def _resembled(name: str, known: Collection[str]) -> str | None:
    letters, by_letters = _letters(name), {_letters(column): column for column in known}
    bare = re.sub("(id|no|nr|number|index|code|name)$", "", _letters(re.sub(r"[(\[].*", "", name)))
    matches = [
        *(by_letters[each] for each in (letters, bare) if each in by_letters),
        *(column for column, pattern in _OTHER_NAMES.items() if column in known and re.search(pattern, letters)),
        *(column for column in known if name and column.startswith(f"{name}_")),
        *(by_letters[match] for match in get_close_matches(letters, by_letters, 1, 0.8)),
    ]
    return next(iter(matches), None)


def _column_name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().lower())


class Row(NamedTuple):
    table: "Table"
    line: int
    cells: dict[str, str]

    @property
    def place(self) -> str:
        return f"{self.table.path}, row {self.line}"

    def text(self, column: str) -> str:
        value = self.cells.get(column, "").replace("\N{NO-BREAK SPACE}", " ").strip()
        return value[1:] if value[:1] == "'" and value[1:].startswith(FORMULA_STARTS) else value

    def number(self, column: str) -> float:
        """NaN for an empty cell."""
        text = self.cells.get(column, "").strip()
        if text in ("", "NA", "N/A", "n/a", "#N/A"):
            return math.nan
        mark = "," if "," in text else "."
        in_doubt = (mark == "," or self.table.delimiter != ",") and _MAYBE_THOUSANDS.fullmatch(text)
        if in_doubt and (self.table.decimal_marks or {"."}) != {mark}:
            raise UsageError(f"{self.place}: is the '{mark}' in {column} {text} a decimal mark? Write {text}0 if so")
        try:
            value = float(text.replace(",", ".").replace("−", "-"))
        except ValueError:
            value = math.inf
        if math.isinf(value):
            raise UsageError(f"{self.place}: {column} must be a number, not '{text}'")
        return value


class Table:
    """Takes commas, semicolons or tabs, decimal commas, a BOM, any letter case, empty rows and title rows."""

    def __init__(self, path: Path, required: Collection[str]) -> None:
        self.path = path
        nearest: list[str] = []
        for delimiter in ",;\t":
            self.delimiter = delimiter
            for line, cells in islice(self._lines(strict=False), TITLE_LINES):
                names = [_column_name(cell) for cell in cells]
                if set(required) <= set(names):
                    self._header_line, self.columns = line, names
                    self.headers = {name: cell.strip() for name, cell in zip(names, cells, strict=True) if name}
                    if repeated := [name for name in names if name and names.count(name) > 1]:
                        raise UsageError(f"{path}: the column '{repeated[0]}' is there twice")
                    return
                nearest = max(nearest, names, key=lambda found: len(set(required) & set(found)))
        raise UsageError(f"{path}: no header with the column {', '.join(n for n in required if n not in nearest)}")

    def refuse_lookalikes(self, known: Collection[str]) -> None:
        """Raises for a column that looks meant as a known one, since its values would go unused."""
        for name in self.columns:
            meant = None if name in known else _resembled(name, known)
            if meant and meant not in self.columns:
                raise UsageError(f"{self.path}: unknown column '{name}'; the nearest is '{meant}'")
            if meant and _letters(meant) == _letters(name):
                raise UsageError(f"{self.path}: the column '{meant}' is there twice, once as '{name}'")

    def _lines(self, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
        try:
            with self.path.open(encoding="utf-8-sig", newline="") as stream:
                reader = csv.reader(stream, delimiter=self.delimiter, skipinitialspace=True, strict=strict)
                yield from ((reader.line_num, cells) for cells in reader if "".join(cells).strip())
        except UnicodeError:
            raise UsageError(f"{self.path} is not UTF-8 text; save it as 'CSV UTF-8'") from None
        except csv.Error as error:
            raise UsageError(f"{self.path}, row {reader.line_num}: {error}") from error
        except OSError as error:
            raise UsageError(f"cannot read {self.path}: {error.strerror}") from error

    @cached_property
    def decimal_marks(self) -> set[str]:
        """Those in the numbers that can be read only one way."""
        cells = (cell.strip() for _, row in self._lines() for cell in row)
        return {
            match[1] for cell in cells if (match := _DECIMAL.fullmatch(cell)) and not _MAYBE_THOUSANDS.fullmatch(cell)
        }

    def __iter__(self) -> Iterator[Row]:
        for line, cells in self._lines():
            if line <= self._header_line:
                continue
            row = Row(self, line, dict(zip(self.columns, cells, strict=False)))
            if "".join(cells[len(self.columns) :]).strip():
                raise UsageError(
                    f"{row.place} has more cells than the header; put quotes around any '{self.delimiter}'"
                )
            yield row


def cell(value: Any) -> str:
    """One CSV cell. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.7g}"
    if isinstance(value, str):
        text = f"'{value}" if value.startswith(FORMULA_STARTS) else value
        return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
    if isinstance(value, tuple):
        return " ".join(map(cell, value))
    return "" if value is None else str(value).lower()


def csv_line(values: Iterable[Any]) -> str:
    return ",".join(map(cell, values)) + "\n"


def write_table(path: Path, columns: Collection[str], rows: Iterable[Mapping[str, Any]]) -> None:
    with replacing(path) as stream:
        stream.write(csv_line(columns))
        stream.writelines(csv_line(map(row.get, columns)) for row in rows)
