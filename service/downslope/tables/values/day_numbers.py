"""This module reads dates that were saved as numbers.

A serial is a spreadsheet's count of days, such as 43861. A stamp has the digits of a date, such as
20200131, or 202001 for a month or a week.
"""

import re

import numpy as np

from downslope.errors import InvalidInputError
from downslope.tables.doubts import read_as
from downslope.tables.draft import Draft
from downslope.tables.table import Floats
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
DAY_NUMBERS = {"serial": "a spreadsheet's serial numbers"} | {
    stamp: stamp.upper() for stamp in _STAMPS
}
"""Each way to save a date as a number, with its name in messages."""

_SERIAL_OF_1970 = 25_569
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")
_DATE_NAME = re.compile(
    r"(?<!to )\b(dates?|datetime|timestamp|datum|fecha|dob|日付|日期)\b"
    r"|^(day|week|month)$| (at|on)$"
)
"""A column's name that says it holds dates, such as "created at" but not "year to date"."""
_EVENT_NAME = re.compile(
    r"[a-z]{2,}[^e]ed|sold|paid|sent|born|start|end|due|when|time|period", re.IGNORECASE
)
"""A column's name that would suit dates and amounts alike, such as "shipped"."""
_FEWEST_UNNAMED = 5
"""So many different valid stamps prove themselves, without a name that says they are dates."""


def read_day_numbers(draft: Draft, least: float, greatest: float) -> bool:
    """Return whether a numeric column, whose extremes are given, may hold dates.

    If it is proven to, it is converted. If it only may, it gets a doubt.
    """
    values = draft.numbers
    name = quoted(draft.name)
    convention = draft.form
    proven = True
    if not convention:
        convention, proven = day_convention(draft.name, values, least, greatest)
    if not convention:
        return False
    if (
        convention not in DAY_NUMBERS
        or (np.isnan(days := days_of(values, convention)) & ~np.isnan(values)).any()
    ):
        raise InvalidInputError(
            f"Column {name} has numbers that are not {draft.form}. Change read_as, or leave it out."
        )
    if proven:
        values[:] = days
        draft.update(type="date", convention=convention)
        draft.note(f"Column {name} is read as dates that were saved as {DAY_NUMBERS[convention]}.")
    else:
        draft.doubt(
            "ambiguous_type",
            f"Column {name} may hold dates saved as {DAY_NUMBERS[convention]}: {least:.10g} to "
            f"{greatest:.10g}.",
            read_as(draft.name, {"they are dates": convention, "they are amounts": "number"}),
            "In the data, write dates as YYYY-MM-DD.",
            inline="If they are amounts, divide them by 1000.",
        )
    return True


def day_convention(
    name: str, values: Floats, least: float, greatest: float
) -> tuple[str | None, bool]:
    """Return which of `DAY_NUMBERS` a column may hold, if any, and whether that is proven."""
    named = bool(_DATE_NAME.search(_WORD_START.sub(" ", name).lower()))
    # Only a name can tell serials from amounts. These start in 1927, and end in 1982 to 2050.
    if named and least >= 10_000 and 30_000 <= greatest < 55_000:
        return "serial", True
    if least >= 36_526 and greatest < 50_000 and _EVENT_NAME.fullmatch(name):  # 2000 to 2036.
        return "serial", False

    weekly = bool(re.search("week|wk", name, re.IGNORECASE))
    for stamp in _STAMPS:
        one_year = 10 ** (len(stamp) - 4)
        one_cycle = 100  # The last two digits start again after this much.
        if stamp == "yyyy.mm":
            one_year = one_cycle = 1
        if not 1900 * one_year <= least <= greatest < 2101 * one_year:
            continue
        # Plain years are common, and this rules them out without a pass over them.
        if (stamp == "yyyy.mm" and not least % 1) or (stamp == "yyyymm" and weekly):
            continue
        distinct = np.unique(values[~np.isnan(values)])
        if np.isnan(days_of(distinct, stamp)).any():
            continue
        # Within one cycle the numbers are as evenly spaced as the dates, so both fit alike.
        starts_again = least // one_cycle < greatest // one_cycle
        if stamp != "yyyyww":
            if named or starts_again:
                return stamp, named or len(distinct) >= _FEWEST_UNNAMED
        # Half of all numbers are valid weeks, so only a run of them stands out.
        elif weekly or (starts_again and np.mean(np.diff(distinct) == 1) >= 0.5):
            return stamp, weekly
    return None, False


def days_of(values: Floats, convention: str) -> Floats:
    """Return serials or stamps as days since 1970-01-01, with NaN for a number that is no date."""
    if convention == "serial":
        return values - _SERIAL_OF_1970
    if convention == "yyyy.mm":
        return days_of(np.round(100 * values.clip(0, 10**4), 6), "yyyymm")
    length = len(convention)
    valid = (values == np.floor(values)) & (values >= 10 ** (length - 1)) & (values < 10**length)
    # Zeros pad each stamp to the 14 digits of yyyymmddhhmmss.
    digits = np.where(valid, values, 0).astype(np.int64) * 10 ** (14 - length)
    month, day, hour, minute, second = (digits // 10**place % 100 for place in (8, 6, 4, 2, 0))
    years = (digits // 10**10 - 1970).astype("datetime64[Y]")
    if convention == "yyyyww":  # This gives the Monday of the ISO week. January 4 is in week 1.
        week = month
        january_4 = years + np.timedelta64(3, "D")
        mondays = np.busday_offset(january_4, week - 1, roll="backward", weekmask="Mon")
        return np.where(valid & (week >= 1) & (week <= 53), mondays.astype(np.float64), np.nan)
    if convention == "yyyymm":
        day = day + 1
    months = years + (month - 1).astype("timedelta64[M]")
    days = months + (day - 1).astype("timedelta64[D]")
    valid &= (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    valid &= (hour <= 24) & (minute < 60) & (second < 60)
    seconds = 3600 * hour + 60 * minute + second
    return np.where(valid, days.astype(np.float64) + seconds / 86_400, np.nan)
