"""What was meant by a key that means nothing where it stands, in words and as a fix."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, reduce
from itertools import islice
from operator import getitem
from typing import Any

import orjson
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from downslope.errors import Fix
from downslope.optimize.batches import USUAL_BATCH_SIZE
from downslope.schemas.base import untagged
from downslope.schemas.optimizers import METHODS

Path = Sequence[str | int]
"""The keys and indices that lead to a place in a request."""

MAX_ECHO = 40
MAX_ROUNDS = 32
"""Validation stops at the first wrong item of a list, so each wrong optimizer takes a round."""
MAX_FIX_VALUES = 2000
"""More would not fit into a problem."""

_OTHER_NAMES = {
    "lr": "learning_rate",
    "eta0": "learning_rate",
    "eps": "epsilon",
    "iterations": "max_steps",
    "random_state": "seed",
}
_RELATED = {"alpha": "learning_rate", "betas": "beta1", "tol": "stop", "tolerance": "stop"}
"""Only a hint: torch's `alpha` is `rho`, scikit-learn's is a penalty, and the others take another kind of value."""


@dataclass(frozen=True)
class Correction:
    code: str
    reason: str
    remedy: str
    change: Fix | None
    """To the object that holds the key, if only one makes sense."""

    @property
    def message(self) -> str:
        return f"{self.reason} {self.remedy}"


def correct(key: str, given: dict[str, Any], allowed: list[str]) -> Correction:
    """For a key of the object `given`, which takes only those `allowed`."""
    reason = f'"{key[:MAX_ECHO]}" means nothing here.'
    takers = (
        [name for name, model in METHODS.items() if key in model.model_fields]
        if "method" in allowed
        else []
    )
    if takers:
        change = _descent_with(given)
        words = " with ".join(f"{name} {value}" for name, value in (change or {}).items())
        remedy = (
            f"Use {words or 'a method that takes it (' + ', '.join(takers) + ')'}, or remove it."
        )
        return Correction("field_of_other_method", reason, remedy, change)
    spelling = key[:MAX_ECHO].lower()
    spelling = _OTHER_NAMES.get(spelling, spelling)
    guesses = get_close_matches(_RELATED.get(spelling, spelling), allowed, n=1)
    remedy = (
        "".join(f"Did you mean {guess}? " for guess in guesses)
        + f"Remove it or use one of: {', '.join(allowed)}."
    )
    close = [spelling] if spelling in allowed else get_close_matches(spelling, allowed, cutoff=0.8)
    clear = len(close) == 1 and close[0] not in given
    return Correction(
        "unknown_field", reason, remedy, {key: None, close[0]: given.get(key)} if clear else None
    )


def _descent_with(given: dict[str, Any]) -> Fix | None:
    """torch's SGD takes momentum and any batch size. Here those are methods of their own."""
    method = given.get("method", "batch")
    if method in ("batch", "sgd", "minibatch") and "momentum" in given:
        size = (
            None if "batch_size" in given else {"sgd": 1, "minibatch": USUAL_BATCH_SIZE}.get(method)
        )
        return {"method": "momentum"} | ({"batch_size": size} if size else {})
    batched = "batch_size" in given or (method == "batch" and "batches" in given)
    return {"method": "minibatch"} if method in ("batch", "sgd") and batched else None


def correct_at(place: Path, document: Any, model: type[BaseModel]) -> Correction:
    """For the key at the location of one of Pydantic's errors."""
    return correct(
        str(place[-1]),
        reduce(getitem, untagged(place[:-1]), document),
        _fields_at(model, place[:-1]),
    )


def settling_fix(errors: list[ErrorDetails], document: Any, model: type[BaseModel]) -> Fix | None:
    """The corrections of all unknown keys as one fix, if it is short and leaves a valid request."""
    corrected = document
    for _ in range(MAX_ROUNDS):
        places = [error["loc"] for error in errors if error["type"] == "extra_forbidden"][
            :MAX_ROUNDS
        ]
        changes = [correct_at(place, corrected, model).change for place in places]
        if not changes or not all(changes):
            return None
        for place, change in zip(places, filter(None, changes), strict=True):
            corrected = _changed(corrected, untagged(place[:-1]), change)
        fix: Fix = _difference(document, corrected)
        if not _can_be_sent(fix):
            return None
        try:
            model.model_validate(corrected)
            return fix
        except ValidationError as error:
            errors = error.errors(include_url=False)
    return None


def _can_be_sent(fix: Fix) -> bool:
    with suppress(orjson.JSONEncodeError):  # An array, or an integer of more than 64 bits.
        return len(list(islice(_values(fix), MAX_FIX_VALUES))) < MAX_FIX_VALUES and bool(
            orjson.dumps(fix)
        )
    return False


def _changed(part: Any, path: Path, change: Fix) -> Any:
    if not path:
        return {
            key: value
            for key, value in (part | change).items()
            if key not in change or value is not None
        }
    copy = part.copy()
    copy[path[0]] = _changed(part[path[0]], path[1:], change)
    return copy


def _difference(old: Any, new: Any) -> Any:
    """A list can only be replaced whole."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    changed = {
        key: _difference(old.get(key), value)
        for key, value in new.items()
        if value is not old.get(key)
    }
    return {key: None for key in old if key not in new} | changed


def _values(part: object) -> Iterator[object]:
    yield part
    for child in (
        part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    ):
        yield from _values(child)


@cache
def _core_schema(model: type[BaseModel]) -> tuple[dict[str, Any], dict[str, Any]]:
    schema: Any = model.__pydantic_core_schema__
    return schema, {definition["ref"]: definition for definition in schema.get("definitions", ())}


def _fields_at(model: type[BaseModel], place: Path) -> list[str]:
    """The keys of the object at an error's location, found by following that location through the model's schema."""
    schema, definitions = _core_schema(model)
    steps: Iterator[str | int] = iter(place)
    while True:
        if schema["type"] == "definition-ref":
            schema = definitions[schema["schema_ref"]]
        elif "schema" in schema:
            schema = schema["schema"]
        elif (step := next(steps, None)) is None:
            return list(schema["fields"])
        else:
            schema = (
                schema["items_schema"]
                if isinstance(step, int)
                else (schema.get("fields") or schema["choices"])[step]
            )
