"""Crossing between Arrow's arrays and ours.

Arrow's own `array` and `to_numpy` import pandas wherever it is installed, which takes a second and 50 MB, so these
go through the buffers.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from downslope.tables.table import Floats
from downslope.tables.values.cells import Cells, as_cell


def cells_of(column: pa.ChunkedArray) -> Cells:
    """Only the distinct values become Python objects. A null is an empty cell."""
    if not pa.types.is_dictionary(column.type):
        column = (column.cast(pa.large_string()) if pa.types.is_string(column.type) else column).dictionary_encode()
    encoded = column.combine_chunks()
    values = [as_cell(value) for value in encoded.dictionary.to_pylist()]
    codes = indices_of(encoded.indices, len(values))
    return Cells([*values, ""], codes.astype(np.intp, copy=False))


def floats_of(column: pa.Array) -> Floats:
    """A float64 array, with NaN for a null."""
    return _values(column, np.float64, np.nan)


def indices_of(column: pa.Array, null: int) -> NDArray[np.int64]:
    return _values(column.cast(pa.int64()), np.int64, null)


def text_array(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def _values(column: pa.Array, kind: type, null: float) -> NDArray[Any]:
    validity, data = column.buffers()
    rows = slice(column.offset, column.offset + len(column))
    values: NDArray[Any] = np.frombuffer(data or b"", kind, rows.stop)[rows]
    if not column.null_count:
        return values
    return np.where(np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[rows], values, null)
