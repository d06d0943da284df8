"""Which states of a history are shown."""

from collections.abc import Sequence

import numpy as np

from downslope.arrays import Indices


def nearest(kept: Indices, wanted: Sequence[int]) -> Indices:
    """The positions, ascending and without repeats, of the kept steps that are nearest to those wanted."""
    return np.unique([np.abs(kept - step).argmin() for step in wanted])


def landmarks(last: int) -> list[int]:
    """A few steps that tell the story of a run: 1, 3, 5, a round one midway on a log scale, and the last."""
    rounds = [
        digit * 10**power for power in range(1, 12) for digit in (1, 3) if digit * 10**power < last
    ]
    middle = min(rounds, key=lambda step: abs(np.log(step * step / (5 * last))), default=last)
    return (
        sorted({min(step, last) for step in (1, 3, 5, middle, last)})
        if last > 4
        else list(range(last + 1))
    )


def frame_steps(kept: Indices, count: int) -> Indices:
    """`count` of the kept steps, or all: one after another at first, then further and further apart, to the last."""
    if len(kept) <= count:
        return kept
    order = np.arange(count)
    positions = np.searchsorted(kept, np.geomspace(1, kept[-1] + 1, count).round() - 1)
    return np.asarray(
        kept[np.minimum(np.maximum.accumulate(positions - order), len(kept) - count) + order]
    )
