"""This module reads dates as days since 1970-01-01. A time with no zone is taken as UTC."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone

from downslope.tables.values.numerals import to_24_hours

DATE_ORDERS = ("dmy", "mdy", "ymd")
FIRST_YEAR = 1969
"""Two-digit years lie in the hundred years from this one, as in POSIX."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY = timedelta(days=1)
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:size]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)
}

_TIME = (
    r"(?:(?:t|,?\s+|\s+at\s+)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?P<half>[ap])?(?(half)\.?m\.?)"
    r"\s*(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?)?"
)
"""An optional time of day after a date, with an optional "am" or "pm" and an optional zone."""
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
_NAME = r"(?P<m>[a-z]{3,9})\.?"
_DAY_NUMBER = r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<y>\d{4}|\d\d)"

_MONTH_AND_NUMBER = re.compile(r"([a-z]{3,9})\.?[- ](\d\d?)|(\d\d?)[- ]([a-z]{3,9})", re.ASCII)
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.+Z-]*)?|\d{8}[T _]\d\d[\d:.+Z-]*")
_UNAMBIGUOUS = [
    re.compile(_WEEKDAY + pattern + _TIME, re.ASCII)
    for pattern in (
        r"(?P<y>\d{4})(?P<divider>[-/.])(?P<m>\d\d?|[a-z]{3,9})(?P=divider)(?P<d>\d\d?)",
        r"(?P<y>\d{4})年(?P<m>\d\d?)月(?P<d>\d\d?)日",
        rf"{_DAY_NUMBER}[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
        rf"{_NAME}[-/ ]{_DAY_NUMBER}(?:, ?|[-/ ]){_YEAR}",
        r"(?P<y>(?:1[6-9]|2[01])\d\d)[-/](?P<m>\d\d)",
        r"(?P<m>\d\d)/(?P<y>(?:1[6-9]|2[01])\d\d)",
        rf"{_NAME},?[- ](?P<y>\d{{4}})",
    )
]
"""The spellings that need no date order, such as 2024/1/31, 31 Jan 2024 and Jan 2024."""
_ALL_DIGITS = re.compile(
    rf"{_WEEKDAY}(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)"
    r"(?P<first>\d\d?)(?P<divider>[-/]|\. ?)(?P<middle>\d\d?)(?P=divider)(?P<last>\d{4}|\d\d)"
    rf"{_TIME}",
    re.ASCII,
)
"""The spellings that need a date order. The look-ahead keeps out versions, such as 1.2.10."""
_OFFSET = re.compile(
    r"(?::\d\d|\d{8}[t _]\d\d)[\d.,]*+\s*+(?:[ap]\.?m\.?)?\s*+(?:z|utc|gmt)?"
    r"([+-])(\d\d):?(\d\d)?:?(\d\d)?$",
    re.ASCII | re.IGNORECASE,
)


def utc_offset(cell: object) -> float:
    """Return how many seconds ahead of UTC a time is written, which is 0 if it has no zone."""
    if isinstance(cell, datetime):
        return (cell.utcoffset() or timedelta()).total_seconds()
    if not isinstance(cell, str) or not (match := _OFFSET.search(cell)):
        return 0.0
    sign, hours, minutes, seconds = match.groups("0")
    return int(sign + "1") * (3600.0 * int(hours) + 60 * int(minutes) + int(seconds))


def days_since_epoch(moment: date) -> float:
    """Return the days since 1970-01-01 UTC, with the time of day as a fraction."""
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    if not moment.tzinfo:
        moment = moment.replace(tzinfo=UTC)
    return (moment - _EPOCH) / _DAY


def write_date(days: float) -> str:
    """Return the ISO spelling of days since 1970-01-01, to the second."""
    try:
        moment = _EPOCH + timedelta(seconds=round(days * 86400))
    except OverflowError:
        return f"{days} days after 1970-01-01"
    return moment.isoformat()[:19].removesuffix("T00:00:00")


def read_date(text: str, order: str, notation: str = "") -> float | None:
    """Return a trimmed cell as days since 1970-01-01, or None if it is no date.

    `order` matters only to spellings like 03/04/2020. `notation` may give the century of two-digit
    years, as "years_from_1930" does, or make Jan-01 a day of some year, as "days_of_2024" does.
    """
    # This is the usual spelling in long files, and the library reads it five times faster.
    if _ISO.fullmatch(text):
        with suppress(ValueError):
            return days_since_epoch(datetime.fromisoformat(text))
    text = text.lower()
    kind, _, year = notation.rpartition("_")
    first_year = FIRST_YEAR
    if kind == "years_from":
        first_year = int(year)
    if pair := month_and_number(text):
        month, number = pair
        text = f"{month} {number} {year}" if kind == "days_of" else f"{month} 1 {number:02}"
    for pattern in _UNAMBIGUOUS:
        if match := pattern.fullmatch(text):
            return _days(match.groupdict(""), first_year)
    if order and (match := _ALL_DIGITS.fullmatch(text)):
        parts = dict(zip(order, match.group("first", "middle", "last"), strict=True))
        return _days(match.groupdict("") | parts, first_year)
    return None


def _days(parts: dict[str, str], first_year: int) -> float | None:
    """Return the days since 1970-01-01 for the groups of a pattern, or None if they are invalid."""
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        year = first_year + (year - first_year) % 100
    month = _MONTHS.get(parts["m"]) or parts["m"]
    day = int(parts.get("d", 1))
    hour = int(parts["hour"] or 0)
    minute = int(parts["minute"] or 0)
    second = float(parts["second"].replace(",", ".") or 0)
    if len(parts["y"]) == 1 or second >= 61 or (parts["half"] and hour > 12):
        return None
    if parts["half"]:
        hour = to_24_hours(hour, parts["half"])
    offset = timedelta(hours=int(parts["zone_hours"] or 0), minutes=int(parts["zone_minutes"] or 0))
    if parts["sign"] == "-":
        offset = -offset
    try:
        moment = datetime(year, int(month), day, hour, minute, tzinfo=timezone(offset))
        return days_since_epoch(moment + timedelta(seconds=second))
    except (ValueError, OverflowError):
        return None


def month_and_number(text: str) -> tuple[str, int] | None:
    """Return the parts of Jan-01 or 01-Jan, or None for any other text.

    A spreadsheet shows a month of some year in this way, and also a day of some month.
    """
    if match := _MONTH_AND_NUMBER.fullmatch(text.lower()):
        return match[1] or match[4], int(match[2] or match[3])
    return None


def needs_order(text: str) -> bool:
    """Return whether a text is a date like 03/04/2020, whose value depends on the date order."""
    return bool(_ALL_DIGITS.fullmatch(text.lower()))


def usual_orders(text: str) -> tuple[str, ...]:
    """Return the orders in which people really write a date that is punctuated like this one."""
    if match := _ALL_DIGITS.fullmatch(text.lower()):
        return {".": ("dmy",), "/": ("dmy", "mdy")}.get(match["divider"][0], DATE_ORDERS)
    return DATE_ORDERS
