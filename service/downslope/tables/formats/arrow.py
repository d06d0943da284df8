"""Conversions between Arrow's arrays and numpy's or Python's.

Arrow's own `array` and `to_numpy` import pandas wherever it is installed, which takes a second and
50 MB. These functions work on the arrays' buffers instead.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from downslope import control
from downslope.tables.limits import BATCH_SIZE
from downslope.tables.values.cells import Cell, Cells, as_cell, label, tidy

_VIEWS = {"string_view": "large_string", "binary_view": "large_binary"}


def without_views(array: pa.Array) -> pa.Array:
    """Return the same values in a layout that Arrow can take from, and write as a dictionary."""
    if pa.types.is_dictionary(array.type):
        values = without_views(array.dictionary)
        return pa.DictionaryArray.from_arrays(array.indices, values, ordered=array.type.ordered)
    if replacement := _VIEWS.get(str(array.type)):
        return array.cast(replacement)
    return array


def to_cells(column: pa.ChunkedArray) -> Cells:
    """Return a column as cells, with "" for a null. Only distinct values become Python objects."""
    if pa.types.is_string(column.type):  # Together, the chunks may outgrow 32-bit offsets.
        column = column.cast(pa.large_string())
    encoded = column.dictionary_encode().combine_chunks()
    distinct = encoded.dictionary
    # The codes, two copies of the text, and a Python object for each distinct value.
    control.reserve(8 * len(encoded) + 2 * distinct.nbytes + 100 * len(distinct))
    convert: Callable[[Any], Cell] = to_cell
    if pa.types.is_large_string(distinct.type) and not distinct.null_count:
        convert = tidy  # It gives the same for a text, and sooner.
    values: list[Cell] = []
    for start in range(0, len(distinct), BATCH_SIZE):
        control.check()
        values += map(convert, distinct.slice(start, BATCH_SIZE).to_pylist())
    return Cells([*values, ""], to_numpy(encoded.indices, "int64", null=len(values)))


def to_cell(value: object) -> Cell:
    """Return a value that came from Arrow, numpy or JSON as a cell."""
    if isinstance(value, bytes):  # Older writers of Parquet do not mark their text as such.
        value = value.decode(errors="backslashreplace")
    if isinstance(value, np.number | np.bool | np.ndarray):
        value = value.tolist()
    return as_cell(value)


def to_label(value: object) -> str:
    """Return a value as the name of a column or a level."""
    return label(to_cell(value))


def to_numpy(array: pa.Array, dtype: str = "float64", null: float = np.nan) -> NDArray[Any]:
    """Return a numeric array cast to `dtype`, with `null` for each null. It may be read-only."""
    if array.type != dtype:  # Even an idle cast costs microseconds, which add up in a wide table.
        array = array.cast(dtype, safe=False)
    validity, data = array.buffers()
    rows = slice(array.offset, array.offset + len(array))
    values = np.frombuffer(data or b"", dtype, rows.stop)[rows]
    if not array.null_count:
        return values
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[rows]
    return np.where(is_valid, values, null)


def text_array(texts: Sequence[str]) -> pa.Array:
    """Return texts as an Arrow array of strings."""
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(
        len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))
    )
