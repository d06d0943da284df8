"""Data frames as arguments. Neither pandas nor Polars is imported: whoever has such a frame has done that."""

import sys
from collections.abc import Mapping
from datetime import date, time, timedelta
from typing import Any, BinaryIO

import numpy as np

from downslope.errors import InvalidInputError
from downslope.schemas.base import member
from downslope.tables.names import NameIndex
from downslope.wording import quoted


def _is_pandas(value: object, kind: str = "DataFrame") -> bool:
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind))


def as_frame(value: Any) -> Any:
    """A pandas frame or an Arrow table, from a frame, a series or a mapping of columns. Otherwise None."""
    if _is_pandas(value):
        return value.set_axis([str(name) for name in value.columns], axis="columns")
    if isinstance(value, Mapping) and any(_is_pandas(each, "Series") for each in value.values()):
        return as_frame(_joined(value))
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


def _joined(columns: Mapping[Any, Any]) -> Any:
    """Return a pandas frame in which the Series among the columns are joined by their indexes."""
    first, *others = (each.index for each in columns.values() if _is_pandas(each, "Series"))
    unlabelled = [name for name, each in columns.items() if not _is_pandas(each, "Series")]
    if not all(first.equals(index) for index in others):
        fault = ""
        if unlabelled:
            fault = f"{quoted(str(unlabelled[0]))} has none"
        elif not all(index.is_unique for index in (first, *others)):
            fault = "one repeats a label"
        if fault:
            raise InvalidInputError(
                f"The Series have different indexes and {fault}, so the rows cannot be matched.",
                code="unaligned_rows",
                remedy="Give every column one index, or use to_numpy() to match them by position.",
            )
    try:
        return sys.modules["pandas"].DataFrame(dict(columns))
    except (ValueError, TypeError) as error:
        raise InvalidInputError(f"The dict cannot be read as a table: {error}.") from error


def declared_levels(values: Any) -> list[Any] | None:
    """Return the levels of a pandas Categorical or a Polars Enum, if somebody chose their order."""
    kind: Any = values.dtypes.iloc[0] if _is_pandas(values) else getattr(values, "dtype", None)
    if type(kind).__name__ not in ("CategoricalDtype", "Enum"):
        return None
    levels = list(kind.categories)
    # pandas sorts the levels if it is given no order.
    chosen = getattr(kind, "ordered", True) or levels != sorted(levels, key=str)
    return levels if chosen else None


def with_declared_class(fields: dict[str, Any], y: Any) -> dict[str, Any]:
    """Return a call's fields with the positive class that y declares, which a list would lose."""
    model = fields.get("model", {})
    if member(model, "loss") != "logistic" or member(model, "positive_class") is not None:
        return fields
    if not (levels := declared_levels(y)):
        return fields
    present = set(np.asarray(y, object).ravel().tolist())
    last = next((level for level in reversed(levels) if level in present), None)
    return fields | {"model": dict(model) | {"positive_class": cell(last)}}


def with_outside_columns(
    frame: Any, y: Any, dataset: dict[str, Any], inference: Any = None
) -> tuple[Any, dict[str, Any]]:
    """Take a y and weights that were given as numbers into the frame.

    With such a y, every column is a feature but those excluded, the weights and the clusters.
    """
    names = list(frame.columns if _is_pandas(frame) else frame.column_names)
    if y is not None and "target" in dataset:
        raise InvalidInputError(
            "Give either y or target.", "/dataset/target", code="conflicting_fields"
        )
    if y is not None:
        index = NameIndex(names)
        taken: set[str] = set()
        for name in (dataset.get("weights"), member(member(inference, "covariance"), "cluster")):
            if isinstance(name, str) and name not in dataset.get("categorical", ()):
                taken.update(names[at] for at in index.matches(name))
        excluded = dataset.get("exclude", ())
        features = [name for name in names if name not in excluded and name not in taken]
        dataset = {"features": features} | dataset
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
    if (levels := declared_levels(values)) is not None:
        words = np.asarray(values, object).ravel()
        if _is_pandas(frame):
            column = sys.modules["pandas"].Categorical(words, levels, ordered=True)
        else:
            column = _ordered_dictionary(words, levels)
    elif np.ma.isMaskedArray(values):
        column = values.ravel()  # Both pandas and Arrow take its masked cells as missing.
    elif _is_pandas(frame) and _is_pandas(values, "Series"):
        column = values.array
    else:
        column = np.asarray(values).ravel()
    if _is_pandas(frame):
        return frame.assign(**{name: column})
    return frame.append_column(name, [column])


def _ordered_dictionary(words: Any, levels: list[Any]) -> Any:
    import pyarrow as pa

    code_of = {level: code for code, level in enumerate(levels)}
    codes = pa.array([code_of.get(word) for word in words], pa.int32())
    return pa.DictionaryArray.from_arrays(codes, list(map(str, levels)), ordered=True)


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
    import pyarrow as pa
    import pyarrow.parquet as pq

    from downslope.tables.formats.arrow import without_views
    from downslope.tables.formats.pandas_frames import arrow_of

    table = arrow_of(frame)
    categories = []
    for at, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):  # Only a dictionary keeps the order of the levels.
            categories.append(field.name)
            if chunks := table.column(at).chunks:
                table = table.set_column(at, field.name, list(map(without_views, chunks)))
    pq.write_table(
        table, file, compression="none", use_dictionary=categories, write_statistics=False
    )
