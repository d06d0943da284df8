"""Dates in their usual spellings, as days since 1970-01-01. A time with no zone is taken as UTC."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone

DATE_ORDERS = ("dmy", "mdy", "ymd")
#: Two-digit years lie in the hundred years from this one, as in POSIX.
FIRST_YEAR = 1969

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY = timedelta(days=1)
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:size]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)
}

_TIME = (
    r"(?:(?:t|,?\s+|\s+at\s+)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?\s*(?P<half>[ap])?"
    r"(?(half)\.?m\.?)\s*(?:z|utc|gmt)?(?:(?P<east>[+-]\d\d):?(?P<east_minutes>\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
_NAME = r"(?P<m>[a-z]{3,9})\.?"
_DAY_NUMBER = r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<y>\d{4}|\d\d)"

_MONTH_AND_NUMBER = re.compile(r"([a-z]{3,9})\.?[- ](\d\d?)|(\d\d?)[- ]([a-z]{3,9})", re.ASCII)
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.+Z-]*)?|\d{8}[T _]\d\d[\d:.+Z-]*")
_UNAMBIGUOUS = [
    re.compile(_WEEKDAY + pattern + _TIME, re.ASCII)
    for pattern in (
        r"(?P<y>\d{4})(?P<gap>[-/.])(?P<m>\d\d?|[a-z]{3,9})(?P=gap)(?P<d>\d\d?)",
        r"(?P<y>\d{4})年(?P<m>\d\d?)月(?P<d>\d\d?)日",
        rf"{_DAY_NUMBER}[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
        rf"{_NAME}[-/ ]{_DAY_NUMBER}(?:, ?|[-/ ]){_YEAR}",
        r"(?P<y>(?:1[6-9]|2[01])\d\d)[-/](?P<m>\d\d)",
        r"(?P<m>\d\d)/(?P<y>(?:1[6-9]|2[01])\d\d)",
        rf"{_NAME},?[- ](?P<y>\d{{4}})",
    )
]
# The look-ahead keeps version numbers, such as 1.2.10, out.
_ALL_DIGITS = re.compile(
    rf"{_WEEKDAY}(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)"
    rf"(?P<first>\d\d?)(?P<gap>[-/]|\. ?)(?P<middle>\d\d?)(?P=gap)(?P<last>\d{{4}}|\d\d){_TIME}",
    re.ASCII,
)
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
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) / _DAY


def write_date(days: float) -> str:
    """The ISO spelling, to the second."""
    try:
        return (
            (_EPOCH + timedelta(seconds=round(days * 86400)))
            .isoformat()[:19]
            .removesuffix("T00:00:00")
        )
    except OverflowError:
        return f"{days} days after 1970-01-01"


def read_date(text: str, order: str, notation: str = "") -> float | None:
    """The value of a trimmed cell, or None if it is no date.

    `order` matters only to spellings like 03/04/2020. `notation` is "years_from_1930", or "days_of_2024" for Jan-01.
    """
    if _ISO.fullmatch(
        text
    ):  # The usual spelling in long files, which the library reads five times faster.
        with suppress(ValueError):
            return days_since_epoch(datetime.fromisoformat(text))
    text = text.lower()
    kind, _, year = notation.rpartition("_")
    first_year = int(year) if kind == "years_from" else FIRST_YEAR
    if pair := month_and_number(text):
        text = f"{pair[0]} {pair[1]} {year}" if kind == "days_of" else f"{pair[0]} 1 {pair[1]:02}"
    for pattern in _UNAMBIGUOUS:
        if match := pattern.fullmatch(text):
            return _days(match.groupdict(), first_year)
    if order and (match := _ALL_DIGITS.fullmatch(text)):
        parts = dict(zip(order, match.group("first", "middle", "last"), strict=True))
        return _days(match.groupdict() | parts, first_year)
    return None


def month_and_number(text: str) -> tuple[str, int] | None:
    """Jan-01 or 01-Jan, which is how a spreadsheet shows a month of some year, and also a day."""
    match = _MONTH_AND_NUMBER.fullmatch(text.lower())
    return (match[1] or match[4], int(match[2] or match[3])) if match else None


def needs_order(text: str) -> bool:
    return _ALL_DIGITS.fullmatch(text.lower()) is not None


def usual_orders(text: str) -> tuple[str, ...]:
    """The orders in which people really write a date that is punctuated like this one."""
    match = _ALL_DIGITS.fullmatch(text.lower())
    return (
        {".": ("dmy",), "/": ("dmy", "mdy")}.get(match["gap"][0], DATE_ORDERS)
        if match
        else DATE_ORDERS
    )


def _days(parts: dict[str, str], first_year: int) -> float | None:
    year = int(parts["y"])
    if len(parts["y"]) <= 2:
        year = first_year + (year - first_year) % 100
    month = int(parts["m"]) if parts["m"].isdigit() else _MONTHS.get(parts["m"], 0)
    hour = int(parts["hour"] or 0)
    second = float((parts["second"] or "0").replace(",", "."))
    if len(parts["y"]) == 1 or second >= 61 or (parts["half"] and hour > 12):
        return None
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"] == "p" else 0)
    east = parts["east"] or "+00"
    try:
        zone = timezone(
            timedelta(hours=int(east), minutes=int(east[0] + (parts["east_minutes"] or "0")))
        )
        moment = datetime(
            year, month, int(parts.get("d", 1)), hour, int(parts["minute"] or 0), tzinfo=zone
        )
        return days_since_epoch(moment + timedelta(seconds=second))
    except (ValueError, OverflowError):
        return None
