"""From the arguments of a Python call to a request, whether it is answered here or by a service."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import numpy as np
from isal.isal_zlib import crc32

from downslope.errors import DownslopeError, InvalidInputError
from downslope.fitting.context import Context, no_service
from downslope.interface import frames
from downslope.schemas import datasets
from downslope.schemas.base import Reply, Request
from downslope.schemas.corrections import correct
from downslope.schemas.decoding import validate
from downslope.schemas.requests import PARTS, Subject
from downslope.schemas.tables import DatasetResponse, ReadOptions
from downslope.settings import load_settings
from downslope.tables.table import Table

AnyRequest = TypeVar("AnyRequest", bound=Subject)
Read = Callable[[Any, ReadOptions], Table | DatasetResponse]
"""A function that makes a table of a file or a frame, in memory or on a service."""

CELL_OPTIONS = {"decimal", "date_order", "na_values"}
"""The reading options that say how cells are written, and so hold for a second file too."""


def refuse_id(id: str) -> NoReturn:
    """Raise the error for the id of an uploaded table in a call that has no service."""
    raise no_service(id)


def make_request(
    schema: type[AnyRequest],
    x: Any,
    y: Any,
    keywords: Mapping[str, Any],
    read: Read,
    look_up: Callable[[str], DatasetResponse] = refuse_id,
) -> AnyRequest:
    """Return the validated request for a call's arguments.

    Files and frames are handed to `read`. `look_up` describes a table that is given by its id.
    """
    body = _nested(schema, keywords)
    if not isinstance(body.setdefault("dataset", {}), Mapping):
        return validate(body, schema)
    source = _add_data(body, x, y)
    dataset = body["dataset"] = _with_arrays(body["dataset"])
    rows = body.pop("predict", None)

    table = None
    reading = {}
    if source is not None:
        reading = {name: body.pop(name) for name in ReadOptions.model_fields if name in body}
        options = validate(reading, ReadOptions)
        # The other keywords are checked first, so that a mistake does not wait for a large file.
        validate(body | {"dataset": dataset | {"id": ""}}, schema)
        table = read(source, options)
        dataset |= _reference(table)

    if rows is not None:
        options = ReadOptions(
            **{name: reading[name] for name in CELL_OPTIONS & reading.keys()},
            text_columns=[
                name for name in reading.get("text_columns", ()) if name != dataset.get("target")
            ],
        )
        columns = _possible_features(validate(body, schema).dataset, table, look_up)
        body["predict"] = new_rows(rows, columns, options, read)
    return validate(body, schema)


@cache
def _places(schema: type[Request]) -> dict[str, str | None]:
    """Return the part of the request that each keyword belongs in, or None for its top level."""
    places = {
        name: part
        for part, models in PARTS.items()
        if part in schema.model_fields
        for model in models
        for name in model.model_fields
    }
    return places | dict.fromkeys([*schema.model_fields, *ReadOptions.model_fields])


def _nested(schema: type[Request], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords as the body of a request. A keyword that is None keeps its default."""
    places = _places(schema)
    body: dict[str, Any] = {}
    parts: dict[str, dict[str, Any]] = {}
    for name, value in keywords.items():
        if name not in places:
            nearest = correct(name, dict(keywords), list(places))
            raise InvalidInputError(
                nearest.reason,
                f"/{name}",
                code=nearest.code,
                remedy=nearest.remedy,
                fix=nearest.change,
            )
        if value is None:
            continue
        part = places[name]
        holds_data = part == "dataset" or name in ("dataset", "predict")
        if not holds_data or isinstance(value, Request):
            value = plain(value)
        if part is None:
            body[name] = value
        else:
            parts.setdefault(part, {})[name] = value

    for part, fields in parts.items():
        given = body.get(part, {})
        if isinstance(given, list):
            body[part] = [_merged(part, item, fields) for item in given]
        else:
            body[part] = _merged(part, given, fields)
    return body


def _merged(part: str, given: Any, fields: dict[str, Any]) -> Any:
    """Return a part of the request with more fields. What is no mapping is left for validation."""
    if not isinstance(given, Mapping):
        return given
    for name in fields:
        if name in given:
            raise InvalidInputError(
                f"{name} is given twice, as an argument and in {part}. Give it once.",
                f"/{part}/{name}",
                code="conflicting_fields",
            )
    return {**given, **fields}


def _add_data(body: dict[str, Any], x: Any, y: Any) -> Any:
    """Put x and y into the body's data set. Return the file or the frame to read, if x is one."""
    given = {}
    if isinstance(y, str):
        given["target"] = y
    elif y is not None:
        given["y"] = y

    source = _as_source(x)
    if isinstance(x, DatasetResponse):
        given["id"] = x.id
    elif _are_records(x):
        given["records"] = x
    elif source is None and x is not None:
        given["x"] = x
    dataset = _merged("dataset", body["dataset"], given)

    if "x" in dataset and dataset.keys() & {"target", "formula"}:
        raise InvalidInputError(
            f"A {type(x).__name__} has no named columns. "
            "Give y, or give a data frame, records or a file with target.",
            "/dataset/target",
            code="conflicting_fields",
        )
    if source is None and not isinstance(y, np.ndarray | list | None):
        body.update(frames.with_declared_class(body, y))
    if source is not None:
        if not is_file(source):
            y = dataset.pop("y", None)
            source, dataset = frames.with_outside_columns(source, y, dataset, body.get("inference"))
        for name in sorted(dataset.keys() - datasets.TableFields.model_fields):
            raise InvalidInputError(
                f"{name} does not go with a file or a frame. "
                "Name its columns in target and features.",
                f"/dataset/{name}",
                code="unknown_field",
            )
    body["dataset"] = dataset
    return source


def _as_source(data: Any) -> Any:
    """Return the data as a file or a frame to be read, or None if they are neither."""
    if isinstance(data, np.ndarray | list | tuple | None):
        return None
    if is_file(data):
        return data
    return frames.as_frame(data)


def _reference(table: Table | DatasetResponse) -> dict[str, Any]:
    """Return the field by which a request refers to a table."""
    if isinstance(table, Table):
        return {"table": table}
    return {"id": table.id}


def _possible_features(
    dataset: Any, table: Table | DatasetResponse | None, look_up: Callable[[str], DatasetResponse]
) -> Iterator[str]:
    """Yield the names of the columns that a fit of this data set may use as features."""
    if not isinstance(dataset, datasets.TableFields):
        yield from getattr(dataset, "feature_names", None) or ()
    elif dataset.formula is not None:
        yield from re.findall(r"\w+", dataset.formula.partition("~")[2])
    elif dataset.features is not None:
        yield from dataset.features
    else:
        if isinstance(dataset, datasets.RecordData):
            names = set().union(*dataset.records)
        else:
            names = {column.name for column in (table or look_up(vars(dataset)["id"])).columns}
        # A column with the name "id" is no feature by default.
        left_out = {"id", dataset.target, *dataset.exclude}
        yield from (name for name in names if left_out.isdisjoint([name, name.lower()]))
        yield from dataset.categorical


def new_rows(rows: Any, columns: Iterable[str], options: ReadOptions, read: Read) -> dict[str, Any]:
    """Return rows to predict as the fields of a request's `predict`.

    `columns` names the fitted columns, and is read only if a mapping could be meant in two ways.
    """
    if isinstance(rows, DatasetResponse):
        return _reference(rows)
    if isinstance(rows, Mapping):
        if _is_request_form(rows, columns):
            return _with_arrays(rows)
        if all(map(_is_cell, rows.values())):
            rows = [rows]
    if _are_records(rows):
        return _with_arrays({"records": rows})
    source = _as_source(rows)
    if source is None:
        return _with_arrays({"x": rows})
    return _reference(read(source, options))


def _is_request_form(rows: Mapping[str, Any], columns: Iterable[str]) -> bool:
    """Return whether a mapping is `predict` as the JSON has it, and not a column of that name."""
    if list(rows) not in (["x"], ["records"], ["id"]):
        return False
    ((name, value),) = rows.items()
    if _is_cell(value):
        if name != "id":
            return False
    elif not all(map(_is_cell, islice(value, 1))):
        return True
    return name not in (column.strip().lower() for column in columns)


def _is_cell(value: object) -> bool:
    return isinstance(value, str) or not np.iterable(value)


def plain(value: Any) -> Any:
    """Return a value as JSON would give it, from numpy's types, tuples or a part of a result."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, Request | Reply):
        return {name: plain(item) for name, item in value if name in value.model_fields_set}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    return value


def _with_arrays(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return a data set's fields with their numbers as arrays, and all else as `plain` does."""
    converted = {}
    for name, value in fields.items():
        if name == "records" and _are_records(value):
            converted[name] = [
                {str(key): frames.cell(item) for key, item in row.items()} for row in value
            ]
        elif name in ("x", "y", "weights"):
            converted[name] = _numbers(value)
        else:
            converted[name] = plain(value)
    return converted


def _numbers(value: Any) -> Any:
    """Return an array of numbers. Anything else is left for validation, which names the fault."""
    if isinstance(value, np.ndarray | str | None):
        return value
    with suppress(ValueError, TypeError, OverflowError):
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            return array
    return plain(value)


def _are_records(value: Any) -> bool:
    return (
        isinstance(value, list | tuple)
        and bool(value)
        and all(isinstance(item, Mapping) for item in value)
    )


def is_file(value: object) -> bool:
    """Return whether the value is a path or an open file."""
    return isinstance(value, str | os.PathLike) or (
        hasattr(type(value), "read") and hasattr(value, "seekable")
    )


def input_paths(*arguments: Any) -> tuple[Path, ...]:
    """Return the absolute paths of those arguments that are files, which no output may replace."""
    paths = []
    for file in filter(is_file, arguments):
        if not isinstance(file, os.PathLike):
            file = getattr(file, "name", file)
        if isinstance(file, str | os.PathLike):
            paths.append(Path(file).expanduser().absolute())
    return tuple(paths)


def checksum(data: Any) -> int:
    """Return the CRC-32 of an open file, or of the arrays that a data set shares with the caller.

    Other data sets hold copies, which cannot change, and their checksum is 0.
    """
    total = 0
    if isinstance(data, datasets.ArrayData):
        for array in (data.x, data.y, data.weights):
            if isinstance(array, np.ndarray):
                for chunk in _contiguous_chunks(array):
                    total = crc32(chunk, total)
    elif not isinstance(data, Request):
        data.seek(0)
        while chunk := data.read(2**20):
            total = crc32(chunk, total)
    return total


def _contiguous_chunks(array: Any) -> Iterable[Any]:
    """Return the array's numbers in contiguous pieces, without copying all of it at once."""
    if array.flags.forc:
        return [array.ravel("K")]
    flags: Any = ["readonly", "contig"]
    return np.nditer(array, ["external_loop", "buffered"], flags)


def require_unchanged(data: Any, fitted_checksum: int) -> None:
    """Refuse to draw data that are no longer those that were fitted."""
    if checksum(data) != fitted_checksum:
        raise InvalidInputError(
            "The data have changed since the fit, so a picture would not show what was fitted.",
            code="data_changed",
            remedy="Fit again, or draw the result before you change them.",
        )


@cache
def shared_context() -> Context:
    """Return the context that calls share, since loading the settings takes longer than a fit."""
    return Context(load_settings())


@contextmanager
def local_context() -> Iterator[Context]:
    """Yield the context of a call in this process."""
    try:
        yield shared_context()
    except DownslopeError:
        shared_context.cache_clear()  # The user may now raise a limit, so load them again.
        raise


def read_here(source: Any, options: ReadOptions) -> Table:
    """Read a file or a frame into memory."""
    from downslope.interface.files import opened
    from downslope.tables.read import read_table, table_from_frame

    with local_context() as context:
        if not is_file(source):
            return table_from_frame(source, options, context.settings)
        with opened(source) as file:
            return read_table(file, options, context.settings)[0]
