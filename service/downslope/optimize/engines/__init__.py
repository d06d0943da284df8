"""The engines, which are ways to compute a plan's steps. They all give the same positions.

`loop` calls the stepper once for each step, and can run anything. The others take only some plans,
and are faster on those. An engine hands its steps to the driver a `Stretch` at a time.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from downslope.arrays import Array, Indices
from downslope.optimize.rules import State

if TYPE_CHECKING:
    from downslope.optimize.plan import Plan

EngineName = Literal["powers", "lanes", "blocks", "loop", "compiled"]

STRETCH_CELLS = 2**21
"""The most numbers that a stretch may need in one array, which bounds its memory and its time."""


@dataclass(frozen=True, eq=False)
class Stretch:
    """The steps of one run from `start` up to, but without, `end`.

    Its functions take ascending step numbers, and form only the positions that they are asked for.
    """

    start: int
    end: int
    positions: Callable[[Indices], Array]
    """The positions before these steps, of shape (steps, width)."""
    gaps: Callable[[Indices], Array]
    """The gaps of those positions, in the units of the run's coordinates."""
    end_position: Array
    batches: Indices | None = None
    """The rows of each step, of shape (end - start, size), unless every step uses all rows."""
    carry: State = ()
    """All that the engine needs to go on from step `end`."""
    report: Callable[[Indices], dict[str, Array]] = lambda steps: {}
    """The columns that the stepper adds to the history."""
    travel: Callable[[Indices], Array] | None = None
    """If the engine keeps it, the sum since `start` of each position less the run's first."""


class Resumption(NamedTuple):
    """Where an engine begins: at step 0, or at the `end` of a stretch and with its `carry`."""

    step: int = 0
    carry: State = ()


class Demands(NamedTuple):
    """What the request as a whole asks of the engine of one run."""

    every_position: bool = False
    """Whether the history needs the position of every step."""
    batches: bool = False
    """Whether the history needs the rows of the batches."""
    may_use_threads: bool = True
    is_crowded: bool = False
    """Whether so many runs share their batches that one loop for all of them would be fastest."""


class Engine(NamedTuple):
    """An engine for single runs, which the driver may choose in the place of the plain loop."""

    name: EngineName
    can_run: Callable[["Plan"], bool]
    """Whether it would give the plan's positions."""
    pays: Callable[["Plan", Demands], bool]
    """Whether it would also be the fastest."""
    run: Callable[["Plan", Demands, Resumption], Iterator[Stretch]]


def stretch_bounds(
    max_steps: int, first: int, longest: int, multiple: int = 1, *, since: int = 0
) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of stretches that cover the steps from 0 to `max_steps`.

    They grow from `first` steps to `longest`, so that a run which stops early wastes little. Those
    before `since` are passed over, so that a resumed run is cut, and rounded, as a whole one is.

    >>> list(stretch_bounds(20, 2, 8))
    [(0, 2), (2, 4), (4, 8), (8, 16), (16, 21)]
    """
    start = 0
    length = first
    while start <= max_steps:
        length = min(length, longest, max_steps + multiple - start)
        end = start + max(1, length // multiple) * multiple
        if start >= since:
            yield start, end
        start = end
        length = max(length, end)
