"""Arithmetic on columns, as a list of steps. `FUNCTIONS` is all that a formula, or a stored model, can ever call."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from downslope.arrays import Array

Steps = tuple[int | tuple[float] | str, ...]
"""In postfix order: an int is a column by its position, a string one of `FUNCTIONS`, and a constant stands in a tuple,
since neither `==` nor JSON tells 2.0 from 2."""


def _month(days: Array) -> Array:
    months = (
        np.floor(np.nan_to_num(days))
        .astype("datetime64[D]")
        .astype("datetime64[M]")
        .astype(np.int64)
    )
    return np.where(np.isfinite(days), months % 12 + 1.0, np.nan)


def _weekday(days: Array) -> Array:
    """Monday is 1, and 1970 began on a Thursday."""
    return np.asarray((np.floor(days) + 3) % 7 + 1)


def _as_written(days: Array, offsets: Array) -> Array:
    """Return UTC days moved to their own clocks, which are `offsets` seconds ahead.

    Each is measured from its nearest local midnight, since a plain sum could round across that.
    """
    midnight = np.round(days + offsets / 86_400)
    return np.asarray(midnight + (days - (86_400 * midnight - offsets) / 86_400))


OF_DATES: dict[str, Callable[..., Array]] = {"month": _month, "weekday": _weekday}
AS_WRITTEN = "as_written"
"""The step after each of `OF_DATES`. With it, an expression takes times on their own clocks. Models
that were stored without it take them in UTC."""
NAMED: dict[str, Callable[..., Array]] = {
    "I": np.asarray,
    "log": np.log,
    "exp": np.exp,
    "sqrt": np.sqrt,
    **OF_DATES,
}
OPERATORS: dict[str, Callable[..., Array]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
}
FUNCTIONS = NAMED | OPERATORS | {AS_WRITTEN: NAMED["I"]}


@np.errstate(all="ignore")
def evaluate(steps: Steps, columns: Sequence[Array], offsets: Mapping[int, Array]) -> Array:
    """Return the expression's values. What is undefined, such as log(0), is NaN or infinite.

    `offsets` has the seconds ahead of UTC for the columns of times that have a zone, by position.
    """
    stack: list[Array] = []
    for step in steps:
        if isinstance(step, str):
            count = 2 if step in OPERATORS else 1
            stack[-count:] = [FUNCTIONS[step](*stack[-count:])]
        elif isinstance(step, tuple):
            stack.append(np.asarray(step[0]))
        elif step in offsets and AS_WRITTEN in steps:
            stack.append(_as_written(columns[step], offsets[step]))
        else:
            stack.append(columns[step])
    return stack.pop()
