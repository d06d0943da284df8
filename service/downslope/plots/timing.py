"""Which of a run's steps are shown."""

from collections.abc import Sequence

import numpy as np

from downslope.arrays import Indices


def nearest(kept: Indices, wanted: Sequence[int]) -> Indices:
    """Return the indices of the kept steps nearest to those wanted, ascending and distinct."""
    return np.unique([np.abs(kept - step).argmin() for step in wanted])


def landmarks(last: int) -> list[int]:
    """Return the steps 1, 3 and 5, a round one midway on a log scale, and the last.

    >>> landmarks(1000)
    [1, 3, 5, 100, 1000]
    """
    if last < 5:
        return list(range(last + 1))
    rounds = [digit * 10**power for power in range(1, 12) for digit in (1, 3)]
    earlier = [step for step in rounds if step < last]
    middle = min(earlier, key=lambda step: abs(np.log(step * step / (5 * last))), default=last)
    return sorted({1, 3, 5, middle, last})


def frame_steps(kept: Indices, count: int) -> Indices:
    """Return up to `count` of the kept steps: every one at first, then ever fewer, and the last."""
    if len(kept) <= count:
        return kept
    frames = np.arange(count)
    indices = np.searchsorted(kept, np.geomspace(1, kept[-1] + 1, count).round() - 1)
    # The number of steps skipped so far never falls, so that no step is shown twice.
    skipped = np.minimum(np.maximum.accumulate(indices - frames), len(kept) - count)
    return np.asarray(kept[frames + skipped])
