"""A column of text as levels, and the codes that stand for them."""

from dataclasses import replace

import numpy as np

from downslope.tables.doubts import read_as
from downslope.tables.grid import Grid
from downslope.tables.table import Column
from downslope.tables.values.cells import MISSING, Nested, label
from downslope.tables.values.levels import case_twins, usual_spellings
from downslope.tables.values.roles import judge_text
from downslope.wording import listed, quoted


def text_column(
    grid: Grid, position: int, name: str, most_levels: int, *, as_written: bool
) -> Column:
    cells = grid.cells[position]
    counts = cells.counts().tolist()
    gaps = {""} if as_written or grid.has_nulls else MISSING
    texts = [
        None if not count or cell in gaps else cell if isinstance(cell, str) else label(cell)
        for cell, count in zip(cells.values, counts, strict=True)
    ]
    written: dict[str, int] = {}
    for text, count in zip(texts, counts, strict=True):
        if text is not None:
            written[text] = written.get(text, 0) + count
    usual = {} if as_written or len(written) > most_levels else usual_spellings(written)
    distinct = list(dict.fromkeys(usual.values()) if usual else written)
    levels = sorted(distinct) if len(distinct) <= most_levels else []
    if order := grid.level_orders.get(position):
        rank = {level: place for place, level in enumerate(order)}
        levels.sort(key=lambda level: rank.get(level, len(rank)))
    code_of: dict[str | None, float] = {None: np.nan} | {
        level: code for code, level in enumerate(levels)
    }
    code_of |= {text: code_of[level] for text, level in usual.items()}
    grid.numbers[position] = np.array([code_of.get(text, 0) for text in texts])[cells.codes]
    missing = int(np.isnan(grid.numbers[position]).sum())
    # A `Nested` cannot be stored.
    column = Column(name, "text", missing, tuple(map(str, levels)), ordered=bool(order))

    named = f"Column {quoted(name)}"
    if nested := [index for index, text in enumerate(texts) if isinstance(text, Nested)]:
        spot = grid.spot(int(np.isin(cells.codes, nested).argmax()), position)
        cause = f"{named} has a list or an object in {spot.row}."
        doubt = grid.doubt(
            "unusable_value", cause, spot, {}, "Give each value a column of its own."
        )
        return replace(column, doubts=(doubt,), left_out_because="it holds lists or objects")
    if len(distinct) > most_levels:
        cause = f"{named} has {len(distinct):,} different texts, and a model may have {most_levels:,} columns."
        numeric = position in grid.declared_texts and all(
            text.lstrip("+-").isdecimal() for text in distinct
        )
        readings = read_as(name, {"they are amounts": "number"}) if numeric else {}
        doubt = grid.doubt(
            "past_limit",
            cause,
            None,
            readings,
            "Otherwise group its values." if numeric else "Group its values.",
        )
        column = replace(column, doubts=(doubt,))
    elif not as_written and (twins := case_twins(levels)):
        cause = f"{named} has both {quoted(twins[0])} and {quoted(twins[1])}, which may be one level or two."
        rewrite = "If they are one, spell them alike." + (
            " If two, rename one." if grid.pointer else ""
        )
        doubt = grid.doubt(
            "ambiguous_value", cause, None, {"they are two": {"text_columns": [name]}}, rewrite
        )
        column = replace(column, doubts=(doubt,))
    if merged := [
        f"{quoted(text)} as {quoted(level)}" for text, level in usual.items() if text != level
    ]:
        column = replace(
            column, notes=(f"{named} spells a level in several ways. Read {listed(merged)}.",)
        )
    reason = judge_text(distinct, grid.rows - missing, most_levels) if len(distinct) > 1 else None
    return replace(column, left_out_because=reason)
