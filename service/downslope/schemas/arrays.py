"""The types of fields that are lists in JSON and numpy arrays in Python."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import (
    Field,
    GetPydanticSchema,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapSerializer,
    WrapValidator,
)
from pydantic_core import InitErrorDetails, PydanticCustomError, core_schema

from downslope.arrays import Array, Indices
from downslope.schemas.base import Floats, Index, chosen_by, invalid, tag


@dataclass(frozen=True)
class Excerpt:
    """The part of a long list in which the parser met a fault.

    `items` holds the list's first item and then those around the fault. Between them, `skipped`
    valid items are left out.
    """

    items: list[Any]
    skipped: int


def _validate_list(value: object, validate: ValidatorFunctionWrapHandler) -> Any:
    """Return the validated list. A fault in an excerpt is reported at its place in the whole."""
    if not isinstance(value, Excerpt):
        return validate(value)
    try:
        return validate(value.items)
    except ValidationError as error:
        fault = error.errors()[0]
        place = list(fault["loc"])
        first_index = next(at for at, part in enumerate(place) if isinstance(part, int))
        place[first_index] = int(place[first_index]) + value.skipped
        kind = PydanticCustomError(fault["type"], fault["msg"])
        moved = InitErrorDetails(type=kind, loc=tuple(place), input=fault["input"])
        raise ValidationError.from_exception_data(error.title, [moved]) from None


@np.errstate(all="ignore")
def _finite_floats(given: Array) -> Array:
    """Return a caller's array as finite float64. One that is so already is not copied."""
    if given.ndim not in (1, 2):
        raise invalid(
            f"This array has {given.ndim} dimensions; "
            "give one row, or one number, for each observation"
        )
    if type(given) is not np.ndarray:  # It may be a masked array.
        given = np.ma.filled(given.astype(float), np.nan)
    array = np.asarray(given, np.float64)

    # A finite sum proves that every number is finite, in one pass and with no temporary array.
    if array.flags.forc:
        flat = array.ravel("K")
        total = np.vdot(flat, flat)
    else:
        total = array.sum()
    if np.isfinite(total):
        return array
    finite = np.isfinite(array)
    if not finite.all():
        place = np.unravel_index(finite.argmin(), array.shape)
        raise invalid(f"Input should be a finite number, not {array[place]}", *map(int, place))
    return array


def _to_array(value: object, validate: ValidatorFunctionWrapHandler) -> Array:
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "biuf" and value.size:
            return _finite_floats(value)
        if value.dtype.kind not in "biufOU":
            raise invalid(f"This array holds {value.dtype}; give real numbers")
        value = value.tolist()
    rows = _validate_list(value, validate)
    if isinstance(value, Excerpt):
        _check_lengths(rows, value.skipped)
        raise invalid("Give only numbers that fit in a float")
    _check_lengths(rows)
    return np.array(rows, dtype=np.float64)


def _check_lengths(rows: list[Any], skipped: int = 0) -> None:
    if not isinstance(rows[0], list):
        return
    for index, row in enumerate(rows, skipped):
        if len(row) != len(rows[0]):
            raise invalid(
                f"This row has length {len(row)} and the first has {len(rows[0])}; make them equal",
                index,
            )


def _flat_or_rows(value: object) -> str:
    if isinstance(value, list) and value and isinstance(value[0], list):
        return "rows"
    return "flat"


_FlatOrRows = Annotated[
    Annotated[Floats, tag("flat")]
    | Annotated[list[Floats], Field(min_length=1, fail_fast=True), tag("rows")],
    chosen_by(_flat_or_rows),
]
Numbers = Annotated[
    Array,
    GetPydanticSchema(lambda _, build: build(Annotated[_FlatOrRows, WrapValidator(_to_array)])),
]
"""A flat list of finite numbers or equally long rows of them, held as an array."""


def _to_indices(value: object, validate: ValidatorFunctionWrapHandler) -> Any:
    if not isinstance(value, np.ndarray):
        return _validate_list(value, validate)
    if value.ndim == 1 and value.size and value.dtype.kind == "i" and value.min() >= 0:
        return value
    return validate(value.tolist())


_IndexList = Annotated[
    list[Index],
    Field(min_length=1, fail_fast=True),
    WrapValidator(_to_indices),
    WrapSerializer(lambda indices, dump: dump(np.asarray(indices).tolist())),
]
RowIndices = Annotated[list[int] | Indices, GetPydanticSchema(lambda _, build: build(_IndexList))]
"""A list of row indices. A long one is held as an array."""


MOST_LISTED_STEPS = 10**6
"""The greatest length of a list that has an item for each step."""


def _to_batches(value: object, validate: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(value, ParsedBatches):
        return value
    return _validate_list(value, validate)


class ParsedBatches(list[Indices]):
    """A long list of batches, which the parser has already validated."""


_BatchList = Annotated[
    list[Annotated[list[Index], Field(min_length=1, fail_fast=True)]],
    Field(min_length=1, max_length=MOST_LISTED_STEPS, fail_fast=True),
    WrapValidator(_to_batches),
    WrapSerializer(lambda batches, dump: dump([np.asarray(batch).tolist() for batch in batches])),
]
Batches = Annotated[
    list[list[int]] | ParsedBatches, GetPydanticSchema(lambda _, build: build(_BatchList))
]
"""Lists of row indices. In a long list each is held as an array."""


def _reply_array(
    item: str | list[str], dimensions: int, dtype: type = np.float64
) -> GetPydanticSchema:
    """Return the annotation of an array in a reply, whose items have this JSON type.

    An array passes untouched, so that building a reply costs nothing. A list becomes an array, with
    NaN for null.
    """
    schema: dict[str, Any] = {"type": item}
    for _ in range(dimensions):
        schema = {"type": "array", "items": schema}

    def parse(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value
        with suppress(TypeError, ValueError, OverflowError):
            array: Any = np.array(value, dtype)
            if array.ndim == dimensions:
                return array
        raise ValueError(f"Input should be a {dimensions}-dimensional array of numbers")

    as_lists = core_schema.plain_serializer_function_ser_schema(np.ndarray.tolist, when_used="json")
    parser = core_schema.no_info_plain_validator_function(parse, serialization=as_lists)
    return GetPydanticSchema(lambda *_: parser.copy(), lambda *_: deepcopy(schema))


Vector = Annotated[Array, _reply_array("number", 1)]
Matrix = Annotated[Array, _reply_array("number", 2)]
OptionalVector = Annotated[Array, _reply_array(["number", "null"], 1)]
OptionalMatrix = Annotated[Array, _reply_array(["number", "null"], 2)]
Integers = Annotated[Indices, _reply_array("integer", 1, np.int64)]


def _unless_arrays(value: object, validate: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(value, list | np.ndarray) and len(value) and isinstance(value[0], np.ndarray):
        return value
    return validate(value)


Ragged = Annotated[
    list[Integers],
    WrapValidator(_unless_arrays),
    WrapSerializer(lambda rows, dump: dump(list(rows))),
]
"""Lists of indices that may differ in length. If they do not, they may be one 2-D array."""
