"""A list of JSON objects as a table."""

from collections.abc import Iterable, Mapping
from typing import Any

from downslope.errors import InvalidInputError, pointer_token
from downslope.settings import Settings
from downslope.tables.grid import Grid
from downslope.tables.limits import check_size
from downslope.tables.table import Table
from downslope.tables.values.cells import tidy
from downslope.tables.values.columns import Hints, build_table


def table_from_records(records: list[dict[str, Any]], pointer: str, settings: Settings | None = None) -> Table:
    """`pointer` is where the list stands in the request. A key that a record lacks is a missing value."""
    settings = settings or Settings()
    try:
        columns = columns_of(records, settings)
        keys = list(columns)
        if not columns:
            raise InvalidInputError('There are no values. Send one object for each row, such as {"x": 1, "y": 3}.')
        grid = grid_of(columns)
        grid.pointer = lambda row, column: cell_pointer(pointer, row, keys[column], records[row])
        return build_table(grid, Hints(), settings)
    except InvalidInputError as error:
        raise InvalidInputError(error.detail, pointer) from None


def columns_of(records: Iterable[Mapping[str, object]], settings: Settings) -> dict[str, list[object]]:
    columns: dict[str, list[object]] = {}
    for row, record in enumerate(records):
        if not record.keys() <= columns.keys():
            new = [key for key in record if key not in columns]
            check_size(row + 1, len(columns) + len(new), settings)
            columns.update((key, [None] * row) for key in new)
        elif (row + 1) * len(columns) > settings.max_cells:
            check_size(row + 1, len(columns), settings)
        for key, column in columns.items():
            column.append(record.get(key))
    return columns


def grid_of(columns: dict[str, list[object]]) -> Grid:
    return Grid.of_columns([tidy(key) for key in columns], list(columns.values()))


def cell_pointer(pointer: str, row: int, key: str, record: Mapping[str, object]) -> str:
    """A pointer to the value, or to its record if the key is absent or too odd to repeat."""
    if key not in record or len(key) > 200 or not key.isprintable():
        return f"{pointer}/{row}"
    return f"{pointer}/{row}/{pointer_token(key)}"
