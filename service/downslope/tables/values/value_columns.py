"""A column of numbers or dates that were written as text: which reading holds, and what stays in doubt."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from downslope.tables.doubts import CATEGORIES, Readings, read_as
from downslope.tables.grid import Grid
from downslope.tables.table import Column, Spot
from downslope.tables.values.cells import Cell, is_missing, label, read_cell
from downslope.tables.values.dates import FIRST_YEAR, month_and_number
from downslope.tables.values.inference import Values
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

_CONVENTIONS = {
    ".": ("a point marks the decimals", {"decimal": "point"}),
    ",": ("a comma marks the decimals", {"decimal": "comma"}),
    "dmy": ("the day comes first", {"date_order": "dmy"}),
    "mdy": ("the month comes first", {"date_order": "mdy"}),
    "ymd": ("the year comes first", {"date_order": "ymd"}),
}
#: Dates this far ahead are ordinary, as those of delivery or expiry.
_YEARS_AHEAD = 5
_IDENTIFIER_DIGITS = 8
_BIRTH = re.compile(r"born|birth|dob", re.IGNORECASE)


def settle(grid: Grid, at: int, found: Values, proven: set[str | None]) -> Values:
    """Narrow the conventions to the one that the other columns prove, or else to the usual point."""
    shown = proven & found.by_convention.keys()
    if (
        not shown
        and found.type == "number"
        and grid.point_is_usual
        and found.disputed() is not None
    ):
        texts = [label(cell).replace(found.notation, "").strip() for cell in grid.cells[at].values]
        shown = (
            set() if "," in "".join(texts) or may_group_by_points(texts, found.notation) else {"."}
        )
    if len(shown) != 1:
        return found
    return replace(
        found,
        by_convention={key: values for key, values in found.by_convention.items() if key in shown},
    )


def stray_rows(grid: Grid, at: int, found: Values) -> NDArray[np.intp]:
    """The rows whose cell is neither a value nor a gap."""
    cells = grid.cells[at]
    codes = [
        code
        for code in np.flatnonzero(np.isnan(found.values))
        if not is_missing(cells.values[code], found.type)
    ]
    return np.flatnonzero(np.isin(cells.codes, codes) if codes else [])


def value_column(grid: Grid, at: int, name: str, found: Values, form: str | None) -> Column:
    cells, kind, strays = grid.cells[at], found.type, stray_rows(grid, at, found)
    missing = int(np.isnan(grid.numbers[at]).sum()) - len(strays)
    column = Column(name, kind, missing, convention=found.convention)
    used = np.flatnonzero((cells.counts() > 0) & (abs(found.values) > 0))  # A zero needs no unit.
    if (code := found.disputed()) is not None:
        readings = dict(_CONVENTIONS[key] for key in found.by_convention)
        column = _ask(
            grid, at, column, code, "is ambiguous, and no other value settles it", readings
        )
    elif kind == "date" and len(used) and not found.notation:
        column = _with_years(grid, at, column, found, used)
    if (
        not form
        and found.notation.isupper()
        and found.notation.isalpha()
        and not (found.values % 1 > 0).any()
    ):
        column = _code_or_amount(
            grid, column, grid.spot(int(np.isfinite(grid.numbers[at]).argmax()), at), "capitals"
        )
    if kind == "number" and len(used):
        column = _with_unit(grid, at, column, found, used)
    if not len(strays):
        return column
    words = len(np.unique(cells.codes[strays]))
    if words > MANY_LEVELS and len(cells.values) / 10 < words < len(cells.values) / 2:
        column = replace(
            column,
            left_out_because=f"it mixes {kind}s with {words:,} different words, like an identifier",
        )
    return doubt_unreadable(grid, at, column, strays, kind)


def doubt_unreadable(
    grid: Grid, at: int, column: Column, rows: NDArray[np.intp], expected: str
) -> Column:
    spot = grid.spot(int(rows[0]), at)
    others = (
        f", and {counted(len(rows) - 1, 'more row')} cannot be read either" if len(rows) > 1 else ""
    )
    reason = f"Column {quoted(column.name)} holds {column.type}s, but {spot.row} has {quoted(spot.value)}, "
    codes = grid.cells[at].codes if at in grid.cells else grid.numbers[at]
    examples = rows[np.unique(codes[rows], return_index=True)[1]].tolist()
    readings = {CATEGORIES: {"text_columns": [column.name]}}
    if len(examples) <= LONGEST_LIST:
        readings = {
            "that marks a gap": {"na_values": [label(grid.cell(row, at)) for row in examples]}
        } | readings
    units = {unit_of(label(grid.cell(row, at))) for row in examples[:LONGEST_LIST]}
    if (
        column.type == "number"
        and len(units) == 1
        and None not in units
        and " " not in (column.convention or "")
    ):
        readings = read_as(column.name, {"all are in that unit": "number"}) | readings
    rewrite = "In the data, correct the value, or empty it to mark it missing."
    reason += f"which is not a {expected}{others}."
    doubt = grid.doubt("unusable_value", reason, spot, readings, rewrite, rows.tolist())
    return column.doubting(doubt)


def doubt_codes(grid: Grid, at: int, column: Column) -> Column:
    """Whole numbers with leading zeros may be codes, unless they count up from the start, as 001 to 365 do."""
    padded = (
        first_padded(map(label, grid.cells[at].values))
        if at in grid.cells
        else grid.zero_padded.get(at)
    )
    values = grid.numbers[at]
    if not padded or not len(rows := np.flatnonzero(values == int(padded))):
        return column
    distinct, greatest = len(np.unique(values)), np.nanmax(values)
    few_labels = (
        greatest < 10 ** (len(padded) - 1) and 2 * distinct <= grid.rows
    )  # As stores 001 to 012 are.
    if greatest <= 2 * distinct and not few_labels:
        return column
    if len(padded) >= _IDENTIFIER_DIGITS and distinct == grid.rows > MANY_LEVELS:
        column = replace(
            column, left_out_because="it is an identifier, with leading zeros and no value twice"
        )
    return _code_or_amount(
        grid, column, replace(grid.spot(int(rows[0]), at), value=padded), "a leading zero"
    )


def _code_or_amount(grid: Grid, column: Column, spot: Spot, sign: str) -> Column:
    reason = f"{quoted(spot.value)} in {spot.row} of column {quoted(column.name)} has {sign}, like a code."
    readings = {CATEGORIES: {"text_columns": [column.name]}} | read_as(
        column.name, {"they are amounts": "number"}
    )
    rewrite = (
        "Send amounts as JSON numbers, or name a column of codes in categorical."
        if grid.pointer
        else ""
    )
    return column.doubting(grid.doubt("ambiguous_type", reason, spot, readings, rewrite))


def _with_unit(
    grid: Grid, at: int, column: Column, found: Values, used: NDArray[np.intp]
) -> Column:
    """State the unit of the values, and check that they all have the same."""
    texts = [label(grid.cells[at].values[code]) for code in used]
    joined, name = "\n".join(texts), quoted(column.name)
    example = f"{quoted(texts[0])} is {found.values[used[0]]:.10g}"
    if found.notation == "sixtieths" and joined.count(":") > len(texts):
        readings = read_as(
            column.name,
            {"it has hours first": "hours_minutes", "it has minutes first": "minutes_seconds"},
        )
        short = next(code for code, text in zip(used, texts, strict=True) if text.count(":") < 2)
        return _ask(grid, at, column, short, "has fewer parts than other times", readings)
    if found.notation:
        unit = CLOCKS.get(found.notation, f"numbers of {quoted(found.notation)}")
        return replace(column, notes=(f"Column {name} is read as {unit}: {example}.",))
    if CURRENCY.search(joined):
        signs = {
            code: sign
            for code, text in zip(used, texts, strict=True)
            if (sign := currency_of(text))
        }
    elif "%" in joined or "％" in joined:
        signs = {
            code: "%" * ("%" in text or "％" in text)
            for code, text in zip(used, texts, strict=True)
        }
    else:
        return column
    return _with_signs(grid, at, column, signs, example)


def _with_signs(grid: Grid, at: int, column: Column, signs: dict[int, str], example: str) -> Column:
    """`signs` has one for each distinct value that needs it."""
    cells, name = grid.cells[at], quoted(column.name)
    counts, rows_with = cells.counts().tolist(), Counter[str]()
    for code, sign in signs.items():
        rows_with[sign] += counts[code]
    usual, *others = (sign for sign, _ in rows_with.most_common())
    notes = (f"Column {name} is read as fractions: {example}.",) if usual == "%" else ()
    column = replace(column, signs=(usual, *others), notes=notes)
    if not others:
        return column
    rows = np.flatnonzero(
        np.isin(cells.codes, [code for code, sign in signs.items() if sign != usual])
    ).tolist()
    mixed, rewrite = f"the currencies {quoted_list(sorted(rows_with))}", "Convert them to one."
    if "%" in rows_with:
        mixed, rewrite = "percentages with plain numbers", "Write them all one way."
    spot = grid.spot(rows[0], at)
    reason = f"Column {name} mixes {mixed}, such as {quoted(spot.value)} in {spot.row}."
    return column.doubting(grid.doubt("unusable_value", reason, None, {}, rewrite, rows))


def _with_years(
    grid: Grid, at: int, column: Column, found: Values, used: NDArray[np.intp]
) -> Column:
    """Ask about two-digit years, unless they are recent and lie closest together in the usual century."""
    cells, now = grid.cells[at].values, date.today().year
    latest = used[found.values[used].argmax()]
    if re.search(r"\d{4}", label(cells[latest])):
        return column
    years = np.unique(
        found.values[used].astype("datetime64[D]").astype("datetime64[Y]").astype(int) + 1970
    )
    gaps = np.diff(years, append=years[0] + 100)
    firsts = {FIRST_YEAR, now - 99}
    if gaps.max() > gaps[-1]:
        firsts.add(int(years[gaps.argmax() + 1]) - 100)
    forms = {
        f"the years are {first} to {first + 99}": f"years_from_{first}" for first in sorted(firsts)
    }
    if _may_be_days([cells[code] for code in used]):
        forms = {
            f"they are days, here of {now}": f"days_of_{now}",
            "they are years": f"years_from_{FIRST_YEAR}",
        }
        return _ask(
            grid, at, column, used[0], "may end in a day or in a year", read_as(column.name, forms)
        )
    of_the_past = years[0] < now - 4 * _YEARS_AHEAD or _BIRTH.search(column.name)
    if years[-1] > now + (0 if of_the_past else _YEARS_AHEAD) or gaps.max() > gaps[-1]:
        return _ask(
            grid,
            at,
            column,
            latest,
            "has a two-digit year of unknown century",
            read_as(column.name, forms),
        )
    return column


def _may_be_days(cells: Sequence[Cell]) -> bool:
    """Whether values such as Jan-01 keep their month from one to the next, as days do, more often than their number."""
    pairs = [pair for cell in cells if (pair := month_and_number(label(cell)))]
    if len(pairs) < len(cells) or any(
        read_cell(cell, "date", " days_of_2000") is None for cell in cells
    ):
        return False
    return sum((one[0] == other[0]) - (one[1] == other[1]) for one, other in pairwise(pairs)) >= 0


def _ask(
    grid: Grid, at: int, column: Column, code: int, question: str, readings: Readings
) -> Column:
    """Add a doubt about the whole column, shown by its distinct value `code`."""
    spot = grid.spot(int((grid.cells[at].codes == code).argmax()), at)
    reason = f"{quoted(spot.value)} in {spot.row} of column {quoted(column.name)} {question}."
    rewrite = "Write dates as YYYY-MM-DD." if column.type == "date" else "Send JSON numbers."
    doubt = grid.doubt("ambiguous_value", reason, spot, readings, rewrite if grid.pointer else "")
    return column.doubting(doubt)
