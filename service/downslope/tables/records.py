"""This module makes grids and tables of Python values: records, rows or columns."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import time, timedelta
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from downslope import control
from downslope.errors import InvalidInputError, pointer_token
from downslope.schemas.tables import ReadOptions
from downslope.settings import Settings
from downslope.tables.build import build_table
from downslope.tables.grid import Grid
from downslope.tables.limits import BATCH_SIZE, CancellableList, Limits, batches
from downslope.tables.table import WHOLE_NUMBERS, Floats, Table
from downslope.tables.values.cells import Cells, tidy

_FREE_CELLS = 10**7
"""Records may make a table of this many cells, however few values they hold."""
_FREE_ROWS = 10**5
"""Records may make a table of this many rows, however few values they hold."""
_MORE_FOR_A_VALUE = 200
"""Each value allows so many more cells or rows, so that a small file makes no huge table."""
_BYTES_FOR_A_VALUE = 56
"""The memory that is reserved for one Python value while the records are gathered."""


def table_from_records(
    records: list[dict[str, Any]], pointer: str, settings: Settings | None = None
) -> Table:
    """Return the table with a row for each record. A key that a record lacks is a missing value.

    `pointer` is the JSON pointer to the list within its request.
    """
    limits = Limits(settings or Settings())
    try:
        grid, keys = grid_of_records(records, limits)
        if not keys:
            raise InvalidInputError(
                'There are no values. Send one object for each row, such as {"x": 1, "y": 3}.'
            )
        grid.pointer = lambda row, column: cell_pointer(pointer, row, keys[column], records[row])
        return build_table(grid, ReadOptions(), limits)
    except InvalidInputError as error:
        raise InvalidInputError(error.detail, pointer, code=error.code) from None


def cell_pointer(pointer: str, row: int, key: str, record: Mapping[str, object]) -> str:
    """Return a pointer to a value, or to its record if the key is absent or too odd to repeat."""
    if key not in record or len(key) > 200 or not key.isprintable():
        return f"{pointer}/{row}"
    return f"{pointer}/{row}/{pointer_token(key)}"


def grid_of_records(
    records: Iterable[Mapping[str, object]], limits: Limits
) -> tuple[Grid, list[str]]:
    """Return the grid of some records, and each column's key as it was written.

    Only the values that are there are visited, so records with few keys in common stay cheap.
    """
    columns: dict[str, tuple[array[int], list[object]]] = defaultdict(lambda: (array("q"), []))
    rows = held = unchecked = 0
    for record in records:
        for key, value in record.items():
            own_rows, values = columns[key]
            own_rows.append(rows)
            values.append(value)
        rows += 1
        held += len(record)
        unchecked += len(record) + 1
        if unchecked > BATCH_SIZE // 8:
            _check_filled(rows, len(columns), held, limits)
            control.reserve(_BYTES_FOR_A_VALUE * unchecked)
            unchecked = 0
    _check_filled(rows, len(columns), held, limits)
    grid = grid_of(
        list(map(tidy, columns)), rows, [values for _, values in columns.values()], limits
    )
    for position, (own_rows, _) in enumerate(columns.values()):
        control.check()
        if len(own_rows) < rows:
            _spread(grid, position, own_rows)
    return grid, list(columns)


def _check_filled(rows: int, columns: int, held: int, limits: Limits) -> None:
    """Raise if a table of this shape is too large, in itself or for the `held` values in it."""
    control.check()
    limits.check_table(rows, columns)
    allowance = _MORE_FOR_A_VALUE * held
    if rows * columns > _FREE_CELLS + allowance or rows > _FREE_ROWS + allowance:
        raise InvalidInputError(
            f"The first {rows:,} records hold {held:,} values under {columns:,} different keys, so "
            "the table would be nearly all gaps. Give every record the same keys, as in "
            '{"x": 1, "y": 3}.',
            code="past_limit",
        )


def _spread(grid: Grid, position: int, rows: "array[int]") -> None:
    """Move the values at the top of a column to these rows, and make the other rows missing."""
    if cells := grid.cells.get(position):
        codes = np.full(grid.rows, len(cells.values))
        codes[rows] = cells.codes
        grid.cells[position] = Cells([*cells.values, ""], codes)
    else:
        numbers = grid.numbers[position, : len(rows)].copy()
        grid.numbers[position] = np.nan
        grid.numbers[position, rows] = numbers


def grid_of_rows(
    labels: list[str] | None, rows: Sequence[Sequence[object]], width: int, limits: Limits
) -> Grid:
    """Return the grid of the first `width` values in each row."""
    limits.check_table(len(rows), width)
    columns = [map(itemgetter(position), rows) for position in range(width)]
    return grid_of(labels, len(rows), columns, limits)


def grid_of(
    labels: list[str] | None, rows: int, columns: Sequence[Iterable[object]], limits: Limits
) -> Grid:
    """Return the grid of some columns. One with fewer than `rows` values fills only the top."""
    limits.reserve_table(rows, len(columns))
    grid = Grid(labels, np.empty((len(columns), rows)), has_nulls=True)
    for position, column in enumerate(columns):
        _fill(grid, position, column)
    return grid


def _fill(grid: Grid, position: int, column: Iterable[object]) -> None:
    """Set a column from its first row on, as numbers if it is all numbers, and else as cells."""
    parts = []
    for batch in batches(column):
        if not {time, timedelta}.isdisjoint(map(type, batch)):
            batch = list(map(_in_seconds, batch))
            grid.units[position] = "seconds"
        parts.append(batch)
    for index, batch in enumerate(parts):
        control.check()
        numbers = _exact_floats(batch)
        if numbers is None:
            control.reserve(8 * grid.rows)
            values = CancellableList(chain.from_iterable(parts))
            grid.cells[position] = Cells.of(
                None if isinstance(value, float) and math.isnan(value) else value
                for value in values
            )
            return
        grid.numbers[position, index * BATCH_SIZE :][: len(batch)] = numbers


def _in_seconds(value: object) -> object:
    """Return a duration or a time of day in seconds, and anything else as it is."""
    if isinstance(value, time):
        return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value


def _exact_floats(values: list[object]) -> Floats | None:
    """Return the values as floats with NaN for None, or None if floats cannot hold them exactly."""
    kinds = set(map(type, values))
    if kinds <= {float, int, type(None)}:
        with suppress(OverflowError):
            numbers = np.array(values, dtype=np.float64)
            if int not in kinds or not (abs(numbers) >= WHOLE_NUMBERS).any():
                return numbers
    return None
