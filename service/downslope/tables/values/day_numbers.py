"""Dates that were saved as numbers: a spreadsheet's 43861, 20200131, or 202001 for a month."""

import re
from dataclasses import replace

import numpy as np

from downslope.errors import InvalidInputError
from downslope.tables.grid import Grid
from downslope.tables.table import Column, Floats
from downslope.wording import quoted

#: Each convention, in words.
DAY_NUMBERS = {"serial": "a spreadsheet's serial numbers", "yyyymmdd": "YYYYMMDD", "yyyymm": "YYYYMM"}

_SERIAL_OF_1970 = 25_569
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")
_DATE_NAME = re.compile(
    r"(?<!to )\b(dates?|datetime|timestamp|datum|fecha|dob|日付|日期)\b|^(day|week|month)$| (at|on)$"
)
_EVENT_NAME = re.compile(r"[a-z]{2,}[^e]ed|sold|paid|sent|born|start|end|due|when|time|period", re.IGNORECASE)
_FEWEST_UNNAMED = 5


def with_dates(grid: Grid, at: int, column: Column, form: str | None, least: float, greatest: float) -> Column | None:
    """The column as dates, converted in place, or with the doubt that it may be. None if it holds plain numbers."""
    values, name = grid.numbers[at], quoted(column.name)
    convention, proven = (form, True) if form else _day_convention(column.name, values, least, greatest)
    if convention is None:
        return None
    if convention not in DAY_NUMBERS or (np.isnan(days := days_of(values, convention)) > np.isnan(values)).any():
        raise InvalidInputError(f"Column {name} has numbers that are not {form}. Change read_as, or leave it out.")
    if proven:
        values[:] = days
        note = f"Column {name} is read as dates that were saved as {DAY_NUMBERS[convention]}."
        return replace(column, type="date", convention=convention, notes=(note,))
    reason = f"Column {name} may hold dates saved as {DAY_NUMBERS[convention]}: {least:.10g} to {greatest:.10g}."
    forms = {"they are dates": convention, "they are amounts": "number"}
    readings = {meaning: {"read_as": [f"{column.name}:{form}"]} for meaning, form in forms.items()}
    rewrite = "Write dates as YYYY-MM-DD. If they are amounts, divide them by 1000." if grid.pointer else ""
    return replace(column, doubts=(*column.doubts, grid.doubt("ambiguous_type", reason, None, readings, rewrite)))


def _day_convention(name: str, values: Floats, least: float, greatest: float) -> tuple[str | None, bool]:
    """How the numbers may be dates, and whether that is proven. Only a name can tell serial numbers from amounts."""
    named = _DATE_NAME.search(_WORD_START.sub(" ", name).lower()) is not None
    if named and least >= 10_000 and 30_000 <= greatest < 55_000:  # From 1927 on, and the latest from 1982 to 2050.
        return "serial", True
    if least >= 36_526 and greatest < 50_000 and _EVENT_NAME.fullmatch(name):  # 2000 to 2036.
        return "serial", False
    for convention, year in (("yyyymmdd", 10_000), ("yyyymm", 100)):
        if least >= 1900 * year and greatest < 2101 * year:
            distinct = np.unique(values[~np.isnan(values)])
            # Until the last two digits start again, the numbers are as evenly spaced as the dates would be.
            if (named or least // 100 < greatest // 100) and not np.isnan(days_of(distinct, convention)).any():
                return convention, named or len(distinct) >= _FEWEST_UNNAMED
    return None, False


def days_of(values: Floats, convention: str) -> Floats:
    """Days since 1970-01-01, or NaN for a number that is no date."""
    if convention == "serial":
        return values - _SERIAL_OF_1970
    if convention == "yyyymm":
        values = np.where(values == np.floor(values), 100 * values.clip(0, 10**6) + 1, 0)
    digits = np.where((values >= 1000_00_00) & (values <= 9999_99_99), values, 0).astype(np.int64)
    year, month, day = digits // 10_000, digits // 100 % 100, digits % 100
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    valid = (digits == values) & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return np.where(valid, days.astype(np.float64), np.nan)
