"""Numbers as people write them: either decimal mark, grouped digits, accountants' negatives, a currency sign, %."""

import re
import unicodedata

DECIMAL_MARKS = (".", ",")
CURRENCY = re.compile(r"R\$|US\$|[$€£¥₹₩₽₺]")

_INFINITY = re.compile(r"[+-]?(inf|infinity)", re.IGNORECASE)
_WITH_UNIT = re.compile(r"[+−-]?\d[\d.,\s]*+([^\d\s.,:/_-][^\d]{0,11})|([^\W\d_]{1,3}\.?|[<>~≈≤≥])\s[+−-]?\d[\d.,\s]*")


def _numeral(mark: str, group: str) -> re.Pattern[str]:
    western = rf"[1-9]\d{{0,2}}(?P<group>[{group} '’])\d{{3}}(?:(?P=group)\d{{3}})*"
    indian = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if group == "," else ""
    return re.compile(rf"[+-]?(?:(?:\d++|{western}{indian})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?", re.ASCII)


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


def unit_of(text: str) -> str | None:
    """The unit in a cell such as `12 kg` or `EUR 3`."""
    match = _WITH_UNIT.fullmatch(text)
    return (match[1] or match[2]) if match else None


def _undecorated(text: str) -> str:
    # Compatibility forms turn full-width digits and no-break spaces into plain ones, but would also make 102 of 10².
    if not text.isascii() and not _SUPERSCRIPTS.search(text):
        text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-").replace("∞", "inf")
    if (sign := CURRENCY.search(text)) and not (text[: sign.start()].strip("(+- ") and text[sign.end() :].strip(")- ")):
        text = text[: sign.start()].strip() + text[sign.end() :].strip()
    if text.startswith("(") and text.endswith(")"):
        return "-" + text[1:-1].strip()
    return "-" + text[:-1].strip() if text.endswith("-") else text
