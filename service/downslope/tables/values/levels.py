"""This module turns a column of text into levels, and decides which spellings are one level."""

import re
from collections.abc import Mapping

import numpy as np

from downslope.tables.doubts import read_as
from downslope.tables.draft import Draft
from downslope.tables.names import folded, normalized
from downslope.tables.values.cells import MISSING, Nested, label
from downslope.tables.values.roles import why_text_is_no_feature
from downslope.wording import listed, quoted

_CASE_MATTERS = re.compile(r"(?!no$)..?|(?:(.)\1)+")
"""Texts that only their case may tell apart, such as mW and MW, or the genotypes AaBb and AABB."""


def level_key(text: str) -> str:
    """Return what all spellings of one level share.

    They may differ in spacing, in width, in a final period and in the case of a word.
    """
    text = normalized(text).removesuffix(".")
    if _CASE_MATTERS.fullmatch(text.casefold()):
        return text
    return text.casefold()


def read_levels(draft: Draft, most_levels: int) -> None:
    """Give a column of text its levels, and set each row's number to the index of its level.

    A column with more than `most_levels` gets none, and the number 0 in each row that has a text.
    """
    texts, counts = _count_texts(draft)
    level_of = {}
    if not draft.as_written and len(counts) <= most_levels:
        level_of = _usual_spellings(counts)
    distinct = list(dict.fromkeys(level_of.values() or counts))
    levels = []
    if len(distinct) <= most_levels:
        levels = sorted(distinct)
    if order := draft.grid.level_orders.get(draft.position):
        rank = {level: index for index, level in enumerate(order)}
        levels.sort(key=lambda level: rank.get(level, len(rank)))

    number_of: dict[str | None, float] = {level: index for index, level in enumerate(levels)}
    number_of |= {text: number_of[level] for text, level in level_of.items()}
    number_of[None] = np.nan
    draft.numbers[:] = np.array([number_of.get(text, 0) for text in texts])[draft.cells.codes]
    filled = sum(counts.values())
    # A `Nested` cannot be stored, so each level becomes a plain string.
    draft.update(
        levels=tuple(map(str, levels)), ordered=bool(order), missing=len(draft.numbers) - filled
    )

    subject = f"Column {quoted(draft.name)}"
    if nested := [code for code, text in enumerate(texts) if isinstance(text, Nested)]:
        spot = draft.first_spot(np.isin(draft.cells.codes, nested))
        reason = f"{subject} has a list or an object in {spot.row}."
        draft.doubt("unusable_value", reason, {}, "Give each value a column of its own.", spot=spot)
        draft.update(left_out_because="it holds lists or objects")
        return
    if len(distinct) > most_levels:
        _doubt_too_many(draft, distinct, most_levels)
    elif not draft.as_written:
        _doubt_case(draft, levels)
    if merged := [
        f"{quoted(text)} as {quoted(level)}" for text, level in level_of.items() if text != level
    ]:
        draft.note(f"{subject} spells a level in several ways. Read {listed(merged)}.")
    if len(distinct) > 1:
        draft.update(left_out_because=why_text_is_no_feature(distinct, filled, most_levels))


def _count_texts(draft: Draft) -> tuple[list[str | None], dict[str, int]]:
    """Return the text of each distinct cell, and how many rows have each text.

    The text is None for a cell that is missing, or that no row has any more.
    """
    missing = MISSING
    if draft.as_written or draft.grid.has_nulls:
        missing = frozenset([""])
    texts = []
    counts: dict[str, int] = {}
    for cell, count in zip(draft.cells.values, draft.cells.counts().tolist(), strict=True):
        text = None
        if count and cell not in missing:
            text = label(cell)
            counts[text] = counts.get(text, 0) + count
        texts.append(text)
    return texts, counts


def _usual_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Return, for each spelling, the commonest spelling of the same level."""
    usual: dict[str, str] = {}
    commonest_first = sorted(counts, key=lambda text: -counts[text])
    return {text: usual.setdefault(level_key(text), text) for text in commonest_first}


def _doubt_too_many(draft: Draft, texts: list[str], most_levels: int) -> None:
    """Doubt a column with too many levels. If they are all whole numbers, they may be amounts."""
    reason = (
        f"Column {quoted(draft.name)} has {len(texts):,} different texts, and a model may have "
        f"{most_levels:,} columns."
    )
    if draft.position in draft.grid.declared_texts and all(
        text.lstrip("+-").isdecimal() for text in texts
    ):
        readings = read_as(draft.name, {"they are amounts": "number"})
        draft.doubt("past_limit", reason, readings, "Otherwise group its values.")
    else:
        draft.doubt("past_limit", reason, {}, "Group its values.")


def _doubt_case(draft: Draft, levels: list[str]) -> None:
    """Doubt a column if two of its levels differ only in case."""
    seen: dict[str, str] = {}
    for level in levels:
        twin = seen.setdefault(folded(level), level)
        if twin != level:
            draft.doubt(
                "ambiguous_value",
                f"Column {quoted(draft.name)} has both {quoted(twin)} and {quoted(level)}, which "
                "may be one level or two.",
                {"they are two": {"text_columns": [draft.name]}},
                "If they are one, spell them alike.",
                inline="If two, rename one.",
            )
            return
