"""Typed columns as a grid: those of a Parquet file, an Arrow table or a data frame."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from downslope import control
from downslope.errors import InvalidInputError
from downslope.tables.formats.arrow import (
    cells_of,
    floats_of,
    indices_of,
    plain,
    text_array,
    without_views,
)
from downslope.tables.formats.pandas_frames import arrow_of
from downslope.tables.grid import Grid
from downslope.tables.limits import BATCH_SIZE, Limits, report_progress
from downslope.tables.table import WHOLE_NUMBERS, Floats
from downslope.tables.values.cells import Cells, as_cell, label, tidy

ROWS_AT_ONCE = 2 * BATCH_SIZE
INDEX_NOTE = "The rows' labels are not read, since the index has no name. To fit on them, call reset_index first."

_TICKS_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")


def read_frame(frame: Any, limits: Limits) -> Grid:
    """`frame` is a pandas frame, or anything with `__arrow_c_stream__`."""
    try:
        table = pa.RecordBatchReader.from_stream(arrow_of(frame)).read_all()
    except (pa.ArrowException, TypeError) as error:
        raise InvalidInputError(
            f"The {type(frame).__name__} cannot be read as a table: {error}"
        ) from error
    return grid_of_arrays(table.schema, len(table), lambda at, _: table.column(at).chunks, limits)


def grid_of_arrays(
    schema: pa.Schema, rows: int, arrays: Callable[[int, str], Iterable[pa.Array]], limits: Limits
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
    pandas_types = {column["name"]: column["pandas_type"] for column in pandas.get("columns", ())}
    fields = [
        (at, field) for at, field in enumerate(schema) if not _UNNAMED_INDEX.fullmatch(field.name)
    ]
    names = [field.name for _, field in fields] + [str(index["name"]) for index in ranges]
    limits.reserve_table(rows, len(names))
    grid = Grid([tidy(name) for name in names], np.empty((len(names), rows)), has_nulls=True)
    for at, (source, field) in enumerate(fields):
        report_progress(at / len(fields))
        pieces = arrays(source, field.name)
        pandas_type = pandas_types.get(field.name)
        if pa.types.is_dictionary(field.type) or pandas_type == "categorical":
            _fill_category(grid, at, field.type, pieces, pandas_type == "categorical", limits)
        else:
            _fill(grid, at, field.type, pieces, limits)
            if at in grid.cells and pandas_type != "mixed":
                grid.declared_texts.add(at)
    for at, index in enumerate(ranges, len(fields)):
        grid.numbers[at] = np.arange(index["start"], index["stop"], index["step"])
    if any(
        _UNNAMED_INDEX.fullmatch(field.name) and not pa.types.is_integer(field.type)
        for field in schema
    ):
        grid.notes.append(INDEX_NOTE)
    return grid


def _fill_category(
    grid: Grid,
    at: int,
    kind: pa.DataType,
    arrays: Iterable[pa.Array],
    from_pandas: bool,
    limits: Limits,
) -> None:
    """Fill in a category, with the order of its levels if somebody chose that order.

    pandas keeps an order even for a category that is not `ordered`, but sorts the levels if it is
    given none. Other dictionaries are in order of appearance unless they are `ordered`.
    """
    ordered = pa.types.is_dictionary(kind) and kind.ordered
    levels: dict[str, None] = {}

    def noting_levels() -> Iterator[pa.Array]:
        last = None
        for array in arrays:
            words = getattr(array, "dictionary", None)
            # A category with more levels than a model has columns may still use only a few.
            if words is not None and len(words) <= BATCH_SIZE and not (last and last.equals(words)):
                levels.update((label(as_cell(plain(word))), None) for word in words.to_pylist())
                last = words
            yield array

    _fill(grid, at, kind, noting_levels() if ordered or from_pandas else arrays, limits)
    grid.types[at] = "text"
    if from_pandas and at not in grid.cells:  # Parquet has kept only the numbers.
        levels = dict.fromkeys(map(label, np.unique(grid.numbers[at])[:BATCH_SIZE].tolist()))
    if ordered or list(levels) != sorted(levels):
        grid.level_orders[at] = list(levels)


def _fill(
    grid: Grid, at: int, kind: pa.DataType, arrays: Iterable[pa.Array], limits: Limits
) -> None:
    types = pa.types
    stored = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind
    if types.is_nested(stored):
        grid.cells[at] = Cells([as_cell([])], np.broadcast_to(np.intp(0), grid.rows))
    elif types.is_decimal(stored) or (types.is_primitive(stored) and not types.is_interval(stored)):
        for rows, piece in _pieces(arrays, grid.rows, limits):
            numbers = grid.numbers[at, rows] = _numbers(piece)
            if types.is_timestamp(kind) and kind.tz not in (None, "UTC"):
                _extra(grid.utc_offsets, at, grid.rows)[rows] = _offsets(piece)
            is_exact = types.is_integer(kind) or types.is_decimal(kind)
            if is_exact and (np.abs(numbers) >= WHOLE_NUMBERS).any():
                _extra(grid.remainders, at, grid.rows)[rows] = [
                    0 if value is None else int(value) - int(rounded)
                    for value, rounded in zip(piece.to_pylist(), numbers.tolist(), strict=True)
                ]
        if types.is_duration(kind) or types.is_time(kind):
            grid.units[at] = "seconds"
        elif types.is_temporal(kind) or types.is_boolean(kind):
            grid.types[at] = "date" if types.is_temporal(kind) else "boolean"
    else:
        grid.cells[at] = _cells(arrays, grid.rows, limits)


def _extra(extras: dict[int, Floats], at: int, rows: int) -> Floats:
    if at not in extras:
        extras[at] = np.zeros(rows)
    return extras[at]


def _offsets(piece: pa.Array) -> Floats:
    """Return how many seconds each time's zone is ahead of UTC, or NaN if the zone is unknown."""
    with suppress(pa.ArrowInvalid):
        days = _numbers(pc.local_timestamp(piece)) - _numbers(piece)
        return np.asarray(np.nan_to_num(np.round(86_400 * days)))
    return np.full(len(piece), np.nan)


def _pieces(
    arrays: Iterable[pa.Array], rows: int, limits: Limits
) -> Iterator[tuple[slice, pa.Array]]:
    done = 0
    for array in arrays:
        for start in range(0, len(array), ROWS_AT_ONCE):
            control.check()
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


def _cells(arrays: Iterable[pa.Array], rows: int, limits: Limits) -> Cells:
    """Each piece gives up its distinct values first, so that a long text in every row is never held for each."""
    control.reserve(16 * rows)
    codes, distinct, count, letters = np.empty(rows, np.intp), [], 0, 0
    for place, piece in _pieces(arrays, rows, limits):
        if piece.type == pa.uuid():
            piece = text_array([str(key or "") for key in piece.to_pylist()])
        piece = piece.storage if isinstance(piece, pa.ExtensionArray) else piece
        encoded = piece if pa.types.is_dictionary(piece.type) else piece.dictionary_encode()
        used, words = encoded.indices.dictionary_encode(null_encoding="encode"), encoded.dictionary
        words = without_views(words).take(used.dictionary)
        limits.check_unpacked(letters := letters + words.nbytes)
        control.reserve(2 * words.nbytes)
        codes[place] = count + indices_of(used.indices, 0)
        distinct.append(words)
        count += len(words)
    cells = cells_of(pa.chunked_array(distinct or [text_array([])]), limits)
    return Cells(cells.values, cells.codes[codes])
