"""What an engine hands to the driver."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from downslope.solvers.arrays import Array, Indices
from downslope.solvers.rules import State

EngineName = Literal["powers", "lanes", "blocks", "loop", "compiled"]

STRETCH_CELLS = 2**21
"""The most numbers that a stretch may need in one array, which bounds both its memory and its time."""


@dataclass(frozen=True, eq=False)
class Stretch:
    """The states of one run from step `start` up to, but without, step `end`. Only those asked for are formed."""

    start: int
    end: int
    states: Callable[[Indices], Array]
    """Of ascending steps: (steps, width)."""
    gaps: Callable[[Indices], Array]
    """Of ascending steps: the cost above the optimum, in the units of the run's coordinates."""
    following: Array
    """The state at step `end`."""
    batches: Indices | None = None
    """(end - start, batch size), unless every step uses all rows."""
    carry: State = ()
    """All that the engine needs to go on from step `end`."""
    report: Callable[[Indices], dict[str, Array]] = lambda steps: {}
    """Of ascending steps: the columns that the stepper adds to the history."""
    travel: Callable[[Indices], Array] | None = None
    """Of ascending steps, if the engine keeps it: the sum since `start` of each state less the run's first."""


@dataclass(frozen=True)
class Resumption:
    """Where an engine begins: at the start, or at the `end` of a stretch and with its `carry`."""

    step: int = 0
    carry: State = ()


Engine = Callable[[Resumption], Iterator[list[Stretch]]]
"""It gives the next stretch of each of its runs, again and again."""


def spans(
    max_steps: int, first: int, largest: int, multiple: int = 1, *, since: int = 0
) -> Iterator[tuple[int, int]]:
    """Ranges of steps that cover 0 to `max_steps`. They grow, so that a run which stops early wastes little.

    Those before `since` are passed over, so that a resumed run is cut, and therefore rounded, as the whole one is.
    """
    start, size = 0, first
    while start <= max_steps:
        size = min(size, largest, max_steps + multiple - start)
        end = start + max(1, size // multiple) * multiple
        if start >= since:
            yield start, end
        start, size = end, max(size, end)
