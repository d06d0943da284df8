"""Arithmetic on columns, as a list of steps. `FUNCTIONS` is all that a formula, or a stored model, can ever call."""

from collections.abc import Callable, Sequence

import numpy as np

from downslope.solvers.arrays import Array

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


OF_DATES: dict[str, Callable[..., Array]] = {"month": _month, "weekday": _weekday}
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
FUNCTIONS = NAMED | OPERATORS


@np.errstate(all="ignore")
def evaluate(steps: Steps, columns: Sequence[Array]) -> Array:
    """What is not defined, such as the log of zero, comes out as NaN or infinite."""
    stack: list[Array] = []
    for step in steps:
        if isinstance(step, str):
            count = 2 if step in OPERATORS else 1
            stack[-count:] = [FUNCTIONS[step](*stack[-count:])]
        else:
            stack.append(columns[step] if isinstance(step, int) else np.asarray(step[0]))
    return stack.pop()
