"""What an engine hands to the driver."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from downslope.solvers.arrays import Array, Indices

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
    """Of ascending steps: the cost above the optimum, in the frame's units."""
    following: Array
    """The state at step `end`."""
    batches: Indices | None = None
    """(end - start, batch size), unless every step uses all rows."""


def spans(max_steps: int, first: int, largest: int, multiple: int = 1) -> Iterator[tuple[int, int]]:
    """Ranges of steps that cover 0 to `max_steps`. They grow, so that a run which stops early wastes little."""
    start, size = 0, first
    while start <= max_steps:
        size = min(size, largest, max_steps + multiple - start)
        end = start + max(1, size // multiple) * multiple
        yield start, end
        start, size = end, max(size, end)
