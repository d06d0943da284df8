"""Users' names as text that the fonts can show."""

import unicodedata
import warnings
from functools import cache

import matplotlib
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

from downslope.tables.wording import printable

LONGEST_NAME = 40
_FALLBACKS = (
    *("Noto Sans CJK JP", "Noto Sans Devanagari", "Noto Sans Bengali", "Noto Sans Tamil", "Noto Sans Thai"),
    *("Droid Sans Fallback", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI"),
)
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@cache
def font_families() -> list[str]:
    """matplotlib's own font, and those for other scripts that are installed."""
    installed = {font.name for font in fontManager.ttflist}
    return ["DejaVu Sans", *(family for family in _FALLBACKS if family in installed)]


@cache
def _drawable() -> frozenset[int]:
    fonts = (get_font(findfont(FontProperties(family=[family]))) for family in font_families())
    return frozenset(code for font in fonts for code in font.get_charmap())


def hush_missing_glyphs() -> None:
    """These warnings quote the user's text. They arise only in measuring an SVG's, which its viewer will draw.

    The filter is left in place, since `catch_warnings` would undo what other threads do meanwhile.
    """
    warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from|Matplotlib currently does not support")


def plain(text: str, longest: int = LONGEST_NAME) -> str:
    r"""One line of bounded length, with escapes such as `\x1b` for what cannot be shown.

    A long name loses its middle, since names often differ only at the end, as levels and powers do.
    """
    shown = printable("".join(" " if unicodedata.category(char) == "Zs" else char for char in text))
    if matplotlib.rcParams["savefig.format"] != "svg":
        shown = "".join(char if ord(char) in _drawable() else char.encode("unicode_escape").decode() for char in shown)
    tail = longest // 3
    return shown if len(shown) <= longest else f"{shown[: longest - tail - 1]}…{shown[-tail:]}"


def power_of_ten(exponent: float) -> str:
    whole = round(exponent)
    return {0: "1", 1: "10"}.get(whole, "10" + str(whole).translate(_SUPERSCRIPTS))
