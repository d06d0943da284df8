"""The base classes and field types of all models."""

from collections.abc import Callable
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
    WithJsonSchema,
    WrapValidator,
)
from pydantic_core import InitErrorDetails, PydanticCustomError

from downslope.solvers.arrays import Array, Indices

TAG_PREFIX = "\0"
"""Marks the union tags that Pydantic puts into error paths, so that they can be told from keys."""


class Request(BaseModel):
    model_config = ConfigDict(
        strict=True, extra="forbid", allow_inf_nan=False, frozen=True, use_attribute_docstrings=True
    )


class Reply(BaseModel):
    """Fields that were never set are left out of the JSON, and NaN is written as null."""

    model_config = ConfigDict(arbitrary_types_allowed=True, use_attribute_docstrings=True)


def tag(name: str) -> Tag:
    return Tag(TAG_PREFIX + name)


def chosen_by(choose: Callable[[Any], object], otherwise: str = "Input is of the wrong kind") -> Discriminator:
    """Pick one member of a union before validating, so that an error speaks of that member alone."""

    def discriminate(value: Any) -> str | None:
        name = choose(value)
        return TAG_PREFIX + name if isinstance(name, str) else None

    return Discriminator(discriminate, custom_error_type="unknown_kind", custom_error_message=otherwise)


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


Records = Annotated[list[dict[str, Any]], Field(min_length=1, fail_fast=True), WrapValidator(_uncopied)]


@dataclass(frozen=True)
class Excerpt:
    """Stands for a long list with a fault: its first item, and after `skipped` sound ones, those around the fault."""

    items: list[Any]
    skipped: int


def _to_array(value: object, validate: ValidatorFunctionWrapHandler) -> Array:
    if isinstance(value, np.ndarray):  # Checked while it was decoded.
        return value
    items, skipped = (value.items, value.skipped) if isinstance(value, Excerpt) else (value, 0)
    try:
        rows = validate(items)
    except ValidationError as error:
        if not skipped:
            raise
        found = error.errors()[0]
        form, index, *within = found["loc"]
        kind = PydanticCustomError(found["type"], found["msg"])
        moved = InitErrorDetails(type=kind, loc=(form, int(index) + skipped, *within), input=found["input"])
        raise ValidationError.from_exception_data(error.title, [moved]) from None
    if isinstance(rows[0], list):
        for index, row in enumerate(rows, skipped):
            if len(row) != len(rows[0]):
                raise invalid(
                    f"This row has length {len(row)} and the first has {len(rows[0])}; make them equal", index
                )
    if isinstance(value, Excerpt):
        raise invalid("Give only numbers that fit in a float")
    return np.array(rows, dtype=np.float64)


_FlatOrRows = Annotated[
    Annotated[Floats, tag("flat")] | Annotated[list[Floats], Field(min_length=1, fail_fast=True), tag("rows")],
    chosen_by(lambda value: "rows" if isinstance(value, list) and value and isinstance(value[0], list) else "flat"),
]
Numbers = Annotated[Array, GetPydanticSchema(lambda _, build: build(Annotated[_FlatOrRows, WrapValidator(_to_array)]))]
"""A flat list of finite numbers or equally long rows of them, held as an array."""


def _array_of(item: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": item}


_NUMBER, _OPTIONAL = {"type": "number"}, {"type": ["number", "null"]}
Vector = Annotated[Array, WithJsonSchema(_array_of(_NUMBER))]
Matrix = Annotated[Array, WithJsonSchema(_array_of(_array_of(_NUMBER)))]
OptionalVector = Annotated[Array, WithJsonSchema(_array_of(_OPTIONAL))]
OptionalMatrix = Annotated[Array, WithJsonSchema(_array_of(_array_of(_OPTIONAL)))]
Integers = Annotated[Indices, WithJsonSchema(_array_of({"type": "integer"}))]
