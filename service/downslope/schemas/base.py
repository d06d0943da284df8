"""The base classes of all schemas, and the helpers and field types that they share."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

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
    WrapValidator,
)
from pydantic_core import PydanticCustomError

from downslope.wording import quoted

TAG_PREFIX = "\0"
"""Marks the union tags that Pydantic puts into error paths, so that they can be told from keys."""


class Request(BaseModel):
    """A part of a request. It is strict: no unknown key, no NaN, and no number as a string."""

    model_config = ConfigDict(
        strict=True, extra="forbid", allow_inf_nan=False, frozen=True, use_attribute_docstrings=True
    )


class Reply(BaseModel):
    """A part of a reply. A field that was never set is left out, and NaN is written as null."""

    model_config = ConfigDict(use_attribute_docstrings=True)


def tag(name: str) -> Tag:
    """Return the annotation that names one member of a union, for `chosen_by`."""
    return Tag(TAG_PREFIX + name)


def untagged(place: Sequence[str | int]) -> list[str | int]:
    """Return the location of a Pydantic error as keys and indices alone."""
    return [part for part in place if not str(part).startswith(TAG_PREFIX)]


def chosen_by(
    choose: Callable[[Any], object], otherwise: str = "Input is of the wrong kind"
) -> Discriminator:
    """Pick one member of a union before validating, so that an error speaks of that member alone.

    `choose` returns the name of the member's tag. If no member has it, the error is `otherwise`.
    """

    def discriminate(value: Any) -> str | None:
        name = choose(value)
        if isinstance(name, str):
            return TAG_PREFIX + name
        return None

    return Discriminator(
        discriminate, custom_error_type="unknown_kind", custom_error_message=otherwise
    )


def member(value: Any, key: str, default: object = None) -> object:
    """Return a field of either a JSON object or a model."""
    if isinstance(value, dict):
        return value.get(key, default)
    return getattr(value, key, None)


def invalid(message: str, *path: str | int) -> PydanticCustomError:
    """Return a validator's error. `path` leads from the validated value to the wrong place."""
    return PydanticCustomError("invalid", "{message}", {"message": message, "path": path})


def matching(pattern: str, advice: str) -> Any:
    """Return the annotation of a string that must match a pattern. Its error gives the advice."""

    def check(value: object, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(value)
        except ValidationError as error:
            if error.errors()[0]["type"] != "string_pattern_mismatch":
                raise
            raise invalid(f"{quoted(str(value))} cannot be used. {advice}") from None

    return GetPydanticSchema(
        lambda kind, build: build(Annotated[kind, Field(pattern=pattern), WrapValidator(check)])
    )


def _whole(value: object) -> object:
    """Accept 3.0 for 3, since many JSON writers do not tell them apart."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


Count = Annotated[int, Field(ge=1, le=10**12), BeforeValidator(_whole)]
Index = Annotated[int, Field(ge=0, lt=2**53), BeforeValidator(_whole)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Name = Annotated[str, Field(max_length=1000)]
Floats = Annotated[list[float], Field(min_length=1, fail_fast=True)]


def _uncopied(value: object, validate: ValidatorFunctionWrapHandler) -> Any:
    """Pass valid records through. Pydantic would copy each, holding the interpreter lock."""
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        return value
    return validate(value)


Records = Annotated[
    list[dict[str, Any]], Field(min_length=1, fail_fast=True), WrapValidator(_uncopied)
]
