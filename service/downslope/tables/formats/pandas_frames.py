"""A pandas frame as an Arrow table, so that it is read in one way here and after an upload as Parquet."""

import sys
from contextlib import suppress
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
    columns = [
        (name, _array(series))
        for name, series in (frame.reset_index(named) if named else frame).items()
    ]
    if None in frame.index.names and frame.index.dtype.kind not in "iu":
        columns.append(
            ("__index_level_0__", pa.nulls(len(frame)))
        )  # As pandas marks labels that have no name.
    return pa.table([array for _, array in columns], [str(name) for name, _ in columns])


def _array(series: Any) -> pa.Array:
    if series.dtype.name == "category":  # Parquet remembers only that texts were categories.
        codes = pa.array(series.cat.codes, mask=series.isna().to_numpy())
        return pa.DictionaryArray.from_arrays(codes, _as_text(series.cat.categories))
    if series.dtype.name.startswith("period"):
        series = series.dt.to_timestamp()
    # Arrow would bend a mixed column to one type, and so drop the time of a moment that follows a date.
    if series.dtype != object or len(set(map(type, series.dropna()))) == 1:
        with suppress(pa.ArrowException, TypeError, OverflowError, UnicodeError):
            return pa.array(series, from_pandas=True)
    return _as_text(series)


def _as_text(values: Any) -> pa.Array:
    cells = zip(values, values.isna(), strict=True)
    return text_array(["" if is_gap else label(as_cell(plain(value))) for value, is_gap in cells])
