"""Dates that were saved as numbers: a spreadsheet's 43861, or 20200131."""

import re

import numpy as np

from downslope.tables.table import Floats

#: Each convention, in words.
DAY_NUMBERS = {"serial": "a spreadsheet's serial numbers", "yyyymmdd": "YYYYMMDD"}

_SERIAL_OF_1970 = 25_569
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")
_DATE_NAME = re.compile(
    r"(?<!to )\b(dates?|datetime|timestamp|datum|fecha|dob|日付|日期)\b|^(day|week|month)$| (at|on)$"
)
_EVENT_NAME = re.compile(r"[a-z]{2,}[^e]ed|sold|paid|sent|born|start|end|due|when|time|period", re.IGNORECASE)
_FEWEST_UNNAMED = 5


def day_convention(name: str, values: Floats, least: float, greatest: float) -> str | None:
    """How a numeric column holds dates, if it does. Only a name can tell serial numbers from amounts."""
    named = _DATE_NAME.search(_WORD_START.sub(" ", name).lower())
    if named and least >= 10_000 and 30_000 <= greatest < 55_000:  # From 1927 on, and the latest from 1982 to 2050.
        return "serial"
    if least >= 1900_01_01 and greatest <= 2100_12_31:
        distinct = np.unique(values[~np.isnan(values)])
        # One number in 27 is a date by chance, but a run of order numbers may pass for the days of one month.
        unlikely = len(distinct) >= _FEWEST_UNNAMED and greatest - least > 31
        if (named or unlikely) and not np.isnan(days_of(distinct, "yyyymmdd")).any():
            return "yyyymmdd"
    return None


def may_be_serial(name: str, least: float, greatest: float) -> bool:
    """Whether the name, such as "shipped", suits a date as well as an amount, and all values are recent dates."""
    return least >= 36_526 and greatest < 50_000 and _EVENT_NAME.fullmatch(name) is not None  # 2000 to 2036.


def days_of(values: Floats, convention: str) -> Floats:
    """Days since 1970-01-01, or NaN for a number that is no date."""
    if convention == "serial":
        return values - _SERIAL_OF_1970
    digits = np.where((values >= 1000_00_00) & (values <= 9999_99_99), values, 0).astype(np.int64)
    year, month, day = digits // 10_000, digits // 100 % 100, digits % 100
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    valid = (digits == values) & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return np.where(valid, days.astype(np.float64), np.nan)
