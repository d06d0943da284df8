"""Which steps a history keeps, decided while the length of the run is still unknown."""

from dataclasses import dataclass

import numpy as np

from downslope.solvers.arrays import Indices


@dataclass(frozen=True)
class StepGrid:
    """The pairs of steps 2j and 2j + 1, where j has at most `bits` significant binary digits: all at first, then
    equally many in each doubling. Even steps alone would show one side of an oscillation.

    A grid contains every coarser one, so a growing history is thinned by dropping states and never lacks one.

    >>> StepGrid(1).between(0, 32).tolist()
    [0, 1, 2, 3, 4, 5, 8, 9, 16, 17, 32]
    """

    bits: int

    def count(self, last: int) -> int:
        """How many of its steps are at most `last`."""
        shift = max(0, (last >> 1).bit_length() - self.bits)
        pairs = (shift << (self.bits - 1)) + (last >> (shift + 1)) + 1
        return 2 * pairs - (last % (2 << shift) == 0)

    def between(self, first: int, last: int) -> Indices:
        pairs, odd = np.divmod(
            np.arange(self.count(first - 1) if first else 0, self.count(last)), 2
        )
        shift = np.maximum((pairs >> (self.bits - 1)) - 1, 0)
        return np.asarray(
            ((pairs - (shift << (self.bits - 1))) << (shift + 1)) + odd, dtype=np.int64
        )

    def coarsened(self, last: int, points: int) -> "StepGrid":
        """The coarsest grid that still has this many points up to step `last`."""
        grid = self
        while grid.bits > 1 and StepGrid(grid.bits - 1).count(last) >= points:
            grid = StepGrid(grid.bits - 1)
        return grid


def spread(available: int, points: int) -> Indices:
    """At most `points` of the positions up to `available`: the first quarter unbroken, the rest evenly to the last.

    Until the last they are even and odd in turn, so that an oscillation keeps both of its sides.
    """
    if available <= points:
        return np.arange(available)
    head = max(1, points // 4)
    tail = points - head
    chosen = np.concatenate(
        [np.arange(head), head - 1 + np.arange(1, tail + 1) * (available - head) // tail]
    )
    chosen[:-1] -= (chosen[:-1] - np.arange(points - 1)) % 2
    return chosen
