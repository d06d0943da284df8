"""From the values of a target to the y that a family takes."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from downslope.arrays import Array
from downslope.errors import InvalidInputError
from downslope.schemas.datasets import Model
from downslope.tables.values.cells import as_cell, label, read_cell
from downslope.wording import quoted, quoted_list

Place = Callable[[int], tuple[str, str]]
"""A function that says where a row's target is, in words and as a pointer."""

POSITIVE_CLASS = "/model/positive_class"


def encode_target(
    values: Array,
    model: Model,
    place: Place,
    name_of: Callable[[float], str] = label,
    *,
    ordered: bool = True,
) -> tuple[Array, tuple[str, ...]]:
    """Return the y that the model's loss takes and, if that is 0 and 1, the classes they stand for.

    `name_of` names the class that a value stands for. `ordered` says that the later class has the
    greater value, which holds for numbers and for the codes of levels in a declared order.
    """
    family = model.family
    invalid = family.invalid(values)
    if invalid is not None and invalid.any():
        row = int(invalid.argmax())
        where, pointer = place(row)
        raise InvalidInputError(
            f"The {family.name} loss takes {family.valid_targets}, "
            f"and {where} has {values[row]:g}.",
            pointer,
            code="unusable_target",
            remedy="Correct it, mark it as missing, or use another loss.",
        )
    if not family.two_classes:
        return values, ()
    low = float(values.min()) + 0.0  # Adding zero turns -0 into 0.
    high = float(values.max()) + 0.0
    if ((values != low) & (values != high)).any():
        raise _third_class(values, place, name_of)
    value_of = {name_of(low): low, name_of(high): high}
    names = list(value_of)
    if not ordered:
        names.sort(key=_natural_order)
    classes = positive_last(names, model)
    if (value_of[classes[0]], value_of[classes[-1]]) == (0, 1):
        return values, classes  # A stored column stays a view.
    return 1.0 * (values == value_of[classes[-1]]), classes


def positive_last(classes: Sequence[str], model: Model) -> tuple[str, ...]:
    """Return the classes in their order, but with the model's `positive_class` last."""
    if model.positive_class is None:
        return tuple(classes)
    positive = find_class(classes, model.positive_class, POSITIVE_CLASS)
    return (*(name for name in classes if name != positive), positive)


def find_class(classes: Sequence[str], given: str | float | bool, pointer: str) -> str:
    """Return the class that `given` spells, or else the only one with its value, as 1 for true."""
    text = label(as_cell(given))
    if text in classes:
        return text
    alike = [name for name in classes if _natural_order(name)[:2] == _natural_order(text)[:2]]
    if len(alike) == 1:
        return alike[0]
    raise InvalidInputError(
        f"The target has no class {quoted(text)} in the rows used.",
        pointer,
        code="unknown_class",
        remedy=f"Use one of {quoted_list(classes)}.",
    )


def _natural_order(name: str) -> tuple[float, str, str]:
    """Return a key that sorts numbers and booleans by value, and then words, ignoring case."""
    for kind in ("number", "boolean"):
        value = read_cell(name, kind, ".")
        if value is not None:
            return value, "", name
    return math.inf, name.casefold(), name


def _third_class(values: Array, place: Place, name_of: Callable[[float], str]) -> InvalidInputError:
    distinct, first_rows, counts = np.unique(values, return_index=True, return_counts=True)
    rarest_first = np.argsort(counts, kind="stable")[-3:]
    third, second, first = (quoted(name_of(value)) for value in distinct[rarest_first].tolist())
    where, pointer = place(int(first_rows[rarest_first[0]]))
    return InvalidInputError(
        f"The logistic loss takes two classes, and beside {first} and {second}, "
        f"{where} has {third}.",
        pointer,
        code="unusable_target",
        remedy="Merge the classes into two, leave the rows of the others out, or use another loss.",
    )
