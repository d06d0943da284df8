"""Dates that were saved as numbers: a spreadsheet's 43861, 20200131, or 202001 for a month or a week."""

import re
from dataclasses import replace

import numpy as np

from downslope.errors import InvalidInputError
from downslope.tables.doubts import read_as
from downslope.tables.grid import Grid
from downslope.tables.table import Column, Floats
from downslope.wording import quoted

_STAMPS = (
    "yyyymm",
    "yyyy.mm",
    "yyyyww",
    "yyyymmdd",
    "yyyymmddhh",
    "yyyymmddhhmm",
    "yyyymmddhhmmss",
)
#: Each convention, in words.
DAY_NUMBERS = {"serial": "a spreadsheet's serial numbers"} | {
    stamp: stamp.upper() for stamp in _STAMPS
}

_SERIAL_OF_1970 = 25_569
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")
_DATE_NAME = re.compile(
    r"(?<!to )\b(dates?|datetime|timestamp|datum|fecha|dob|日付|日期)\b|^(day|week|month)$| (at|on)$"
)
_EVENT_NAME = re.compile(
    r"[a-z]{2,}[^e]ed|sold|paid|sent|born|start|end|due|when|time|period", re.IGNORECASE
)
_FEWEST_UNNAMED = 5


def with_dates(
    grid: Grid, at: int, column: Column, form: str | None, least: float, greatest: float
) -> Column | None:
    """The column as dates, converted in place, or with the doubt that it may be. None if it holds plain numbers."""
    values, name = grid.numbers[at], quoted(column.name)
    convention, proven = (
        (form, True) if form else day_convention(column.name, values, least, greatest)
    )
    if convention is None:
        return None
    if (
        convention not in DAY_NUMBERS
        or (np.isnan(days := days_of(values, convention)) > np.isnan(values)).any()
    ):
        raise InvalidInputError(
            f"Column {name} has numbers that are not {form}. Change read_as, or leave it out."
        )
    if proven:
        values[:] = days
        note = f"Column {name} is read as dates that were saved as {DAY_NUMBERS[convention]}."
        return replace(column, type="date", convention=convention, notes=(note,))
    reason = f"Column {name} may hold dates saved as {DAY_NUMBERS[convention]}: {least:.10g} to {greatest:.10g}."
    readings = read_as(column.name, {"they are dates": convention, "they are amounts": "number"})
    rewrite = "In the data, write dates as YYYY-MM-DD."
    if grid.pointer:
        rewrite += " If they are amounts, divide them by 1000."
    return column.doubting(grid.doubt("ambiguous_type", reason, None, readings, rewrite))


def day_convention(
    name: str, values: Floats, least: float, greatest: float
) -> tuple[str | None, bool]:
    """How the numbers may be dates, and whether that is proven. Only a name can tell serial numbers from amounts."""
    named = _DATE_NAME.search(_WORD_START.sub(" ", name).lower()) is not None
    if (
        named and least >= 10_000 and 30_000 <= greatest < 55_000
    ):  # From 1927 on, and the latest from 1982 to 2050.
        return "serial", True
    if least >= 36_526 and greatest < 50_000 and _EVENT_NAME.fullmatch(name):  # 2000 to 2036.
        return "serial", False
    weekly = re.search("week|wk", name, re.IGNORECASE) is not None
    for stamp in _STAMPS[weekly:]:
        year = 1 if stamp == "yyyy.mm" else 10 ** (len(stamp) - 4)
        if not 1900 * year <= least <= greatest < 2101 * year:
            continue
        if (
            year == 1 and not least % 1
        ):  # Plain years are common, and are ruled out without a pass over them.
            continue
        distinct = np.unique(values[~np.isnan(values)])
        if np.isnan(days_of(distinct, stamp)).any():
            continue
        # Until the last two digits start again, the numbers are as evenly spaced as the dates would be.
        starts_again = int(least) < int(greatest) if year == 1 else least // 100 < greatest // 100
        if (
            stamp == "yyyyww"
        ):  # Half of all numbers are valid weeks, so only a run of them stands out.
            if weekly or (starts_again and np.mean(np.diff(distinct) == 1) >= 0.5):
                return stamp, weekly
        elif named or starts_again:
            return stamp, named or len(distinct) >= _FEWEST_UNNAMED
    return None, False


def days_of(values: Floats, convention: str) -> Floats:
    """Days since 1970-01-01, or NaN for a number that is no date."""
    if convention == "serial":
        return values - _SERIAL_OF_1970
    if convention == "yyyy.mm":
        return days_of(np.round(100 * values.clip(0, 10**4), 6), "yyyymm")
    whole = (
        (values == np.floor(values))
        & (values >= 10 ** (len(convention) - 1))
        & (values < 10 ** len(convention))
    )
    digits = np.where(whole, values, 0).astype(np.int64) * 10 ** (14 - len(convention))
    month, day, hour, minute, second = (digits // 10**place % 100 for place in (8, 6, 4, 2, 0))
    years = (digits // 10**10 - 1970).astype("datetime64[Y]")
    if convention == "yyyyww":  # The Monday of the ISO week. The first week is that of January 4.
        mondays = np.busday_offset(
            years + np.timedelta64(3, "D"), month - 1, roll="backward", weekmask="Mon"
        )
        return np.where(whole & (month >= 1) & (month <= 53), mondays.astype(np.float64), np.nan)
    months = years + (month - 1).astype("timedelta64[M]")
    days = months + (day - (convention != "yyyymm")).astype("timedelta64[D]")
    valid = whole & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    valid &= (hour <= 24) & (minute < 60) & (second < 60)
    return np.where(
        valid, days.astype(np.float64) + (3600 * hour + 60 * minute + second) / 86_400, np.nan
    )
