"""Data frames as arguments.

Neither pandas nor Polars is imported here: whoever has such a frame has imported its library.
"""

import sys
from collections.abc import Mapping
from datetime import date, time, timedelta
from typing import Any, BinaryIO

import numpy as np

from downslope.errors import InvalidInputError
from downslope.glm.families import FAMILIES
from downslope.schemas.base import member
from downslope.tables.names import NameIndex
from downslope.wording import quoted


def _is_pandas(value: object, kind: str = "DataFrame") -> bool:
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind))


def as_frame(value: Any) -> Any:
    """Return a frame, a series or a mapping of columns as a pandas frame or an Arrow table.

    Anything else gives None.
    """
    if _is_pandas(value):
        return value.set_axis([str(name) for name in value.columns], axis="columns")
    if isinstance(value, Mapping) and any(_is_pandas(each, "Series") for each in value.values()):
        return as_frame(_joined(value))
    if hasattr(value, "to_frame"):
        return as_frame(value.to_frame(name=_name(value) or "x1"))
    # A single Arrow column also offers the stream, but it has chunks.
    is_table = hasattr(value, "__arrow_c_stream__") and not hasattr(value, "chunks")
    if not (is_table or isinstance(value, Mapping)):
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
    first, *others = (column.index for column in columns.values() if _is_pandas(column, "Series"))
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
    kind: Any = getattr(values, "dtype", None)
    if _is_pandas(values):
        kind = values.dtypes.iloc[0]
    if type(kind).__name__ not in ("CategoricalDtype", "Enum"):
        return None
    levels = list(kind.categories)
    # pandas sorts the levels if it is given no order.
    if getattr(kind, "ordered", True) or levels != sorted(levels, key=str):
        return levels
    return None


def with_declared_class(fields: dict[str, Any], y: Any) -> dict[str, Any]:
    """Return a call's fields with the positive class that y declares, which a list would lose."""
    model = fields.get("model", {})
    levels = declared_levels(y)
    family = FAMILIES.get(str(member(model, "loss")))
    is_open = family and family.two_classes and member(model, "positive_class") is None
    if not (levels and is_open):
        return fields
    present = set(np.asarray(y, object).ravel().tolist())
    last = next((level for level in reversed(levels) if level in present), None)
    return fields | {"model": dict(model) | {"positive_class": cell(last)}}


def with_outside_columns(
    frame: Any, y: Any, dataset: dict[str, Any], inference: Any = None
) -> tuple[Any, dict[str, Any]]:
    """Return the frame with a y and weights given as numbers, and the data set that names them.

    With such a y, every column is a feature but those excluded, the weights and the clusters.
    """
    dataset = dict(dataset)
    weights = dataset.get("weights")
    if y is not None:
        if "target" in dataset:
            raise InvalidInputError(
                "Give either y or target.", "/dataset/target", code="conflicting_fields"
            )
        names = _column_names(frame)
        left_out = list(dataset.get("exclude", ()))
        for name in (weights, member(member(inference, "covariance"), "cluster")):
            if isinstance(name, str) and name not in dataset.get("categorical", ()):
                left_out += [names[index] for index in NameIndex(names).matches(name)]
        features = dataset.setdefault("features", [name for name in names if name not in left_out])
        name = _name(y)
        if name and name in features:
            raise InvalidInputError(
                f"y is the column {quoted(name)}, which is also in x, and would predict itself.",
                "/dataset/y",
                code="conflicting_fields",
                remedy=f"Give target={quoted(name)} in the place of y, or drop that column from x.",
            )
    for field, argument, values in (("target", "y", y), ("weights", "weights", weights)):
        if isinstance(values, str | None):
            continue
        name = _name(values) or argument
        while name in _column_names(frame):
            name += "_"
        try:
            frame = _appended(frame, name, values, argument)
        except (ValueError, TypeError) as error:
            raise InvalidInputError(
                f"Give {argument} as one number for each row.", f"/dataset/{argument}"
            ) from error
        dataset[field] = name
    return frame, dataset


def _column_names(frame: Any) -> list[str]:
    return list(frame.columns if _is_pandas(frame) else frame.column_names)


def _name(series: object) -> str:
    name = getattr(series, "name", None)
    if name is None:
        return ""
    return str(name)


def _appended(frame: Any, name: str, values: Any, argument: str) -> Any:
    """Return the frame with the values as a new column. `argument` names them in an error."""
    pointer = f"/dataset/{argument}"
    if np.shape(values) not in ((len(frame),), (len(frame), 1)):
        raise InvalidInputError(
            f"{argument} has the shape {np.shape(values)} and x has {len(frame):,} rows. "
            "Give one number for each.",
            pointer,
        )
    in_pandas = _is_pandas(frame)
    is_series = _is_pandas(values, "Series")
    if in_pandas and (is_series or _is_pandas(values)) and not values.index.equals(frame.index):
        raise InvalidInputError(
            f"{argument} and x have different indexes, so their rows may not belong together. "
            f"Use {argument}.loc[x.index] to match them by label, "
            f"or {argument}.to_numpy() to match them by position.",
            pointer,
            code="unaligned_rows",
        )
    levels = declared_levels(values)
    if levels is not None:
        words = np.asarray(values, object).ravel()
        if in_pandas:
            column = sys.modules["pandas"].Categorical(words, levels, ordered=True)
        else:
            column = _ordered_dictionary(words, levels)
    elif np.ma.isMaskedArray(values):
        column = values.ravel()  # Both pandas and Arrow take its masked cells as missing.
    elif in_pandas and is_series:
        column = values.array
    else:
        column = np.asarray(values).ravel()
    if in_pandas:
        return frame.assign(**{name: column})
    return frame.append_column(name, [column])


def _ordered_dictionary(words: Any, levels: list[Any]) -> Any:
    """Return the words as an Arrow column that keeps the order of their levels."""
    import pyarrow as pa

    code_of = {level: code for code, level in enumerate(levels)}
    codes = pa.array([code_of.get(word) for word in words], pa.int32())
    return pa.DictionaryArray.from_arrays(codes, list(map(str, levels)), ordered=True)


def cell(value: Any) -> Any:
    """Return a value as JSON can hold it, in the unit that a table gives it."""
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
    if isinstance(value, date):
        return value.isoformat()
    return str(value)


def write_parquet(frame: Any, file: BinaryIO) -> None:
    """Write a frame for an upload, so that a service reads it as this process would."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from downslope.tables.formats.arrow import without_views
    from downslope.tables.formats.pandas_frames import arrow_of

    table = arrow_of(frame)
    categories = []
    for index, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):  # Only a dictionary keeps the order of the levels.
            categories.append(field.name)
            chunks = table.column(index).chunks
            if chunks:
                table = table.set_column(index, field.name, list(map(without_views, chunks)))
    pq.write_table(
        table, file, compression="none", use_dictionary=categories, write_statistics=False
    )
