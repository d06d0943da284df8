"""Numbers as people write them: either decimal mark, grouped digits, accountants' negatives, a currency sign, %."""

import re
import unicodedata
from collections.abc import Iterable

DECIMAL_MARKS = (".", ",")
CURRENCY = re.compile(r"R\$|US\$|[$€£¥₹₩₽₺]")
#: The ways to read a time or a duration, each with the unit that it gives. They differ on two parts, as in 12:30.
CLOCKS = {
    "hours_minutes": "seconds",
    "minutes_seconds": "seconds",
    "sixtieths": "minutes if its times are hours and minutes, and as seconds if they are minutes and seconds",
}

_INFINITY = re.compile(r"[+-]?(inf|infinity)", re.IGNORECASE)
_WITH_UNIT = re.compile(
    r"[+−-]?\d[\d.,\s]*+([^\d\s.,:/_-][^\d]{0,11}(?:(?<=m)[23])?)|([^\W\d_]{1,3}\.?|[<>~≈≤≥])\s[+−-]?\d[\d.,\s]*"
)
_CLOCK = re.compile(
    r"(?P<minus>-)?(?:(?P<days>\d{1,9}) days?,? \+?)?(?P<parts>\d{1,9}(?::[0-5]\d){1,2}(?:[.,]\d+)?)"
    r" ?(?:(?P<half>[ap])\.?m\.?)?",
    re.ASCII | re.IGNORECASE,
)
_GROUPED_BY_POINTS = re.compile(r"[€₺]|R\$|EUR|kr")
_PADDED = re.compile(r"\n(0\d{2,20})\n", re.ASCII)


def _numeral(mark: str, group: str) -> re.Pattern[str]:
    western = rf"[1-9]\d{{0,2}}(?P<group>[{group} '’])\d{{3}}(?:(?P=group)\d{{3}})*"
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if group == "," else ""
    return re.compile(
        rf"[+-]?(?:(?:\d++|{western}{indian})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?",
        re.ASCII,
    )


_NUMERALS = {".": _numeral(".", ","), ",": _numeral(",", ".")}
_TO_PYTHON = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}
_SUPERSCRIPTS = re.compile("[²³¹⁰-₉①-⓿]")


def read_number(text: str, mark: str) -> float | None:
    """The correctly rounded value of a trimmed cell whose decimal mark is `mark`, or None if it is no number."""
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


def read_clock(text: str, notation: str) -> float | None:
    """A duration, or the time since midnight, in the unit that `CLOCKS` gives."""
    if not (match := _CLOCK.fullmatch(text)):
        return None
    parts = [float(part) for part in match["parts"].replace(",", ".").split(":")]
    if len(parts) == 2:
        parts = [*parts, 0] if notation == "hours_minutes" else [0, *parts]
    hours = parts[0] % 12 + 12 * (match["half"].lower() == "p") if match["half"] else parts[0]
    seconds, sign = 3600 * hours + 60 * parts[1] + parts[2], -1 if match["minus"] else 1
    # Python writes a negative duration as whole days back and a time forward.
    return sign * 86400 * int(match["days"]) + seconds if match["days"] else sign * seconds


def clock_notation(texts: list[str]) -> str:
    """The one of `CLOCKS` that the texts prove, or else "sixtieths"."""
    short = "".join(text for text in texts if text.count(":") == 1).lower()
    return (
        "hours_minutes"
        if not short or "m" in short
        else "minutes_seconds"
        if "." in short
        else "sixtieths"
    )


def singular(text: str) -> str:
    return (
        text[:-1]
        if text.endswith(("years", "months", "weeks", "days", "hours", "minutes", "seconds"))
        else text
    )


def unit_of(text: str) -> str | None:
    """The unit in a cell such as `12 kg` or `EUR 3`. That of `2 years` is `year`."""
    match = _WITH_UNIT.fullmatch(singular(text))
    return (match[1] or match[2]) if match else None


def currency_of(text: str) -> str:
    """Its sign, if it has one."""
    return found[0].removeprefix("US") if (found := CURRENCY.search(text)) else ""


def first_padded(texts: Iterable[str]) -> str | None:
    """The first whole number of three or more digits that has a leading zero."""
    match = _PADDED.search("\n".join(["", *texts, ""]))
    return match[1] if match else None


def may_group_by_points(texts: list[str], unit: str = "") -> bool:
    """Whether numbers that all have three digits after any point may be thousands.

    They may in a currency that is written so, or beside whole numbers: who writes 1.200 for 1.2 does not write 950.
    """
    sizes = {text: abs(read_number(text, ".") or 0) for text in texts}
    whole = max((size for text, size in sizes.items() if "." not in text), default=0)
    odd = (text.endswith("0") or sizes[text] < whole / 10 for text in texts if "." in text)
    return _GROUPED_BY_POINTS.search(unit + "".join(texts)) is not None or (
        whole >= 50 and any(odd)
    )


def _undecorated(text: str) -> str:
    # Compatibility forms turn full-width digits and no-break spaces into plain ones, but would also make 102 of 10².
    if not text.isascii() and not _SUPERSCRIPTS.search(text):
        text = (
            unicodedata.normalize("NFKC", text)
            .replace("−", "-")
            .replace("–", "-")
            .replace("∞", "inf")
        )
    if (sign := CURRENCY.search(text)) and not (
        text[: sign.start()].strip("(+- ") and text[sign.end() :].strip(")- ")
    ):
        text = text[: sign.start()].strip() + text[sign.end() :].strip()
    if text.startswith("(") and text.endswith(")"):
        return "-" + text[1:-1].strip()
    return "-" + text[:-1].strip() if text.endswith("-") else text
