"""Python values as a table: a list of JSON objects, or columns."""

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
from downslope.tables.table import WHOLE_NUMBERS, Table
from downslope.tables.values.cells import Cells, tidy

#: Records may make a table of this many cells, or this many empty rows, and 200 more for each value that they hold.
_FREE_CELLS, _FREE_ROWS, _FOR_A_VALUE = 10**7, 10**5, 200


def table_from_records(
    records: list[dict[str, Any]], pointer: str, settings: Settings | None = None
) -> Table:
    """`pointer` is where the list stands in the request. A key that a record lacks is a missing value."""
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


def grid_of_records(
    records: Iterable[Mapping[str, object]], limits: Limits
) -> tuple[Grid, list[str]]:
    """The grid, and each column's key as written. Only the values that are there are visited."""
    columns: defaultdict[str, tuple[array[int], list[object]]] = defaultdict(
        lambda: (array("q"), [])
    )
    rows = held = unchecked = 0
    for record in records:
        for key, value in record.items():
            places, values = columns[key]
            places.append(rows)
            values.append(value)
        rows, held, unchecked = rows + 1, held + len(record), unchecked + len(record) + 1
        if unchecked > BATCH_SIZE // 8:
            _check_filled(rows, len(columns), held, limits)
            control.reserve(56 * unchecked)
            unchecked = 0
    _check_filled(rows, len(columns), held, limits)
    grid = grid_of(
        [tidy(key) for key in columns], rows, [values for _, values in columns.values()], limits
    )
    for at, (places, _) in enumerate(columns.values()):
        control.check()
        if len(places) == rows:
            continue
        if cells := grid.cells.get(at):
            codes = np.full(rows, len(cells.values))
            codes[places] = cells.codes
            grid.cells[at] = Cells([*cells.values, ""], codes)
        else:
            numbers = grid.numbers[at, : len(places)].copy()
            grid.numbers[at], grid.numbers[at, places] = np.nan, numbers
    return grid, list(columns)


def grid_of_rows(
    labels: list[str] | None, rows: Sequence[Sequence[object]], width: int, limits: Limits
) -> Grid:
    limits.check_table(len(rows), width)
    return grid_of(labels, len(rows), [map(itemgetter(at), rows) for at in range(width)], limits)


def grid_of(
    labels: list[str] | None, rows: int, columns: Sequence[Iterable[object]], limits: Limits
) -> Grid:
    limits.reserve_table(rows, len(columns))
    grid = Grid(labels, np.empty((len(columns), rows)), has_nulls=True)
    for at, column in enumerate(columns):
        _fill(grid, at, column)
    return grid


def _fill(grid: Grid, at: int, column: Iterable[object]) -> None:
    """Set one column from its first row on. Durations and times of day become seconds."""
    strides = []
    for stride in batches(column):
        if {time, timedelta}.isdisjoint(map(type, stride)):
            strides.append(stride)
        else:
            strides.append([_seconds(value) for value in stride])
            grid.units[at] = "seconds"
    for index, stride in enumerate(strides):
        control.check()
        with suppress(OverflowError):
            kinds = set(map(type, stride))
            if kinds <= {float, int, type(None)}:
                numbers = np.array(stride, dtype=np.float64)
                if int not in kinds or not (np.abs(numbers) >= WHOLE_NUMBERS).any():
                    grid.numbers[at, index * BATCH_SIZE :][: len(stride)] = numbers
                    continue
        control.reserve(8 * grid.rows)
        values = CancellableList(chain.from_iterable(strides))
        grid.cells[at] = Cells.of(
            None if isinstance(value, float) and math.isnan(value) else value for value in values
        )
        return


def cell_pointer(pointer: str, row: int, key: str, record: Mapping[str, object]) -> str:
    """A pointer to the value, or to its record if the key is absent or too odd to repeat."""
    if key not in record or len(key) > 200 or not key.isprintable():
        return f"{pointer}/{row}"
    return f"{pointer}/{row}/{pointer_token(key)}"


def _seconds(value: object) -> object:
    if isinstance(value, time):
        return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
    return value.total_seconds() if isinstance(value, timedelta) else value


def _check_filled(rows: int, columns: int, held: int, limits: Limits) -> None:
    control.check()
    limits.check_table(rows, columns)
    if (
        rows * columns > _FREE_CELLS + _FOR_A_VALUE * held
        or rows > _FREE_ROWS + _FOR_A_VALUE * held
    ):
        raise InvalidInputError(
            f"The first {rows:,} records hold {held:,} values under {columns:,} different keys, so the table would "
            'be nearly all gaps. Give every record the same keys, as in {"x": 1, "y": 3}.',
            code="past_limit",
        )
