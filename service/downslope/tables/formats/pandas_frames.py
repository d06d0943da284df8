"""Convert a pandas frame to Arrow, so that it is read alike in this process and after an upload."""

import json
import sys
from contextlib import suppress
from datetime import datetime
from typing import Any

import pyarrow as pa

from downslope.tables.formats.arrow import text_array, to_label


def arrow_of(frame: Any) -> Any:
    """Return a pandas frame as an Arrow table, and any other object as it is.

    The levels of the index that have a name become columns.
    """
    pandas = sys.modules.get("pandas")  # If nobody has imported it, this is no pandas frame.
    if not pandas or not isinstance(frame, pandas.DataFrame):
        return frame
    index = frame.index
    if named := [name for name in index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    names = list(map(str, frame.columns))
    arrays = []
    metadata = []
    # One column is converted at a time, since one that Arrow refuses would fail the whole frame.
    for name, series in frame.items():
        array, pandas_type = _convert(series)
        arrays.append(array)
        metadata.append({"name": str(name), "pandas_type": pandas_type})
    if None in index.names and index.dtype.kind not in "iu":
        names.append("__index_level_0__")  # This is how pandas marks an index without a name.
        arrays.append(pa.nulls(len(frame)))
    return pa.table(arrays, names, metadata={"pandas": json.dumps({"columns": metadata})})


def _convert(series: Any) -> tuple[pa.Array, str | None]:
    """Return the column, and its type in pandas' metadata where the Arrow type says too little."""
    if series.dtype.name == "category":  # Parquet remembers only that texts were categories.
        codes = pa.array(series.cat.codes, mask=series.isna().to_numpy())
        levels = _as_text(series.cat.categories)
        ordered = bool(series.cat.ordered)
        return pa.DictionaryArray.from_arrays(codes, levels, ordered=ordered), "categorical"
    if series.dtype.name.startswith("period"):
        series = series.dt.to_timestamp()
    if not _is_mixed(series):
        with suppress(pa.ArrowException, TypeError, OverflowError, UnicodeError):
            return pa.array(series, from_pandas=True), None
    return _as_text(series), "mixed"


def _is_mixed(series: Any) -> bool:
    """Return whether a column holds objects of several types or time zones.

    Arrow would force them into one type. It would drop the time of a datetime that follows a date,
    or give every datetime the zone of the first.
    """
    if series.dtype != object:
        return False
    return len({(type(value), getattr(value, "tzinfo", None)) for value in series.dropna()}) > 1


def _as_text(values: Any) -> pa.Array:
    """Return the values as they would be written in a CSV file."""
    texts = []
    for value, is_missing in zip(values, values.isna(), strict=True):
        if is_missing:
            texts.append("")
        elif isinstance(value, datetime) and value.tzinfo:
            texts.append(value.isoformat())
        else:
            texts.append(to_label(value))
    return text_array(texts)
