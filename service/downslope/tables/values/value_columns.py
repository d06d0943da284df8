"""This module settles how a column of numbers or dates is read, and records what stays in doubt."""

import re
from collections import Counter
from dataclasses import replace
from datetime import date
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from downslope.tables.doubts import CATEGORIES, Readings, read_as
from downslope.tables.draft import Draft
from downslope.tables.table import Spot
from downslope.tables.values.cells import label, read_cell
from downslope.tables.values.dates import FIRST_YEAR, month_and_number
from downslope.tables.values.inference import Parsed
from downslope.tables.values.numerals import (
    CLOCKS,
    CURRENCY,
    currency_of,
    first_padded,
    may_group_by_points,
    unit_of,
)
from downslope.tables.values.roles import MANY_LEVELS
from downslope.wording import LONGEST_LIST, counted, quoted, quoted_list

_READING_OF = {
    ".": ("a point marks the decimals", {"decimal": "point"}),
    ",": ("a comma marks the decimals", {"decimal": "comma"}),
    "dmy": ("the day comes first", {"date_order": "dmy"}),
    "mdy": ("the month comes first", {"date_order": "mdy"}),
    "ymd": ("the year comes first", {"date_order": "ymd"}),
}
"""The meaning and the upload parameters of each convention."""
_YEARS_AHEAD = 5
"""Dates this far ahead are ordinary, as those of delivery or expiry are."""
_YEARS_BACK = 20
"""A column that reaches further back than this records the past, and has no dates ahead."""
_IDENTIFIER_DIGITS = 8
"""Numbers with a leading zero and so many digits are too long for postcodes, and may be ids."""
_BIRTH = re.compile(r"born|birth|dob", re.IGNORECASE)
_PERCENT = re.compile("[%％]")


def settle_convention(draft: Draft, parsed: Parsed, proven: set[str]) -> Parsed:
    """Return a column's values in the one convention that the file has `proven`, if there is one.

    Failing that, the draft keeps all the conventions, and 1.234 is a fraction where that is usual.
    """
    conventions = proven & parsed.by_convention.keys()
    if len(conventions) == 1:
        return parsed.narrowed(conventions)
    if parsed.disputed() is None:
        return parsed
    draft.unproven = parsed
    if not conventions and parsed.type == "number" and draft.grid.point_is_usual:
        texts = [label(cell).replace(parsed.notation, "").strip() for cell in draft.cells.values]
        if "," not in "".join(texts) and not may_group_by_points(texts, parsed.notation):
            return parsed.narrowed(["."])
    return parsed


def describe_values(draft: Draft, parsed: Parsed) -> None:
    """Record how a parsed column was read, and doubt whatever its cells leave open."""
    cells = draft.cells
    unreadable = parsed.unreadable_rows(cells)
    missing = int(np.isnan(draft.numbers).sum()) - len(unreadable)
    draft.update(missing=missing, convention=parsed.convention)
    # Zeros are left out of the checks of units and signs, since they need neither.
    nonzero = np.flatnonzero((cells.counts() > 0) & (abs(parsed.values) > 0)).tolist()

    if (code := parsed.disputed()) is not None:
        readings = dict(_READING_OF[convention] for convention in parsed.by_convention)
        _doubt_cell(draft, code, "is ambiguous, and no other value settles it", readings)
    elif parsed.type == "date" and nonzero and not parsed.notation:
        _check_years(draft, parsed, nonzero)
    has_capitals = parsed.notation.isupper() and parsed.notation.isalpha()  # 12A may be a seat.
    if has_capitals and not draft.form and not (parsed.values % 1 > 0).any():
        _doubt_code(draft, draft.first_spot(np.isfinite(draft.numbers)), "capitals")
    if parsed.type == "number" and nonzero:
        _check_unit(draft, parsed, nonzero)

    if len(unreadable):
        words = len(np.unique(cells.codes[unreadable]))
        if words > MANY_LEVELS and len(cells.values) / 10 < words < len(cells.values) / 2:
            reason = f"it mixes {parsed.type}s with {words:,} different words, like an identifier"
            draft.update(left_out_because=reason)
        doubt_unreadable(draft, unreadable, parsed.type)


def doubt_unreadable(draft: Draft, rows: NDArray[np.intp], expected: str) -> None:
    """Doubt some rows of a column, whose cells are not of the `expected` kind, such as "date"."""
    column = draft.column
    spot = draft.spot(int(rows[0]))
    reason = (
        f"Column {quoted(column.name)} holds {column.type}s, but {spot.row} has "
        f"{quoted(spot.value)}, which is not a {expected}"
    )
    if len(rows) > 1:
        reason += f", and {counted(len(rows) - 1, 'more row')} cannot be read either"

    keys = draft.cells.codes if draft.is_spelled else draft.numbers
    _, firsts = np.unique(keys[rows], return_index=True)
    examples = rows[firsts[:LONGEST_LIST]].tolist()
    texts = [label(draft.grid.cell(row, draft.position)) for row in examples]
    units = set(map(unit_of, texts))
    has_notation = " " in (column.convention or "")
    readings: Readings = {}
    if column.type == "number" and len(units) == 1 and all(units) and not has_notation:
        readings = read_as(column.name, {"all are in that unit": "number"})
    if len(firsts) <= LONGEST_LIST:
        readings["that marks a missing value"] = {"na_values": texts}
    readings[CATEGORIES] = {"text_columns": [column.name]}
    rewrite = "In the data, correct the value, or empty it to mark it missing."
    draft.doubt("unusable_value", f"{reason}.", readings, rewrite, spot=spot, rows=rows.tolist())


def doubt_leading_zeros(draft: Draft) -> None:
    """Doubt whole numbers with leading zeros as codes, unless they count up as 001 to 365 do."""
    padded = draft.grid.zero_padded.get(draft.position)
    if draft.is_spelled:
        padded = first_padded(map(label, draft.cells.values))
    values = draft.numbers
    if not padded or int(padded) not in values:
        return
    distinct = len(np.unique(values))
    greatest = np.nanmax(values)
    # A few numbers that all have a spare zero and recur are labels, as stores 001 to 012 are.
    are_labels = greatest < 10 ** (len(padded) - 1) and 2 * distinct <= len(values)
    if greatest <= 2 * distinct and not are_labels:
        return
    if len(padded) >= _IDENTIFIER_DIGITS and distinct == len(values) > MANY_LEVELS:
        draft.update(left_out_because="it is an identifier, with leading zeros and no value twice")
    spot = replace(draft.first_spot(values == int(padded)), value=padded)
    _doubt_code(draft, spot, "a leading zero")


def _doubt_code(draft: Draft, spot: Spot, trait: str) -> None:
    """Ask whether a column holds codes or amounts, since the cell at `spot` has some `trait`."""
    name = draft.name
    draft.doubt(
        "ambiguous_type",
        f"{quoted(spot.value)} in {spot.row} of column {quoted(name)} has {trait}, like a code.",
        {CATEGORIES: {"text_columns": [name]}} | read_as(name, {"they are amounts": "number"}),
        inline="Send amounts as JSON numbers, or name a column of codes in categorical.",
        spot=spot,
    )


def _doubt_cell(draft: Draft, code: int, question: str, readings: Readings) -> None:
    """Doubt a whole column, with its distinct cell `code` as the example that has a `question`."""
    spot = draft.first_spot(draft.cells.codes == code)
    reason = f"{quoted(spot.value)} in {spot.row} of column {quoted(draft.name)} {question}."
    rewrite = "Send JSON numbers."
    if draft.column.type == "date":
        rewrite = "Write dates as YYYY-MM-DD."
    draft.doubt("ambiguous_value", reason, readings, inline=rewrite, spot=spot)


def _check_unit(draft: Draft, parsed: Parsed, codes: list[int]) -> None:
    """Note the unit of the distinct cells `codes`, and doubt them unless they all have the same."""
    values = draft.cells.values
    texts = {code: label(values[code]) for code in codes}
    joined = "\n".join(texts.values())
    example = f"{quoted(texts[codes[0]])} is {parsed.values[codes[0]]:.10g}"
    if parsed.notation == "sixtieths" and joined.count(":") > len(texts):
        short = next(code for code in codes if texts[code].count(":") < 2)
        forms = {"it has hours first": "hours_minutes", "it has minutes first": "minutes_seconds"}
        _doubt_cell(draft, short, "has fewer parts than other times", read_as(draft.name, forms))
    elif parsed.notation:
        unit = CLOCKS.get(parsed.notation, f"numbers of {quoted(parsed.notation)}")
        draft.note(f"Column {quoted(draft.name)} is read as {unit}: {example}.")
    elif CURRENCY.search(joined):
        signs = {code: sign for code in codes if (sign := currency_of(texts[code]))}
        _check_signs(draft, signs, example)
    elif _PERCENT.search(joined):
        signs = {code: "%" if _PERCENT.search(texts[code]) else "" for code in codes}
        _check_signs(draft, signs, example)


def _check_signs(draft: Draft, signs: dict[int, str], example: str) -> None:
    """Record a column's currency or percent signs, and doubt the rows without the commonest one.

    `signs` has the sign of each distinct cell that needs one, by its code.
    """
    name = quoted(draft.name)
    counts = draft.cells.counts().tolist()
    rows_with = Counter[str]()
    for code, sign in signs.items():
        rows_with[sign] += counts[code]
    usual, *others = (sign for sign, _ in rows_with.most_common())
    draft.update(signs=(usual, *others))
    if usual == "%":
        draft.note(f"Column {name} is read as fractions: {example}.")
    if not others:
        return
    if "%" in rows_with:
        mixture = "percentages with plain numbers"
        rewrite = "Write them all one way."
    else:
        mixture = f"the currencies {quoted_list(sorted(rows_with))}"
        rewrite = "Convert them to one."
    rows = draft.cells.rows_with([code for code in signs if signs[code] != usual]).tolist()
    spot = draft.spot(rows[0])
    reason = f"Column {name} mixes {mixture}, such as {quoted(spot.value)} in {spot.row}."
    draft.doubt("unusable_value", reason, {}, rewrite, rows=rows)


def _check_years(draft: Draft, parsed: Parsed, codes: list[int]) -> None:
    """Doubt two-digit years, unless they lie closest together in the usual century and are past.

    `codes` are the distinct cells to judge by.
    """
    cells = draft.cells.values
    days = parsed.values[codes]
    latest = codes[days.argmax()]
    if re.search(r"\d{4}", label(cells[latest])):
        return
    now = date.today().year
    if _may_be_days([label(cells[code]) for code in codes]):
        forms = {
            f"they are days, here of {now}": f"days_of_{now}",
            "they are years": f"years_from_{FIRST_YEAR}",
        }
        _doubt_cell(draft, codes[0], "may end in a day or in a year", read_as(draft.name, forms))
        return

    years = np.unique(days.astype("datetime64[D]").astype("datetime64[Y]").astype(int) + 1970)
    # Two-digit years lie on a circle. They are closest together if it is cut at the longest step.
    steps = np.diff(years, append=years[0] + 100)
    cut_elsewhere = steps.max() > steps[-1]
    last_likely = now + _YEARS_AHEAD
    if years[0] < now - _YEARS_BACK or _BIRTH.search(draft.name):
        last_likely = now
    if cut_elsewhere or years[-1] > last_likely:
        firsts = {FIRST_YEAR, now - 99}
        if cut_elsewhere:
            firsts.add(int(years[steps.argmax() + 1]) - 100)
        forms = {
            f"the years are {first} to {first + 99}": f"years_from_{first}"
            for first in sorted(firsts)
        }
        question = "has a two-digit year of unknown century"
        _doubt_cell(draft, latest, question, read_as(draft.name, forms))


def _may_be_days(texts: list[str]) -> bool:
    """Return whether dates such as Jan-01 may be days of one year, not months of several.

    From one to the next, days keep their month at least as often as their number.
    """
    pairs = list(filter(None, map(month_and_number, texts)))
    if len(pairs) < len(texts):
        return False
    if any(read_cell(text, "date", " days_of_2000") is None for text in texts):  # It has Feb-29.
        return False
    same_months = sum(one[0] == other[0] for one, other in pairwise(pairs))
    same_numbers = sum(one[1] == other[1] for one, other in pairwise(pairs))
    return same_months >= same_numbers
