"""Users' text inside messages: short, quoted, and with nothing in it that a terminal would obey."""

from collections.abc import Sequence

LONGEST_QUOTE = 60
LONGEST_LIST = 8


def printable(text: str) -> str:
    r"""Write control characters as escapes, such as `\x1b`."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def quoted(text: str) -> str:
    shown = printable(text[: LONGEST_QUOTE + 1])
    return f'"{shown}"' if len(shown) <= LONGEST_QUOTE else f'"{shown[:LONGEST_QUOTE]}…"'


def listed(items: Sequence[str]) -> str:
    more = len(items) - LONGEST_LIST
    return ", ".join(items[:LONGEST_LIST]) + (f" and {more:,} more" if more > 0 else "")


def quoted_list(texts: Sequence[str]) -> str:
    return listed([quoted(text) for text in texts])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
