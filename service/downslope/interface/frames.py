"""Data frames as arguments. Neither pandas nor Polars is imported: whoever has such a frame has done that."""

import sys
from collections.abc import Mapping
from datetime import date, time, timedelta
from typing import Any, BinaryIO

import numpy as np

from downslope.errors import InvalidInputError
from downslope.wording import quoted


def _is_pandas(value: object, kind: str = "DataFrame") -> bool:
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind))


def as_frame(value: Any) -> Any:
    """A pandas frame or an Arrow table, from a frame, a series or a mapping of columns. Otherwise None."""
    if _is_pandas(value):
        return value.set_axis([str(name) for name in value.columns], axis="columns")
    if hasattr(value, "to_frame"):
        return as_frame(value.to_frame(name=_name(value) or "x1"))
    if not (
        isinstance(value, Mapping)
        or (hasattr(value, "__arrow_c_stream__") and not hasattr(value, "chunks"))
    ):
        return None
    import pyarrow as pa

    try:
        return pa.table(value)
    except (pa.ArrowException, TypeError) as error:
        raise InvalidInputError(
            f"The {type(value).__name__} cannot be read as a table: {error}."
        ) from error


def with_outside_columns(frame: Any, y: Any, dataset: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Take a y and weights that were given as numbers into the frame. With such a y, every column is a feature."""
    names = list(frame.columns if _is_pandas(frame) else frame.column_names)
    if y is not None and "target" in dataset:
        raise InvalidInputError(
            "Give either y or target.", "/dataset/target", code="conflicting_fields"
        )
    if y is not None:
        dataset = {
            "features": [name for name in names if name not in dataset.get("exclude", ())]
        } | dataset
    for field, usual, values in (
        ("target", "y", y),
        ("weights", "weights", dataset.get("weights")),
    ):
        if values is None or isinstance(values, str):
            continue
        name = _name(values) or usual
        if values is y and _name(y) and name in dataset["features"]:
            raise InvalidInputError(
                f"y is the column {quoted(name)}, which is also in x, and would predict itself.",
                "/dataset/y",
                code="conflicting_fields",
                remedy=f"Give target={quoted(name)} in the place of y, or drop that column from x.",
            )
        while name in names:
            name += "_"
        try:
            frame = _appended(frame, name, values, usual)
        except (ValueError, TypeError) as error:
            raise InvalidInputError(
                f"Give {usual} as one number for each row.", f"/dataset/{usual}"
            ) from error
        dataset, names = dataset | {field: name}, [*names, name]
    return frame, dataset


def _name(series: object) -> str:
    name = getattr(series, "name", None)
    return "" if name is None else str(name)


def _appended(frame: Any, name: str, values: Any, field: str) -> Any:
    pointer = f"/dataset/{field}"
    if np.shape(values) not in ((len(frame),), (len(frame), 1)):
        raise InvalidInputError(
            f"{field} has the shape {np.shape(values)} and x has {len(frame):,} rows. Give one number for each.",
            pointer,
        )
    if (
        _is_pandas(frame)
        and (_is_pandas(values, "Series") or _is_pandas(values))
        and not values.index.equals(frame.index)
    ):
        raise InvalidInputError(
            f"{field} and x have different indexes, so their rows may not belong together. "
            f"Use {field}.loc[x.index] to match them by label, or {field}.to_numpy() to match them by position.",
            pointer,
            code="unaligned_rows",
        )
    if _is_pandas(frame):
        column = values.array if _is_pandas(values, "Series") else np.asarray(values).ravel()
        return frame.assign(**{name: column})
    return frame.append_column(name, [np.asarray(values).ravel()])


def cell(value: Any) -> Any:
    """A value as JSON can hold it, in the unit that a table gives it."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return cell(value.astype(f"{value.dtype.kind}8[us]").item())
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, time):
        return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    if isinstance(value, str | int | float | list | dict | None):
        return value
    return value.isoformat() if isinstance(value, date) else str(value)


def write_parquet(frame: Any, file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    from downslope.tables.formats.pandas_frames import arrow_of

    pq.write_table(
        arrow_of(frame), file, compression="none", use_dictionary=False, write_statistics=False
    )
