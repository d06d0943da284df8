"""Read typed columns: those of a Parquet file, an Arrow table or a data frame."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from downslope import control
from downslope.errors import InvalidInputError
from downslope.tables.formats.arrow import text_array, to_cells, to_label, to_numpy, without_views
from downslope.tables.formats.pandas_frames import arrow_of
from downslope.tables.grid import Grid
from downslope.tables.limits import BATCH_SIZE, Limits, report_progress
from downslope.tables.table import WHOLE_NUMBERS, Floats
from downslope.tables.values.cells import Cells, as_cell, label, tidy

BATCH_ROWS = 2 * BATCH_SIZE
"""A column is converted this many rows at a time, between checks for cancellation."""
INDEX_NOTE = (
    "The rows' labels are not read, since the index has no name. To fit on them, call reset_index "
    "first."
)

_SECONDS_PER_DAY = 86_400
_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
"""pandas stores a level of its index that has no name as a column with such a name."""


def read_frame(frame: Any, limits: Limits) -> Grid:
    """Return the grid of a pandas frame, or of any object with `__arrow_c_stream__`."""
    try:
        table = pa.RecordBatchReader.from_stream(arrow_of(frame)).read_all()
    except (pa.ArrowException, TypeError) as error:
        raise InvalidInputError(
            f"The {type(frame).__name__} cannot be read as a table: {error}"
        ) from error
    return grid_of_arrays(
        table.schema, len(table), lambda position: table.column(position).chunks, limits
    )


def grid_of_arrays(
    schema: pa.Schema, rows: int, read_column: Callable[[int], Iterable[pa.Array]], limits: Limits
) -> Grid:
    """Return the grid of an Arrow table, taking one column at a time.

    `read_column` is given a position in the schema, and yields that column in consecutive arrays.
    """
    metadata = schema.pandas_metadata or {}
    pandas_types = {column["name"]: column["pandas_type"] for column in metadata.get("columns", ())}
    ranges = list(_named_ranges(metadata, rows))
    fields = {}  # The columns to read, by their position in the schema.
    notes = []
    for source, field in enumerate(schema):
        if not _UNNAMED_INDEX.fullmatch(field.name):
            fields[source] = field
        elif not pa.types.is_integer(field.type):
            notes = [INDEX_NOTE]
    names = [field.name for field in fields.values()] + [name for name, _ in ranges]
    limits.reserve_table(rows, len(names))
    grid = Grid(list(map(tidy, names)), np.empty((len(names), rows)), notes=notes, has_nulls=True)

    for position, (source, field) in enumerate(fields.items()):
        report_progress(position / len(fields))
        arrays = read_column(source)
        pandas_type = pandas_types.get(field.name)
        from_pandas = pandas_type == "categorical"
        if from_pandas or pa.types.is_dictionary(field.type):
            _fill_category(grid, position, field.type, arrays, from_pandas, limits)
        else:
            _fill_column(grid, position, field.type, arrays, limits)
            if position in grid.cells and pandas_type != "mixed":
                grid.declared_texts.add(position)
    for position, (_, index) in enumerate(ranges, len(fields)):
        grid.numbers[position] = np.arange(index.start, index.stop, index.step)
    return grid


def _named_ranges(pandas_metadata: Any, rows: int) -> Iterator[tuple[str, range]]:
    """Yield each named index that pandas stored as a range and not as a column, such as years."""
    for index in pandas_metadata.get("index_columns", ()):
        if isinstance(index, dict) and index["name"]:
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == rows:  # A slice of a table keeps the metadata of the whole.
                yield str(index["name"]), values


def _fill_category(
    grid: Grid,
    position: int,
    dtype: pa.DataType,
    arrays: Iterable[pa.Array],
    from_pandas: bool,
    limits: Limits,
) -> None:
    """Fill in a category, with the order of its levels if somebody chose that order.

    pandas keeps an order even for a category that is not `ordered`, but sorts the levels if it is
    given none. Other dictionaries are in order of appearance unless they are `ordered`.
    """
    ordered = pa.types.is_dictionary(dtype) and dtype.ordered
    levels: dict[str, None] = {}  # This serves as a set that keeps its order.
    if ordered or from_pandas:
        arrays = _collecting_levels(arrays, levels)
    _fill_column(grid, position, dtype, arrays, limits)
    grid.types[position] = "text"
    if from_pandas and position not in grid.cells:  # Parquet has kept only the numbers.
        levels = dict.fromkeys(map(label, np.unique(grid.numbers[position])[:BATCH_SIZE].tolist()))
    if ordered or list(levels) != sorted(levels):
        grid.level_orders[position] = list(levels)


def _collecting_levels(arrays: Iterable[pa.Array], levels: dict[str, None]) -> Iterator[pa.Array]:
    """Yield the arrays, and add the values of their dictionaries to `levels`."""
    previous = None
    for array in arrays:
        values = getattr(array, "dictionary", None)
        # A category with more levels than a model has columns may still use only a few.
        if values and len(values) <= BATCH_SIZE and values != previous:
            levels |= dict.fromkeys(map(to_label, values.to_pylist()))
            previous = values
        yield array


def _fill_column(
    grid: Grid, position: int, dtype: pa.DataType, arrays: Iterable[pa.Array], limits: Limits
) -> None:
    """Put a column into the grid's numbers if its type converts to them, or else into its cells."""
    types = pa.types
    stored = getattr(dtype, "storage_type", dtype)  # Only an extension type has one.
    batches = _batches(arrays, grid.rows)
    if types.is_nested(stored):  # Lists and objects are never used, so they are not even read.
        grid.cells[position] = Cells([as_cell([])], np.broadcast_to(np.intp(0), grid.rows))
    elif types.is_decimal(stored) or (types.is_primitive(stored) and not types.is_interval(stored)):
        _fill_numbers(grid, position, dtype, batches)
    else:
        grid.cells[position] = _as_cells(batches, grid.rows, limits)


def _fill_numbers(
    grid: Grid, position: int, dtype: pa.DataType, batches: Iterable[tuple[slice, pa.Array]]
) -> None:
    """Put a column into the grid's numbers, and record what the floats alone do not say."""
    types = pa.types
    has_zone = types.is_timestamp(dtype) and dtype.tz not in (None, "UTC")
    if has_zone:
        grid.utc_offsets[position] = np.zeros(grid.rows)
    is_exact = types.is_integer(dtype) or types.is_decimal(dtype)
    for rows, batch in batches:
        numbers = _as_numbers(batch)
        grid.numbers[position, rows] = numbers
        if has_zone:
            grid.utc_offsets[position][rows] = _utc_offsets(batch)
        if is_exact and (np.abs(numbers) >= WHOLE_NUMBERS).any():
            if position not in grid.remainders:
                grid.remainders[position] = np.zeros(grid.rows)
            pairs = zip(batch.to_pylist(), np.nan_to_num(numbers).tolist(), strict=True)
            grid.remainders[position][rows] = [
                int(exact or 0) - int(rounded) for exact, rounded in pairs
            ]
    if types.is_duration(dtype) or types.is_time(dtype):
        grid.units[position] = "seconds"
    elif types.is_temporal(dtype):
        grid.types[position] = "date"
    elif types.is_boolean(dtype):
        grid.types[position] = "boolean"


def _batches(arrays: Iterable[pa.Array], rows: int) -> Iterator[tuple[slice, pa.Array]]:
    """Yield a column of `rows` values in batches, each with the slice of rows that it fills."""
    done = 0
    for array in arrays:
        for start in range(0, len(array), BATCH_ROWS):
            control.check()
            batch = array.slice(start, BATCH_ROWS)
            yield slice(done, done + len(batch)), batch
            done += len(batch)
    if done != rows:
        raise ValueError("a column is not as long as the file declares")


def _as_numbers(batch: pa.Array) -> Floats:
    """Return values as floats: dates in days since 1970, durations and times of day in seconds."""
    batch = getattr(batch, "storage", batch)  # Only an extension array has one.
    if pa.types.is_date(batch.type):
        batch = batch.cast("timestamp[ms]")
    dtype = batch.type
    if pa.types.is_decimal(dtype):
        batch = batch.cast("string")  # Arrow rounds correctly from text, but not from a decimal.
    if not pa.types.is_temporal(dtype):
        return to_numpy(batch)
    ticks: float = _TICKS_PER_SECOND[dtype.unit]
    if pa.types.is_timestamp(dtype):
        ticks *= _SECONDS_PER_DAY
    counts: Floats = to_numpy(batch.view(f"int{dtype.bit_width}"))
    return counts / ticks


def _utc_offsets(times: pa.Array) -> Floats | float:
    """Return how many seconds each time's zone is ahead of UTC, or NaN if the zone is unknown."""
    try:
        days = _as_numbers(pc.local_timestamp(times)) - _as_numbers(times)
    except pa.ArrowInvalid:
        return np.nan
    return np.nan_to_num(np.round(_SECONDS_PER_DAY * days))


def _as_cells(batches: Iterable[tuple[slice, pa.Array]], rows: int, limits: Limits) -> Cells:
    """Return a column of text or bytes as cells.

    Each batch is first reduced to its distinct values, so that a long text which repeats in every
    row is never held once for each.
    """
    control.reserve(16 * rows)
    places = np.empty(rows, np.intp)  # Where each row's value is among all of `distinct`.
    distinct = []
    count = text_bytes = 0
    for batch_rows, batch in batches:
        if batch.type == pa.uuid():
            batch = text_array([str(key or "") for key in batch.to_pylist()])
        encoded = getattr(batch, "storage", batch).dictionary_encode()
        # A dictionary that came with the data may hold values that this batch does not use.
        used = encoded.indices.dictionary_encode(null_encoding="encode")
        values = without_views(encoded.dictionary).take(used.dictionary)
        text_bytes += values.nbytes
        limits.check_unpacked(text_bytes)
        control.reserve(2 * values.nbytes)
        places[batch_rows] = count + to_numpy(used.indices, "int64")
        distinct.append(values)
        count += len(values)
    cells = to_cells(pa.chunked_array(distinct or [text_array([])]))
    return Cells(cells.values, cells.codes[places])
