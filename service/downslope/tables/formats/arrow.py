"""Crossing between Arrow's arrays and ours.

Arrow's own `array` and `to_numpy` import pandas wherever it is installed, which takes a second and 50 MB, so these
go through the buffers.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from downslope import control
from downslope.tables.limits import BATCH_SIZE, Limits
from downslope.tables.table import Floats
from downslope.tables.values.cells import Cell, Cells, as_cell, tidy

_VIEWS = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}


def without_views(array: pa.Array) -> pa.Array:
    """Return the same values in a layout that Arrow can take from, and write as a dictionary."""
    if pa.types.is_dictionary(array.type):
        words = without_views(array.dictionary)
        return pa.DictionaryArray.from_arrays(array.indices, words, ordered=array.type.ordered)
    return array.cast(_VIEWS[str(array.type)]) if str(array.type) in _VIEWS else array


def cells_of(column: pa.ChunkedArray, limits: Limits) -> Cells:
    """Only the distinct values become Python objects. A null is an empty cell."""
    encoded = (
        column.cast(pa.large_string()) if pa.types.is_string(column.type) else column
    ).dictionary_encode()
    encoded = encoded.combine_chunks()
    control.reserve(
        8 * len(encoded) + 2 * encoded.dictionary.nbytes + 100 * len(encoded.dictionary)
    )
    values: list[Cell] = []
    for start in range(0, len(encoded.dictionary), BATCH_SIZE):
        control.check()
        words = encoded.dictionary.slice(start, BATCH_SIZE)
        are_texts = pa.types.is_large_string(words.type) and not words.null_count
        values += (
            map(tidy, words.to_pylist())
            if are_texts
            else map(as_cell, map(plain, words.to_pylist()))
        )
    return Cells([*values, ""], indices_of(encoded.indices, len(values)))


def plain(value: object) -> object:
    if isinstance(value, bytes):  # Older writers do not mark their text as such.
        return value.decode(errors="backslashreplace")
    return value.tolist() if isinstance(value, np.number | np.bool | np.ndarray) else value


def floats_of(column: pa.Array) -> Floats:
    """A float64 array, with NaN for a null."""
    return _values(column, np.float64, np.nan)


def indices_of(column: pa.Array, null: int) -> NDArray[np.intp]:
    return _values(column.cast(pa.int64()), np.int64, null).astype(np.intp, copy=False)


def text_array(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(
        len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))
    )


def _values(column: pa.Array, kind: type, null: float) -> NDArray[Any]:
    validity, data = column.buffers()
    rows = slice(column.offset, column.offset + len(column))
    values: NDArray[Any] = np.frombuffer(data or b"", kind, rows.stop)[rows]
    if not column.null_count:
        return values
    return np.where(
        np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[rows], values, null
    )
