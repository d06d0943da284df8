"""Typed columns as a grid: those of a Parquet file, an Arrow table or a data frame."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from downslope.errors import InvalidInputError
from downslope.tables.formats.arrow import cells_of, floats_of, indices_of, text_array
from downslope.tables.formats.pandas_frames import arrow_of
from downslope.tables.grid import Grid
from downslope.tables.limits import STRIDE, Meter, check_unpacked
from downslope.tables.values.cells import Cells, as_cell, tidy

ROWS_AT_ONCE = 2 * STRIDE
INDEX_NOTE = "The rows' labels are not read, since the index has no name. To fit on them, call reset_index first."

_TICKS_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
# Arrow cannot take from these.
_VIEWS = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")


def read_frame(frame: Any, meter: Meter) -> Grid:
    """`frame` is a pandas frame, or anything with `__arrow_c_stream__`."""
    try:
        table = pa.RecordBatchReader.from_stream(arrow_of(frame)).read_all()
    except (pa.ArrowException, TypeError) as error:
        raise InvalidInputError(
            f"The {type(frame).__name__} cannot be read as a table: {error}"
        ) from error
    return grid_of_arrays(table.schema, len(table), lambda at, _: table.column(at).chunks, meter)


def grid_of_arrays(
    schema: pa.Schema, rows: int, arrays: Callable[[int, str], Iterable[pa.Array]], meter: Meter
) -> Grid:
    """`arrays` gives the pieces of the column with a position and a name."""
    pandas = schema.pandas_metadata or {}
    # pandas stores an index of evenly spaced integers, such as years, as a range and not as a column.
    ranges = [
        index
        for index in pandas.get("index_columns", ())
        if isinstance(index, dict) and index["name"]
    ]
    ranges = [
        index
        for index in ranges
        if len(range(index["start"], index["stop"], index["step"])) == rows
    ]
    categorical = {
        column["name"]
        for column in pandas.get("columns", ())
        if column["pandas_type"] == "categorical"
    }
    fields = [
        (at, field) for at, field in enumerate(schema) if not _UNNAMED_INDEX.fullmatch(field.name)
    ]
    names = [field.name for _, field in fields] + [str(index["name"]) for index in ranges]
    meter.reserve_table(rows, len(names))
    grid = Grid([tidy(name) for name in names], np.empty((len(names), rows)), has_nulls=True)
    for at, (source, field) in enumerate(fields):
        meter.tick(at / len(fields))
        _fill(grid, at, field.type, arrays(source, field.name), meter)
        if field.name in categorical or pa.types.is_dictionary(field.type):
            grid.types[at] = "text"
    for at, index in enumerate(ranges, len(fields)):
        grid.numbers[at] = np.arange(index["start"], index["stop"], index["step"])
    if any(
        _UNNAMED_INDEX.fullmatch(field.name) and not pa.types.is_integer(field.type)
        for field in schema
    ):
        grid.notes.append(INDEX_NOTE)
    return grid


def _fill(grid: Grid, at: int, kind: pa.DataType, arrays: Iterable[pa.Array], meter: Meter) -> None:
    types = pa.types
    stored = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind
    if types.is_nested(stored):
        grid.spelled[at] = Cells([as_cell([])], np.broadcast_to(np.intp(0), grid.rows))
    elif types.is_decimal(stored) or (types.is_primitive(stored) and not types.is_interval(stored)):
        for rows, piece in _pieces(arrays, grid.rows, meter):
            grid.numbers[at, rows] = _numbers(piece)
        if types.is_duration(kind) or types.is_time(kind):
            grid.units[at] = "seconds"
        elif types.is_temporal(kind) or types.is_boolean(kind):
            grid.types[at] = "date" if types.is_temporal(kind) else "boolean"
    else:
        grid.spelled[at] = _cells(arrays, grid.rows, meter)


def _pieces(
    arrays: Iterable[pa.Array], rows: int, meter: Meter
) -> Iterator[tuple[slice, pa.Array]]:
    done = 0
    for array in arrays:
        for start in range(0, len(array), ROWS_AT_ONCE):
            meter.tick()
            piece = array.slice(start, ROWS_AT_ONCE)
            yield slice(done, done := done + len(piece)), piece
    if done != rows:
        raise ValueError("a column is not as long as the file declares")


def _numbers(piece: pa.Array) -> Any:
    """Dates are in days, and durations and times of day in seconds."""
    piece = piece.storage if isinstance(piece, pa.ExtensionArray) else piece
    if pa.types.is_date(piece.type):
        piece = piece.cast(pa.timestamp("ms"))
    kind, ticks = piece.type, 1.0
    if pa.types.is_temporal(kind):
        ticks = _TICKS_A_SECOND[kind.unit] * (86_400 if pa.types.is_timestamp(kind) else 1)
        piece = piece.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    elif pa.types.is_decimal(kind):
        piece = piece.cast(pa.string())  # Arrow rounds correctly from text, but not from a decimal.
    return floats_of(piece.cast(pa.float64(), safe=False)) / ticks


def _cells(arrays: Iterable[pa.Array], rows: int, meter: Meter) -> Cells:
    """Each piece gives up its distinct values first, so that a long text in every row is never held for each."""
    meter.reserve(16 * rows)
    codes, distinct, count, letters = np.empty(rows, np.intp), [], 0, 0
    for place, piece in _pieces(arrays, rows, meter):
        if piece.type == pa.uuid():
            piece = text_array([str(key or "") for key in piece.to_pylist()])
        piece = piece.storage if isinstance(piece, pa.ExtensionArray) else piece
        encoded = piece if pa.types.is_dictionary(piece.type) else piece.dictionary_encode()
        used, words = encoded.indices.dictionary_encode(null_encoding="encode"), encoded.dictionary
        words = (words.cast(_VIEWS[str(words.type)]) if str(words.type) in _VIEWS else words).take(
            used.dictionary
        )
        check_unpacked(letters := letters + words.nbytes, meter.settings)
        meter.reserve(2 * words.nbytes)
        codes[place] = count + indices_of(used.indices, 0)
        distinct.append(words)
        count += len(words)
    cells = cells_of(pa.chunked_array(distinct or [text_array([])]), meter)
    return Cells(cells.values, cells.codes[codes])
