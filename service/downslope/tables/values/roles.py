"""This module recognises what says nothing about a target.

That is row numbers, identifiers, free text, and numbers that are codes for a missing value.
"""

import re
from collections.abc import Collection, Sequence

import numpy as np

from downslope.tables.table import Floats

MANY_LEVELS = 20
"""A column with more distinct words than this may be identifiers or free text, not a category."""
_PROSE_LENGTH = 60
"""Levels that have more characters than this on average are sentences rather than names."""

_IDENTIFIER = re.compile(r"(?i:(.*[\s_.-])?(id|uuid|guid))|(?i:id[\s_.-].*)|.*[a-z](Id|ID)")
_WRITTEN_INDEX = re.compile(
    r"|unnamed:? ?\d+(\.\d+)?|__index_level_\d+__|\.\.\.1|row[\s_.]?names?", re.IGNORECASE
)
"""The names under which pandas and R write a frame's index."""
_INDEX = re.compile(
    r"index|idx|level_0|#|№|no\.?|nr\.?|obs|observation"
    r"|(row|record|line|case|serial|sr?|sl)[\s_./]*(n|no\.?|num|number|#)?",
    re.IGNORECASE,
)
"""The names that people give to row numbers."""

_CODE_SIZES = [
    *("9" * digits + end for digits in range(2, 11) for end in ("", ".9", ".99", ".999", "8", "7")),
    *(digit * digits for digit in "78" for digits in range(3, 7)),
    *("32767", "1e20", "1e30"),
]
_CODES = [-32768, 65535, *(float(sign + size) for sign in "+-" for size in _CODE_SIZES)]
"""Numbers that are used as codes for a missing value, and seldom as anything else.

They are 99, -9999, -999.9, 9998, 8888 and their like, the ends of the 16-bit integers, and the fill
values of gridded data.
"""
_SAMPLE_ROWS = 2000
"""A code is first tested against about so many rows, which spares most large columns a sort."""


def may_be_code(value: float) -> bool:
    """Return whether a number is of a kind that people use to mark a missing value."""
    return value in _CODES or value in range(-9, 0) or (-1e10 < value < 0 and value % 100 == 0)


def find_missing_code(values: Floats, real: Collection[float]) -> float | None:
    """Return the least or the greatest value if it seems to mark a missing one.

    The numbers in `real` are known not to. They are ignored, since they may hide another code.
    """
    if real:
        values = values[~np.isin(values, list(real))]
    if not len(values):
        return None
    for code in filter(may_be_code, (float(values.min()), float(values.max()))):
        count = int((values == code).sum())
        sample = values[:: len(values) // _SAMPLE_ROWS + 1]
        # A sample that lacks the other values cannot rule the code out.
        if len(np.unique(sample)) > 2 and not _stands_apart(code, count, sample):
            continue
        if _stands_apart(code, count, values):
            return code
    return None


def _stands_apart(code: float, count: int, values: Floats) -> bool:
    """Return whether a code that occurs `count` times is too far from the values to be one."""
    # A second code, such as 98 beside 99 or -8888 beside -9999, must not hide the first.
    is_code = (values == code) | np.isin(values, [*_CODES, code - 1, code + 1])
    others = values[~is_code]
    distinct = np.unique(others)
    if len(distinct) < 2:
        return False
    distance = max(distinct[0] - code, code - distinct[-1])
    spread = distinct[-1] - distinct[0]
    if len(distinct) < 5:  # So few values say little of how far the next may lie.
        return bool(distance > 10 * spread) and abs(code) >= 9
    only_negative = code < 0 <= distinct[0]
    if only_negative and code in _CODES:
        return True
    if count == 1:
        return bool(distance > 3 * spread) and abs(code) >= 9
    if only_negative:
        return bool(distance > max(others.std() / 2, 5 * np.median(np.diff(distinct))))
    if code < 0 and code in _CODES:
        return bool(distance > others.std())
    return bool(distance > spread)


def why_numbers_are_no_feature(label: str, position: int, values: Floats) -> str | None:
    """Return why a numeric column with this header is no feature, or None if it is one."""
    is_identifier = _IDENTIFIER.fullmatch(label)
    is_frame_index = _WRITTEN_INDEX.fullmatch(label) and (label or position == 0)
    if label and not (is_identifier or is_frame_index or _INDEX.fullmatch(label)):
        return None
    present = values[np.isfinite(values)]
    if np.any(present != np.round(present)):
        return None
    if is_identifier:
        return "it is an identifier"
    # A frame's index may have been filtered or shuffled. Any other must count the rows.
    if is_frame_index or _counts_rows(label, present):
        return "it holds row numbers"
    return None


def _counts_rows(label: str, numbers: Floats) -> bool:
    """Return whether whole numbers count the rows of a table, of which some may be gone."""
    if not len(numbers) or len(np.unique(numbers)) < len(numbers):
        return False
    least = float(numbers.min())
    spacing = (float(numbers.max()) - least + 1) / len(numbers)
    if spacing == 1:
        return True
    # A price index also rises, but from a base such as 100. Unnamed columns may be anything.
    if not label or least < 0 or (label.lower() == "index" and least > 10 * spacing):
        return False
    return bool((np.diff(numbers) > 0).all()) or (spacing <= 3 and len(numbers) >= 10)


def why_text_is_no_feature(levels: Sequence[str], filled: int, most_levels: int) -> str | None:
    """Return why a column with these levels in `filled` rows is no feature, or None if it is."""
    many = len(levels) > MANY_LEVELS
    if len(levels) == filled or (many and 2 * len(levels) > filled) or len(levels) > most_levels:
        return (
            f"it is an identifier or free text, with {len(levels):,} different values in "
            f"{filled:,} rows"
        )
    if many and sum(map(len, levels)) > _PROSE_LENGTH * len(levels):
        return "it is free text"
    return None
