"""Users' text in messages: short, quoted, and with nothing in it that a terminal would obey."""

import re
import sys
from collections.abc import Sequence

LONGEST_QUOTE = 60
LONGEST_LIST = 8

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""The characters that a terminal obeys, with those that reverse the direction of text."""
_IN_ASCII = {"²": "2", "δ": "delta", "χ": "chi", "θ": "theta", "×": "x", "−": "-", "…": "..."}


def printable(text: str) -> str:
    r"""Return the text with each character that cannot be seen as an escape, such as `\x1b`."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def without_controls(text: str) -> str:
    """Return the text with only its control characters as escapes, for output that is data."""
    return _CONTROLS.sub(lambda found: printable(found[0]), text)


def for_console(text: str) -> str:
    """Return the text with what standard output cannot encode spelled out in ASCII, or escaped."""
    if text.isascii():
        return text
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    for symbol, spelling in _IN_ASCII.items():
        if not symbol.encode(encoding, errors="ignore"):
            text = text.replace(symbol, spelling)
    return text.encode(encoding, errors="backslashreplace").decode(encoding)


def quoted(text: str) -> str:
    """Return the text in quotation marks, printable and cut short."""
    shown = printable(text[: LONGEST_QUOTE + 1])
    if len(shown) > LONGEST_QUOTE:
        shown = shown[:LONGEST_QUOTE] + "…"
    return f'"{shown}"'


def listed(items: Sequence[str]) -> str:
    """Return the first few items with commas between them, and how many more there are."""
    shown = ", ".join(items[:LONGEST_LIST])
    if len(items) > LONGEST_LIST:
        return f"{shown} and {len(items) - LONGEST_LIST:,} more"
    return shown


def quoted_list(texts: Sequence[str]) -> str:
    return listed([quoted(text) for text in texts])


def counted(count: int, noun: str) -> str:
    """Return words such as "1 row" or "2,000 rows"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"
