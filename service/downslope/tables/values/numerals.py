"""This module reads numbers and times of day as people write them.

A number may have either decimal mark, grouped digits, an accountant's minus, a currency sign or %.
"""

import re
import unicodedata
from collections.abc import Iterable

DECIMAL_MARKS = (".", ",")
CURRENCY = re.compile(r"R\$|US\$|[$€£¥₹₩₽₺]")
CLOCKS = {
    "hours_minutes": "seconds",
    "minutes_seconds": "seconds",
    "sixtieths": "minutes if its times are hours and minutes, and as seconds if they are minutes "
    "and seconds",
}
"""The notations of a time, each with the unit that it gives. They differ on two parts, as 12:30."""

_INFINITY = re.compile(r"[+-]?(inf|infinity)", re.IGNORECASE)
_WITH_UNIT = re.compile(
    r"[+−-]?\d[\d.,\s]*+([^\d\s.,:/_-][^\d]{0,11}(?:(?<=m)[23])?)"  # 12 kg
    r"|([^\W\d_]{1,3}\.?|[<>~≈≤≥])\s[+−-]?\d[\d.,\s]*"  # EUR 3
)
_PLURAL_UNITS = ("years", "months", "weeks", "days", "hours", "minutes", "seconds")
_CLOCK = re.compile(
    r"(?P<sign>-?)(?:(?P<days>\d{1,9}) days?,? \+?)?"
    r"(?P<parts>\d{1,9}(?::[0-5]\d){1,2}(?:[.,]\d+)?) ?(?:(?P<half>[ap])\.?m\.?)?",
    re.ASCII | re.IGNORECASE,
)
_GROUPED_BY_POINTS = re.compile(r"[€₺]|R\$|EUR|kr")
"""The currencies in which a thousand is usually written as 1.000."""
_PADDED = re.compile(r"\n(0\d{2,20})\n", re.ASCII)


def _numeral(mark: str, group: str) -> re.Pattern[str]:
    """Return the pattern of a number with this decimal mark, and this mark between thousands."""
    grouped = rf"[1-9]\d{{0,2}}(?P<group>[{group} '’])\d{{3}}(?:(?P=group)\d{{3}})*"
    if group == ",":
        grouped += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # In India, ten million is 1,00,00,000.
    return re.compile(
        rf"[+-]?(?:(?:\d++|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?",
        re.ASCII,
    )


_NUMERALS = {".": _numeral(".", ","), ",": _numeral(",", ".")}
_TO_PYTHON = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}
_PLAIN_SIGNS = str.maketrans({"−": "-", "–": "-", "∞": "inf"})
_SUPERSCRIPTS = re.compile("[²³¹⁰-₉①-⓿]")


def read_number(text: str, mark: str) -> float | None:
    """Return the correctly rounded value of a trimmed cell, or None if it is no number.

    `mark` is the decimal mark.
    """
    numeral = _NUMERALS[mark]
    if not numeral.fullmatch(text):
        text = _undecorated(text)
        if text.endswith("%"):
            text = text[:-1].rstrip() + "e-2"
        if _INFINITY.fullmatch(text):
            return float(text)
        if not numeral.fullmatch(text):
            return None
    return float(text.translate(_TO_PYTHON[mark]))


def _undecorated(text: str) -> str:
    """Return a number in plain digits, without a currency sign, and with any minus in front."""
    # NFKC makes full-width digits and no-break spaces plain, but would also make 102 of 10².
    if not text.isascii() and not _SUPERSCRIPTS.search(text):
        text = unicodedata.normalize("NFKC", text).translate(_PLAIN_SIGNS)
    if currency := CURRENCY.search(text):
        before, _, after = text.partition(currency[0])
        if not (before.strip("(+- ") and after.strip(")- ")):  # It must not be amid the digits.
            text = before.strip() + after.strip()
    if text.startswith("(") and text.endswith(")"):
        return "-" + text[1:-1].strip()
    if text.endswith("-"):
        return "-" + text[:-1].strip()
    return text


def read_clock(text: str, notation: str) -> float | None:
    """Return a duration or a time of day in the unit that `CLOCKS` gives, or None if it is none."""
    match = _CLOCK.fullmatch(text)
    if not match:
        return None
    parts = list(map(float, match["parts"].replace(",", ".").split(":")))
    if len(parts) == 2:
        parts = [*parts, 0] if notation == "hours_minutes" else [0, *parts]
    hours, minutes, seconds = parts
    if match["half"]:
        hours = to_24_hours(int(hours), match["half"])
    seconds += 3600 * hours + 60 * minutes
    if match["days"]:  # Python writes a negative duration as whole days back and a time forward.
        return 86400 * int(match["sign"] + match["days"]) + seconds
    if match["sign"]:
        return -seconds
    return seconds


def to_24_hours(hour: int, half: str) -> int:
    """Return the hour of the day. `half` is the first letter of "am" or "pm", in either case."""
    if half in "pP":
        return hour % 12 + 12
    return hour % 12


def clock_notation(texts: Iterable[str]) -> str:
    """Return the one of `CLOCKS` that the times of two parts prove, or else "sixtieths"."""
    short = "".join(text for text in texts if text.count(":") == 1).lower()
    if not short or "m" in short:  # Only hours take "am" or "pm".
        return "hours_minutes"
    if "." in short:  # Only seconds take decimals.
        return "minutes_seconds"
    return "sixtieths"


def singular(text: str) -> str:
    """Return the text with a final unit of time in the singular, so "2 years" as "2 year"."""
    if text.endswith(_PLURAL_UNITS):
        return text[:-1]
    return text


def unit_of(text: str) -> str | None:
    """Return the unit in a cell such as "12 kg" or "EUR 3", in the singular, if it has one."""
    match = _WITH_UNIT.fullmatch(singular(text))
    return match and (match[1] or match[2])


def currency_of(text: str) -> str:
    """Return the currency sign in a text, or "" if it has none."""
    if match := CURRENCY.search(text):
        return match[0].removeprefix("US")
    return ""


def first_padded(texts: Iterable[str]) -> str | None:
    """Return the first whole number of three or more digits that has a leading zero, if any."""
    match = _PADDED.search("\n".join(["", *texts, ""]))
    return match and match[1]


def may_group_by_points(texts: list[str], unit: str = "") -> bool:
    """Return whether numbers that all have three digits after any point may be thousands.

    They may in a currency that is written so. They also may beside large whole numbers, since
    whoever writes 1.200 for 1.2 would not write 950 without decimals.
    """
    if _GROUPED_BY_POINTS.search(unit + "".join(texts)):
        return True
    sizes = {text: abs(read_number(text, ".") or 0) for text in texts}
    whole = max((size for text, size in sizes.items() if "." not in text), default=0)
    return whole >= 50 and any(
        text.endswith("0") or sizes[text] < whole / 10 for text in texts if "." in text
    )
