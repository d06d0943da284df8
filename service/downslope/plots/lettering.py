"""Users' names as text that the fonts can show."""

import math
import unicodedata
import warnings
from functools import cache

import matplotlib
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.textpath import text_to_path

from downslope.wording import printable

LONGEST_NAME = 40
USUAL_EMS = 0.6
_FALLBACKS = (
    *(
        "Noto Sans CJK JP",
        "Noto Sans Devanagari",
        "Noto Sans Bengali",
        "Noto Sans Tamil",
        "Noto Sans Thai",
    ),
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
    warnings.filterwarnings(
        "ignore", r"Glyph \d+ .* missing from|Matplotlib currently does not support"
    )


def plain(text: str, longest: int = LONGEST_NAME) -> str:
    r"""One line no wider than `longest` ordinary letters, with escapes such as `\x1b` for what cannot be shown.

    A long name loses its middle, since names often differ only at the end, as levels and powers do.
    """
    shown = printable("".join(" " if unicodedata.category(char) == "Zs" else char for char in text))
    if (
        matplotlib.rcParams["savefig.format"] != "svg"
    ):  # An SVG is drawn with the fonts of its viewer.
        shown = "".join(
            char if ord(char) in _drawable() else char.encode("unicode_escape").decode()
            for char in shown
        )
    keep, short = longest, shown
    while len(short) > longest or (len(short) > longest / 2 and ems(short) > USUAL_EMS * longest):
        keep = min(keep, len(short)) - 2
        short = f"{shown[: keep - keep // 3]}…{shown[len(shown) - keep // 3 :]}"
    return short


def ems(text: str) -> float:
    """Its width, in font sizes."""
    return (
        float(text_to_path.get_text_width_height_descent(text, FontProperties(size=10), False)[0])
        / 10
    )


def power_of_ten(exponent: float) -> str:
    whole = round(exponent)
    return {0: "1", 1: "10"}.get(whole, "10" + str(whole).translate(_SUPERSCRIPTS))


def log_ticks(low: float, high: float) -> dict[float, str]:
    """For an axis between these logarithms. Under two decades, powers of ten would be too few to read it by."""
    powers = range(math.floor(low), math.ceil(high) + 1)
    if high - low < 2:
        digits = (1, 2, 5) if high - low > 0.7 else range(1, 10)
        ticks = {
            power + math.log10(digit): f"{digit * 10.0**power:g}"
            for power in powers[:-1]
            for digit in digits
        }
        ticks[powers[-1]] = f"{10.0 ** min(powers[-1], 308):g}"
    else:
        stride = math.ceil((high - low) / 7)
        ticks = {power: power_of_ten(power) for power in powers if power % stride == 0}
    return {at: text for at, text in ticks.items() if low <= at <= high}
