"""Which columns say nothing about a target: constants, row numbers, identifiers and free text."""

import re
from collections.abc import Sequence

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
    counts_rows = len(present) > 0 and float(present.max()) - float(present.min()) + 1 == len(
        present
    ) == len(np.unique(present))
    return "it holds row numbers" if written or counts_rows else None


def judge_text(levels: Sequence[str], filled: int, most_levels: int) -> str | None:
    """Why a text column with these levels in `filled` rows is no feature, if it is none."""
    many = len(levels) > MANY_LEVELS
    if len(levels) == filled or (many and 2 * len(levels) > filled) or len(levels) > most_levels:
        return f"it is an identifier or free text, with {len(levels):,} different values in {filled:,} rows"
    if many and sum(map(len, levels)) > _PROSE_LENGTH * len(levels):
        return "it is free text"
    return None
