"""Arithmetic on columns, as a list of steps.

`FUNCTIONS` is all that a formula, or a stored model, can ever call.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from downslope.arrays import Array

Steps = tuple[int | tuple[float] | str, ...]
"""An expression in postfix order. An int is a column by its position, and a string is one of
`FUNCTIONS`. A constant stands in a tuple, since neither `==` nor JSON tells 2.0 from 2."""


@dataclass(frozen=True)
class Part:
    """A part is a column or an expression, used as the target or as one factor of a term."""

    steps: Steps
    name: str = field(compare=False)
    categorical: bool = False
    reference: str | None = None
    """The baseline level, as in C(g, "b")."""
    degree: int = 1
    """The k of poly(x, k)."""
    boolean: bool = field(default=False, compare=False)
    """Whether it is a bare column of booleans, a category that keeps its name while it can."""

    @property
    def columns(self) -> list[int]:
        """The positions of the columns that it reads."""
        return [step for step in dict.fromkeys(self.steps) if isinstance(step, int)]

    @property
    def is_column(self) -> bool:
        return len(self.steps) == 1

    @property
    def column(self) -> int:
        """The position of its first column."""
        return self.columns[0]

    @property
    def base(self) -> Self:
        """The part without its powers."""
        return replace(self, degree=1)

    def renumbered(self, positions: Mapping[Any, int]) -> Steps:
        """Return the steps with each column at its new position."""
        return tuple(positions.get(step, step) for step in self.steps)


def _month(days: Array) -> Array:
    """Return the month, from 1 to 12, of days since 1970."""
    dates = np.floor(np.nan_to_num(days)).astype("datetime64[D]")
    months = dates.astype("datetime64[M]").astype(np.int64)
    return np.where(np.isfinite(days), months % 12 + 1.0, np.nan)


def _weekday(days: Array) -> Array:
    """Return the day of the week, where Monday is 1. The year 1970 began on a Thursday."""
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
        if step in OPERATORS:
            stack[-2:] = [OPERATORS[step](*stack[-2:])]
        elif isinstance(step, str):
            stack[-1] = FUNCTIONS[step](stack[-1])
        elif isinstance(step, tuple):
            stack.append(np.asarray(step[0]))
        elif step in offsets and AS_WRITTEN in steps:
            stack.append(_as_written(columns[step], offsets[step]))
        else:
            stack.append(columns[step])
    return stack.pop()
