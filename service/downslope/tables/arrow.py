"""Arrow columns as cells."""

import numpy as np
import pyarrow as pa

from downslope.tables.cells import Cells, as_cell


def cells_of(column: pa.ChunkedArray) -> Cells:
    """Only the distinct values become Python objects. A null is an empty cell."""
    if not pa.types.is_dictionary(column.type):
        column = (column.cast(pa.large_string()) if pa.types.is_string(column.type) else column).dictionary_encode()
    encoded = column.combine_chunks()
    values = [as_cell(value) for value in encoded.dictionary.to_pylist()]
    codes = encoded.indices.cast(pa.int64()).fill_null(len(values)).to_numpy()
    return Cells([*values, ""], codes.astype(np.intp, copy=False))
