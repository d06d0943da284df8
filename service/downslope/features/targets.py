"""What each loss takes as its target."""

from collections.abc import Callable, Sequence

import numpy as np

from downslope.errors import InvalidInputError
from downslope.solvers.arrays import Array
from downslope.solvers.design import Design
from downslope.solvers.losses import LossName
from downslope.wording import quoted

Place = Callable[[int], tuple[str, str]]
"""For one of the rows given: where its target is, in words and as a pointer."""


def two_classes(codes: Array, levels: Sequence[str], place: Place) -> tuple[Array, tuple[str, ...]]:
    """0 and 1 for indices into sorted `levels`, and the words that they stand for."""
    used, first_rows, counts = np.unique(codes, return_index=True, return_counts=True)
    classes = tuple(levels[int(code)] for code in used)
    if len(used) > 2:
        *_, third, one, other = np.argsort(counts, kind="stable")
        where, pointer = place(int(first_rows[third]))
        raise InvalidInputError(
            f"The logistic loss takes two classes, and beside {quoted(classes[other])} and {quoted(classes[one])}, "
            f"{where} has {quoted(classes[third])}.",
            pointer,
            code="unusable_target",
            remedy="Merge the classes into two, or leave the rows of the others out.",
        )
    return 1.0 * (codes == used[-1]), classes


def check_values(loss: LossName, y: Array, place: Place) -> None:
    if loss == "logistic" and (wrong := (y != 0) & (y != 1)).any():
        needs, remedy = (
            "0 and 1, booleans, or two words",
            "Write the two classes so, or use another loss.",
        )
    elif loss == "poisson" and (wrong := y < 0).any():
        needs, remedy = (
            "counts of zero or more",
            "Correct it, mark it as missing, or use another loss.",
        )
    else:
        return
    row = int(wrong.argmax())
    where, pointer = place(row)
    reason = f"The {loss} loss takes {needs}, and {where} has {y[row]:g}."
    raise InvalidInputError(reason, pointer, code="unusable_target", remedy=remedy)


def check_outcomes(design: Design) -> None:
    """Refuse rows that all push the prediction to the same infinity. No penalty helps, since none has the intercept."""
    if not design.loss.linked:
        return
    y = design.y if design.weights is None else design.y[design.weights > 0]
    if y.min() == y.max() and design.loss.escape(y[:1]).any():
        what = "is in one class" if design.loss.name == "logistic" else "has a count of 0"
        rows = f"Every one of the {len(y):,} rows" if len(y) > 1 else "The only row"
        raise InvalidInputError(
            f"{rows} fitted {what}, so there is nothing to tell apart. Add rows with another outcome, and check that "
            "missing values, weights and validation_fraction leave some.",
            "/dataset",
            code="unusable_target",
        )
