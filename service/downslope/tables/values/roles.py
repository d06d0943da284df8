"""What says nothing about a target: row numbers, identifiers, free text and missing-value codes."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from downslope.tables.table import Floats

MANY_LEVELS = 20
_PROSE_LENGTH = 60

_IDENTIFIER = re.compile(r"(?i:(.*[\s_.-])?(id|uuid|guid))|(?i:id[\s_.-].*)|.*[a-z](Id|ID)")
_WRITTEN_INDEX = re.compile(
    r"|unnamed:? ?\d+(\.\d+)?|__index_level_\d+__|\.\.\.1|row[\s_.]?names?", re.IGNORECASE
)
_INDEX = re.compile(
    r"index|idx|level_0|#|№|no\.?|nr\.?|obs|observation|(row|record|line|case|serial|sr?|sl)[\s_./]*(n|no\.?|num|number|#)?",
    re.IGNORECASE,
)

#: Numbers that are used as codes for a missing value, and seldom as anything else: 99, -9999,
#: -999.9, 9998, 8888, the ends of the 16-bit integers, and the fill values of gridded data.
_CODES = [
    sign * float(text)
    for sign in (1, -1)
    for nines in ("9" * digits for digits in range(2, 11))
    for text in (nines, f"{nines}.9", f"{nines}.99", f"{nines}.999", f"{nines}8", f"{nines}7")
]
_CODES += [sign * float(run * n) for sign in (1, -1) for run in "78" for n in range(3, 7)]
_CODES += [-32768, -32767, 32767, 65535, 1e20, -1e20, 1e30, -1e30]
_SAMPLE_ROWS = 2000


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
        # The sample spares most large columns a sort. It may lack all the other values.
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


def judge_numbers(label: str | None, position: int, values: Floats) -> str | None:
    """Why a numeric column is no feature, if it is none. `label` is None in a file without a header."""
    if label is None:
        return None
    written = _WRITTEN_INDEX.fullmatch(label) and (label or position == 0)
    if not (written or _IDENTIFIER.fullmatch(label) or _INDEX.fullmatch(label) or not label):
        return None
    present = values[np.isfinite(values)]
    if np.any(present != np.round(present)):
        return None
    if _IDENTIFIER.fullmatch(label):
        return "it is an identifier"
    # An index that a data frame wrote may have been filtered or shuffled; any other must count the rows.
    return "it holds row numbers" if written or _counts_rows(label, present) else None


def _counts_rows(label: str, numbers: Floats) -> bool:
    """Return whether whole numbers count the rows of a table, of which some may have been removed."""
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


def judge_text(levels: Sequence[str], filled: int, most_levels: int) -> str | None:
    """Why a text column with these levels in `filled` rows is no feature, if it is none."""
    many = len(levels) > MANY_LEVELS
    if len(levels) == filled or (many and 2 * len(levels) > filled) or len(levels) > most_levels:
        return f"it is an identifier or free text, with {len(levels):,} different values in {filled:,} rows"
    if many and sum(map(len, levels)) > _PROSE_LENGTH * len(levels):
        return "it is free text"
    return None
