"""What was meant by a key that means nothing where it stands, in words and as a fix."""

from collections.abc import Iterator, Sequence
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
from downslope.schemas.requests import PARTS
from downslope.wording import quoted_list

Path = Sequence[str | int]
"""The keys and indices that lead to a place in a request."""

MAX_ECHO = 40
"""The most characters of a user's key or value that a message repeats."""
MAX_ROUNDS = 32
"""Validation stops at the first wrong item of a list, so each wrong optimizer takes a round."""
MAX_FIX_VALUES = 2000
"""A fix with more values would not fit into the 8 KB of an error's reply."""

_OTHER_NAMES = {
    "lr": "learning_rate",
    "eta0": "learning_rate",
    "eps": "epsilon",
    "iterations": "max_steps",
    "random_state": "seed",
}
"""What other libraries call the same setting."""
_RELATED = {"alpha": "learning_rate", "betas": "beta1", "tol": "stop", "tolerance": "stop"}
"""These give a hint and no fix. torch's `alpha` is `rho` and scikit-learn's is a penalty, and the
other names take another kind of value."""


@dataclass(frozen=True)
class Correction:
    code: str
    reason: str
    remedy: str
    change: Fix | None
    """The change to the object that holds the key, if only one makes sense."""

    @property
    def message(self) -> str:
        return f"{self.reason} {self.remedy}"


def correct(key: str, given: dict[str, Any], allowed: list[str]) -> Correction:
    """Return what was meant by a key of the object `given`, which takes only those `allowed`."""
    reason = f'"{key[:MAX_ECHO]}" means nothing here.'
    methods = [name for name, model in METHODS.items() if key in model.model_fields]
    if methods and "method" in allowed:
        change = _descent_with(given)
        method = f"a method that takes it ({', '.join(methods)})"
        if change:
            method = " with ".join(f"{name} {value}" for name, value in change.items())
        return Correction("field_of_other_method", reason, f"Use {method}, or remove it.", change)

    for part, models in PARTS.items():
        fields = {name for model in models for name in model.model_fields}.difference(allowed)
        if part in allowed and key in fields:
            return _moved_into(part, [name for name in given if name in fields], given, reason)

    spelling = key[:MAX_ECHO].lower()
    spelling = _OTHER_NAMES.get(spelling, spelling)
    remedy = f"Remove it or use one of: {', '.join(allowed)}."
    for guess in get_close_matches(_RELATED.get(spelling, spelling), allowed, n=1):
        remedy = f"Did you mean {guess}? {remedy}"
    matches = [spelling]
    if spelling not in allowed:
        matches = get_close_matches(spelling, allowed, cutoff=0.8)
    change = None
    if len(matches) == 1 and matches[0] not in given:
        change = {key: None, matches[0]: given.get(key)}
    return Correction("unknown_field", reason, remedy, change)


def _moved_into(part: str, keys: list[str], given: dict[str, Any], reason: str) -> Correction:
    """Return the correction for keys that stand beside the part that they belong in."""
    place = f'under "{part}"'
    if part == "optimizers":
        place = f'in each of "{part}"'
    inside = given.get(part, {})
    change = None
    if isinstance(inside, dict) and inside.keys().isdisjoint(keys):
        change = dict.fromkeys(keys) | {part: inside | {key: given[key] for key in keys}}
    return Correction("unknown_field", reason, f"Put {quoted_list(keys)} {place}.", change)


def _descent_with(given: dict[str, Any]) -> Fix | None:
    """Return the change to the method that takes a plain descent's momentum or batches.

    torch's SGD takes momentum and any batch size. Here those are methods of their own.
    """
    method = given.get("method", "batch")
    if method in ("batch", "sgd", "minibatch") and "momentum" in given:
        change: Fix = {"method": "momentum"}
        if method != "batch" and "batch_size" not in given:
            change["batch_size"] = {"sgd": 1, "minibatch": USUAL_BATCH_SIZE}[method]
        return change
    has_batches = "batch_size" in given or (method == "batch" and "batches" in given)
    if method in ("batch", "sgd") and has_batches:
        return {"method": "minibatch"}
    return None


def correct_at(place: Path, document: Any, model: type[BaseModel]) -> Correction:
    """Return what was meant by the unknown key at the location of one of Pydantic's errors."""
    *parent, key = place
    given = reduce(getitem, untagged(parent), document)
    return correct(str(key), given, _fields_at(model, parent))


def settling_fix(errors: list[ErrorDetails], document: Any, model: type[BaseModel]) -> Fix | None:
    """Return one fix for all unknown keys, if it is short and leaves a valid request."""
    corrected = document
    for _ in range(MAX_ROUNDS):
        places = [error["loc"] for error in errors if error["type"] == "extra_forbidden"]
        del places[MAX_ROUNDS:]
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
    """Return whether a fix is short, and can be written as JSON."""
    if len(list(islice(_values(fix), MAX_FIX_VALUES))) == MAX_FIX_VALUES:
        return False
    try:
        orjson.dumps(fix)
    except orjson.JSONEncodeError:  # It holds an array, or an integer of more than 64 bits.
        return False
    return True


def _changed(part: Any, path: Path, change: Fix) -> Any:
    """Return a copy of `part` in which the change is laid over the object at `path`."""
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
    """Return the fix that turns `old` into `new`. A list can only be replaced whole."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    changed = {
        key: _difference(old.get(key), value)
        for key, value in new.items()
        if value is not old.get(key)
    }
    return {key: None for key in old if key not in new} | changed


def _values(part: object) -> Iterator[object]:
    """Yield a JSON value and every value inside it."""
    yield part
    if isinstance(part, dict):
        part = list(part.values())
    if isinstance(part, list):
        for child in part:
            yield from _values(child)


@cache
def _core_schema(model: type[BaseModel]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a model's Pydantic schema, and the definitions that it refers to by name."""
    schema: Any = model.__pydantic_core_schema__
    return schema, {definition["ref"]: definition for definition in schema.get("definitions", ())}


def _fields_at(model: type[BaseModel], place: Path) -> list[str]:
    """Return the keys that the object at an error's location takes, by following the schema."""
    schema, definitions = _core_schema(model)
    steps: Iterator[str | int] = iter(place)
    while True:
        if schema["type"] == "definition-ref":
            schema = definitions[schema["schema_ref"]]
        elif "schema" in schema:
            schema = schema["schema"]
        elif (step := next(steps, None)) is None:
            return list(schema["fields"])
        elif isinstance(step, int):
            schema = schema["items_schema"]
        else:
            schema = (schema.get("fields") or schema["choices"])[step]
