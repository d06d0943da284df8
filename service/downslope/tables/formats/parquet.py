"""Parquet files, read a column at a time once their declared size has passed the limits."""

from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from downslope.errors import InvalidInputError
from downslope.settings import Settings
from downslope.tables.formats.arrow import cells_of
from downslope.tables.grid import Grid
from downslope.tables.limits import check_size, check_unpacked
from downslope.tables.values.cells import Cells, Nested, tidy

_TICKS_A_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


def read_parquet(file: BinaryIO, settings: Settings) -> Grid:
    try:
        metadata = pq.read_metadata(file)
        schema = metadata.schema.to_arrow_schema()
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        rows = sum(group.num_rows for group in groups)
        check_size(rows, len(schema), settings)
        check_unpacked(max(sum(group.total_byte_size for group in groups), 8 * rows * len(schema)), settings)

        # As dictionaries, a long text that is repeated in every row is unpacked once.
        flat = [field.name for field in schema if not pa.types.is_nested(field.type)]
        parquet = pq.ParquetFile(file, metadata=metadata, read_dictionary=flat)
        grid = Grid([tidy(name) for name in schema.names], np.empty((len(schema), rows)))
        for at, field in enumerate(schema):
            if pa.types.is_nested(field.type) or pa.types.is_fixed_size_binary(field.type):
                grid.spelled[at] = Cells([Nested("[…]")], np.zeros(rows, dtype=np.intp))
            else:
                copy = schema.get_all_field_indices(field.name).index(at)
                table = parquet.read([field.name], use_threads=False)
                _fill(grid, at, table.column(table.schema.get_all_field_indices(field.name)[copy]))
    except (pa.ArrowException, OSError, ValueError, LookupError, OverflowError) as error:
        raise InvalidInputError("The Parquet file is damaged, cut short or encrypted. Export it again.") from error
    return grid


def _fill(grid: Grid, at: int, column: pa.ChunkedArray) -> None:
    if len(column) != grid.rows:
        raise ValueError("a column is not as long as the file declares")
    kind = column.type
    if pa.types.is_date(kind):
        column = column.cast(pa.timestamp("ms"))
    if pa.types.is_decimal(kind):
        column = column.cast(pa.string())  # Arrow rounds correctly from text, but not from a decimal.

    if pa.types.is_timestamp(column.type) or pa.types.is_duration(kind):
        ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy()
        grid.numbers[at] = ticks / _TICKS_A_DAY[column.type.unit]
        grid.types[at] = "number" if pa.types.is_duration(kind) else "date"
    elif (
        pa.types.is_boolean(kind)
        or pa.types.is_integer(kind)
        or pa.types.is_floating(kind)
        or pa.types.is_decimal(kind)
    ):
        grid.numbers[at] = column.cast(pa.float64(), safe=False).to_numpy()
        grid.types[at] = "boolean" if pa.types.is_boolean(kind) else "number"
    else:
        grid.spelled[at] = cells_of(column)
