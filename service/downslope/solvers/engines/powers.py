"""Steady plans, whose `modes` give any step at once from powers of small matrices."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from downslope.solvers.arrays import Array, Indices
from downslope.solvers.modes import BASE
from downslope.solvers.plan import Plan
from downslope.solvers.stretch import STRETCH_CELLS, Resumption, Stretch, spans


def run(plan: Plan, dense: bool, resumed: Resumption) -> Iterator[list[Stretch]]:
    """One stretch if nothing is watched on the way; short ones if the caller needs `dense` states, not only gaps."""
    modes, width, stop = plan.modes(), plan.objective.width, plan.stop
    dense = dense or plan.average or (stop is not None and stop.gradient_norm is not None)
    watched = dense or stop is not None or not plan.provably_stable
    largest = STRETCH_CELLS // (16 * width) if dense else min(2**17, 8 * STRETCH_CELLS // width)
    ranges = (
        spans(plan.max_steps, BASE**2, largest, BASE, since=resumed.step)
        if watched
        else [(0, plan.max_steps + 1)]
    )
    for start, end in ranges:
        gaps = (
            partial(_pick, cache(partial(modes.scan, start, end)), start) if watched else modes.gaps
        )
        yield [Stretch(start, end, modes.states, gaps, modes.states(np.array([end]))[0])]


def _pick(scan: Callable[[], Array], start: int, steps: Indices) -> Array:
    return scan()[steps - start]
