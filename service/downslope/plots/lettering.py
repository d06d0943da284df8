"""Text for a picture: users' names as the fonts can show them, and the labels of log axes."""

import math
import unicodedata
import warnings
from collections.abc import Iterable
from functools import cache

import matplotlib
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.textpath import text_to_path

from downslope.wording import printable

LONGEST_NAME = 40
LETTER_EMS = 0.6
"""The width of an ordinary letter, in font sizes."""
_FALLBACK_FONTS = (
    "Noto Sans CJK JP",
    "Noto Sans Devanagari",
    "Noto Sans Bengali",
    "Noto Sans Tamil",
    "Noto Sans Thai",
    "Droid Sans Fallback",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
)
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@cache
def font_families() -> list[str]:
    """Return matplotlib's own font, and the installed ones for other scripts."""
    installed = {font.name for font in fontManager.ttflist}
    return ["DejaVu Sans", *(family for family in _FALLBACK_FONTS if family in installed)]


@cache
def _drawable_codes() -> frozenset[int]:
    fonts = (get_font(findfont(FontProperties(family=[family]))) for family in font_families())
    return frozenset(code for font in fonts for code in font.get_charmap())


def hush_missing_glyphs() -> None:
    """Silence matplotlib's warnings about missing glyphs, which would quote the user's text.

    They arise only when an SVG's text is measured, and its viewer will draw that. The filter stays
    in place, since `catch_warnings` would undo what other threads do meanwhile.
    """
    pattern = r"Glyph \d+ .* missing from|Matplotlib currently does not support"
    warnings.filterwarnings("ignore", pattern)


def plain(text: str, longest: int = LONGEST_NAME) -> str:
    r"""Return text as one line that is no wider than `longest` ordinary letters.

    What cannot be shown becomes an escape such as `\x1b`. A long name loses its middle, since names
    often differ only at the end, as levels and powers do.
    """
    whole = "".join(map(_shown, text))
    short = whole
    keep = longest
    while len(short) > longest or (len(short) > longest / 2 and ems(short) > LETTER_EMS * longest):
        keep = min(keep, len(short)) - 2
        tail = keep // 3
        short = f"{whole[: keep - tail]}…{whole[len(whole) - tail :]}"
    return short


def _shown(character: str) -> str:
    if unicodedata.category(character) == "Zs":
        return " "
    # An SVG is drawn with the fonts of its viewer.
    if matplotlib.rcParams["savefig.format"] == "svg" or ord(character) in _drawable_codes():
        return printable(character)
    return character.encode("unicode_escape").decode()


def ems(text: str) -> float:
    """Return the width of a text, in font sizes."""
    width, _, _ = text_to_path.get_text_width_height_descent(text, FontProperties(size=10), False)
    return float(width) / 10


def power_of_ten(exponent: float) -> str:
    whole = round(exponent)
    return {0: "1", 1: "10"}.get(whole, "10" + str(whole).translate(_SUPERSCRIPTS))


def log_ticks(low: float, high: float) -> dict[float, str]:
    """Return the labels of an axis between two logarithms, by their own logarithms.

    >>> list(log_ticks(0, 1).values())
    ['1', '2', '5', '10']
    """
    powers = range(math.floor(low), math.ceil(high) + 1)
    ticks: dict[float, str]
    if high - low >= 2:
        stride = math.ceil((high - low) / 7)
        ticks = {power: power_of_ten(power) for power in powers if power % stride == 0}
    else:  # The powers of ten would be too few to read the axis by.
        digits: Iterable[int] = (1, 2, 5) if high - low > 0.7 else range(1, 10)
        ticks = {
            power + math.log10(digit): f"{digit * 10.0 ** min(power, 308):g}"
            for power in powers
            for digit in digits
        }
    return {place: label for place, label in ticks.items() if low <= place <= high}
