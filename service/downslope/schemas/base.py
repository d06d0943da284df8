"""The base classes and field types of all models."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    GetPydanticSchema,
    Tag,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapSerializer,
    WrapValidator,
)
from pydantic_core import InitErrorDetails, PydanticCustomError, core_schema

from downslope.arrays import Array, Indices

TAG_PREFIX = "\0"
"""Marks the union tags that Pydantic puts into error paths, so that they can be told from keys."""


class Request(BaseModel):
    model_config = ConfigDict(
        strict=True, extra="forbid", allow_inf_nan=False, frozen=True, use_attribute_docstrings=True
    )


class Reply(BaseModel):
    """Fields that were never set are left out of the JSON, and NaN is written as null. Both parse back as they were."""

    model_config = ConfigDict(use_attribute_docstrings=True)


def tag(name: str) -> Tag:
    return Tag(TAG_PREFIX + name)


def untagged(place: Sequence[str | int]) -> list[str | int]:
    return [part for part in place if not str(part).startswith(TAG_PREFIX)]


def chosen_by(
    choose: Callable[[Any], object], otherwise: str = "Input is of the wrong kind"
) -> Discriminator:
    """Pick one member of a union before validating, so that an error speaks of that member alone."""

    def discriminate(value: Any) -> str | None:
        name = choose(value)
        return TAG_PREFIX + name if isinstance(name, str) else None

    return Discriminator(
        discriminate, custom_error_type="unknown_kind", custom_error_message=otherwise
    )


def member(value: Any, key: str, default: object = None) -> object:
    """A field of either a JSON object or a model."""
    return value.get(key, default) if isinstance(value, dict) else getattr(value, key, None)


def invalid(message: str, *path: str | int) -> PydanticCustomError:
    """An error from a validator, about this path below the value that it validates."""
    return PydanticCustomError("invalid", "{message}", {"message": message, "path": path})


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


Count = Annotated[int, Field(ge=1, le=10**12), BeforeValidator(_whole)]
Index = Annotated[int, Field(ge=0, lt=2**53), BeforeValidator(_whole)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Name = Annotated[str, Field(max_length=1000)]
Floats = Annotated[list[float], Field(min_length=1, fail_fast=True)]


def _uncopied(value: object, validate: ValidatorFunctionWrapHandler) -> Any:
    """Pydantic would copy every record, and hold the interpreter lock throughout."""
    sound = isinstance(value, list) and value and all(isinstance(item, dict) for item in value)
    return value if sound else validate(value)


Records = Annotated[
    list[dict[str, Any]], Field(min_length=1, fail_fast=True), WrapValidator(_uncopied)
]


@dataclass(frozen=True)
class Excerpt:
    """Stands for a long list with a fault: its first item, and after `skipped` sound ones, those around the fault."""

    items: list[Any]
    skipped: int


def _listed(value: object, validate: ValidatorFunctionWrapHandler) -> Any:
    """The validated list. A fault in an excerpt is reported at its place in the whole."""
    if not isinstance(value, Excerpt):
        return validate(value)
    try:
        return validate(value.items)
    except ValidationError as error:
        found = error.errors()[0]
        place, kind = list(found["loc"]), PydanticCustomError(found["type"], found["msg"])
        item = next(position for position, part in enumerate(place) if isinstance(part, int))
        place[item] = int(place[item]) + value.skipped
        moved = InitErrorDetails(type=kind, loc=tuple(place), input=found["input"])
        raise ValidationError.from_exception_data(error.title, [moved]) from None


@np.errstate(all="ignore")
def _checked(given: Array) -> Array:
    """An array of float64 is not copied, and is read once."""
    if given.ndim not in (1, 2):
        raise invalid(
            f"This array has {given.ndim} dimensions; give one row, or one number, for each observation"
        )
    array = np.asarray(
        given if type(given) is np.ndarray else np.ma.filled(given.astype(float), np.nan),
        np.float64,
    )
    total = np.vdot(flat := array.ravel("K"), flat) if array.flags.forc else array.sum()
    if not np.isfinite(total) and not (finite := np.isfinite(array)).all():
        place = np.unravel_index(finite.argmin(), array.shape)
        raise invalid(f"Input should be a finite number, not {array[place]}", *map(int, place))
    return array


def _to_array(value: object, validate: ValidatorFunctionWrapHandler) -> Array:
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "biuf" and value.size:
            return _checked(value)
        if value.dtype.kind not in "biufOU":
            raise invalid(f"This array holds {value.dtype}; give real numbers")
        value = value.tolist()
    rows, skipped = _listed(value, validate), value.skipped if isinstance(value, Excerpt) else 0
    if isinstance(rows[0], list):
        for index, row in enumerate(rows, skipped):
            if len(row) != len(rows[0]):
                raise invalid(
                    f"This row has length {len(row)} and the first has {len(rows[0])}; make them equal",
                    index,
                )
    if isinstance(value, Excerpt):
        raise invalid("Give only numbers that fit in a float")
    return np.array(rows, dtype=np.float64)


_FlatOrRows = Annotated[
    Annotated[Floats, tag("flat")]
    | Annotated[list[Floats], Field(min_length=1, fail_fast=True), tag("rows")],
    chosen_by(
        lambda value: (
            "rows" if isinstance(value, list) and value and isinstance(value[0], list) else "flat"
        )
    ),
]
Numbers = Annotated[
    Array,
    GetPydanticSchema(lambda _, build: build(Annotated[_FlatOrRows, WrapValidator(_to_array)])),
]
"""A flat list of finite numbers or equally long rows of them, held as an array."""


def _to_indices(value: object, validate: ValidatorFunctionWrapHandler) -> Any:
    if not isinstance(value, np.ndarray):
        return _listed(value, validate)
    sound = value.ndim == 1 and value.size and value.dtype.kind == "i" and value.min() >= 0
    return value if sound else validate(value.tolist())


_IndexList = Annotated[
    list[Index],
    Field(min_length=1, fail_fast=True),
    WrapValidator(_to_indices),
    WrapSerializer(lambda indices, dump: dump(np.asarray(indices).tolist())),
]
RowIndices = Annotated[list[int] | Indices, GetPydanticSchema(lambda _, build: build(_IndexList))]
"""A list of row indices. A long one is held as an array."""


MOST_LISTED_STEPS = 10**6
"""Of a list with an item for each step."""


def _to_batches(value: object, validate: ValidatorFunctionWrapHandler) -> Any:
    return value if isinstance(value, ParsedBatches) else _listed(value, validate)


class ParsedBatches(list[Indices]):
    """A long list of batches, each of which the parser has found sound."""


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


def _reply_array(item: str | list[str], dimensions: int) -> GetPydanticSchema:
    """An array passes untouched, so that building a reply costs nothing. Lists become one, with null as NaN."""
    dtype = np.int64 if item == "integer" else np.float64
    schema: dict[str, Any] = {"type": item}
    for _ in range(dimensions):
        schema = {"type": "array", "items": schema}

    def parse(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value
        with suppress(TypeError, ValueError, OverflowError):
            if (array := np.array(value, dtype)).ndim == dimensions:
                return array
        raise ValueError(f"Input should be a {dimensions}-dimensional array of numbers")

    as_lists = core_schema.plain_serializer_function_ser_schema(np.ndarray.tolist, when_used="json")
    parser = core_schema.no_info_plain_validator_function(parse, serialization=as_lists)
    return GetPydanticSchema(lambda *_: parser.copy(), lambda *_: deepcopy(schema))


Vector = Annotated[Array, _reply_array("number", 1)]
Matrix = Annotated[Array, _reply_array("number", 2)]
OptionalVector = Annotated[Array, _reply_array(["number", "null"], 1)]
OptionalMatrix = Annotated[Array, _reply_array(["number", "null"], 2)]
Integers = Annotated[Indices, _reply_array("integer", 1)]


def _unless_arrays(value: object, validate: ValidatorFunctionWrapHandler) -> Any:
    first = value[0] if isinstance(value, list | np.ndarray) and len(value) else None
    return value if isinstance(first, np.ndarray) else validate(value)


Ragged = Annotated[
    list[Integers],
    WrapValidator(_unless_arrays),
    WrapSerializer(lambda rows, dump: dump(list(rows))),
]
"""Lists of indices that may differ in length. Where they do not, one two-dimensional array may stand for them."""
