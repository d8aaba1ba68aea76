"""Dates as people type them."""

import re
from contextlib import suppress
from datetime import date, datetime

from carotid_marl.errors import UsageError
from carotid_marl.spreadsheet import Row

_TIME = re.compile(r"[ T,]+\d{1,2}:\d\d.*")
_PLAIN = (
    "%Y %m %d",
    "%Y%m%d",
    *(f"{form} {year}" for form in ("%d %b", "%d %B", "%b %d", "%B %d") for year in ("%Y", "%y")),
)
_ORDERS = {"day first": ("%d %m %Y", "%d %m %y"), "month first": ("%m %d %Y", "%m %d %y"), "year first": ("%y %m %d",)}


def _parsed(words: str, forms: tuple[str, ...]) -> date | None:
    for form in forms:
        with suppress(ValueError):
            if (found := datetime.strptime(words, form).date()).year >= 1900 and (" " in form or len(words) == 8):
                return found
    return None


def _readings(row: Row) -> dict[str, date]:
    """By the order of its parts. One that can be read only one way fits every order."""
    text = _TIME.sub("", row.text("date"))
    words = " ".join(re.findall(r"\d+|[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text.lower())))
    words = re.sub(r"\bsept\b", "sep", words)
    dotted = _ORDERS["day first"] * bool(re.fullmatch(r"\d+\. ?\d+\. ?\d{4}", text))  # Nobody puts the month first so.
    if plain := _parsed(words, _PLAIN + dotted):
        return dict.fromkeys(_ORDERS, plain)
    orders = [order for order in _ORDERS if order != "year first" or "-" in text]
    if found := {order: day for order in orders if (day := _parsed(words, _ORDERS[order]))}:
        return found
    raise UsageError(f"{row.place}: cannot read the date '{row.text('date')}'; write it like 2021-03-31")


def dates_by_line(rows: list[Row]) -> dict[int, str]:
    """In ISO 8601. A column has one order of day and month, so 31/03/2021 settles 01/03/2021."""
    readings = {row.line: (row, _readings(row)) for row in rows if row.text("date")}
    orders, dates = set(_ORDERS), {}
    for row, found in readings.values():
        if not (orders := orders & found.keys()):
            raise UsageError(
                f"{row.place}: '{row.text('date')}' has its day and month in another order than earlier rows"
            )
    for line, (row, found) in readings.items():
        day, *others = sorted({found[order] for order in orders})
        if others:
            raise UsageError(f"{row.place}: is '{row.text('date')}' {day} or {others[0]}? Write it like that")
        dates[line] = day.isoformat()
    return dates
