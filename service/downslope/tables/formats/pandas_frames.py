"""A pandas frame as an Arrow table, so that it is read in one way here and after an upload as Parquet."""

import json
import sys
from contextlib import suppress
from datetime import datetime
from typing import Any

import pyarrow as pa

from downslope.tables.formats.arrow import plain, text_array
from downslope.tables.values.cells import as_cell, label


def arrow_of(frame: Any) -> Any:
    """The levels of an index that have a name count as columns. Anything but a pandas frame is returned as it is."""
    if "pandas" not in sys.modules or not isinstance(frame, sys.modules["pandas"].DataFrame):
        return frame
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    # A column at a time, since one that Arrow refuses would fail the whole frame.
    names, arrays, described = [], [], []
    for name, series in (frame.reset_index(named) if named else frame).items():
        array, pandas_type = _array(series)
        names.append(str(name))
        arrays.append(array)
        described.append({"name": str(name), "pandas_type": pandas_type})
    if None in frame.index.names and frame.index.dtype.kind not in "iu":
        names.append("__index_level_0__")  # As pandas marks labels that have no name.
        arrays.append(pa.nulls(len(frame)))
    return pa.table(arrays, names, metadata={"pandas": json.dumps({"columns": described})})


def _array(series: Any) -> tuple[pa.Array, str | None]:
    """Return the column, and its type in pandas' metadata where the Arrow type says too little."""
    if series.dtype.name == "category":  # Parquet remembers only that texts were categories.
        codes = pa.array(series.cat.codes, mask=series.isna().to_numpy())
        levels = _as_text(series.cat.categories)
        ordered = bool(series.cat.ordered)
        return pa.DictionaryArray.from_arrays(codes, levels, ordered=ordered), "categorical"
    if series.dtype.name.startswith("period"):
        series = series.dt.to_timestamp()
    # Arrow would bend a mixed column to one type, and so drop the time of a moment that follows a
    # date, or give every moment the zone of the first.
    objects = series.dropna() if series.dtype == object else ()
    if len({(type(value), getattr(value, "tzinfo", None)) for value in objects}) <= 1:
        with suppress(pa.ArrowException, TypeError, OverflowError, UnicodeError):
            return pa.array(series, from_pandas=True), None
    return _as_text(series), "mixed"


def _as_text(values: Any) -> pa.Array:
    cells = zip(values, values.isna(), strict=True)
    return text_array(["" if is_missing else _text(value) for value, is_missing in cells])


def _text(value: object) -> str:
    if isinstance(value, datetime) and value.tzinfo:
        return value.isoformat()
    return label(as_cell(plain(value)))
