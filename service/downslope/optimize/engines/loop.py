"""The plain loop, which calls the stepper once for each step."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from downslope.arrays import Array, Indices
from downslope.optimize.batches import BatchStream
from downslope.optimize.engines import STRETCH_CELLS, Resumption, Stretch, stretch_bounds
from downslope.optimize.plan import Plan
from downslope.optimize.rules import Rate, State
from downslope.optimize.steppers import Step

FIRST_STRETCH = 32
LONGEST_STRETCH = 4096


def iterate(
    step: Step,
    position: Array,
    state: State,
    steps_taken: int,
    rates: Iterable[Rate],
    batches: Iterable[Any],
    *,
    keep_states: bool = False,
) -> tuple[list[Array], list[State]]:
    """Take one step for each learning rate.

    Returns every position, with the first and the last, and either every state or only the last.
    """
    positions = [position]
    states = [state]
    for number, (rate, batch) in enumerate(zip(rates, batches, strict=False), steps_taken + 1):
        position, state = step(position, state, rate, number, batch)
        positions.append(position)
        if keep_states:
            states.append(state)
    if keep_states:
        return positions, states
    return positions, [state]


def run(plans: Sequence[Plan], resumed: Resumption) -> Iterator[list[Stretch]]:
    """Yield the next stretch of each plan, again and again.

    The plans may differ in their rate, schedule, start and length. If there are several, their
    positions are stacked on a leading axis, so that one call takes a step for all of them.
    """
    objective = plans[0].objective
    stepper = plans[0].stepper
    batching = plans[0].batching
    stacked = len(plans) > 1
    full = batching.full and not stepper.needs_batch
    step = stepper.step(objective, full=full, stacked=stacked)

    position = plans[0].first_position
    if stacked:
        position = np.array([plan.first_position for plan in plans])
    carry = resumed.carry or (position, *stepper.initial_state(objective, position))
    stream = BatchStream(batching)
    stream.skip_to(resumed.step)

    work = len(plans) * stepper.step_work(objective, batching)
    longest = min(LONGEST_STRETCH, STRETCH_CELLS // work)
    max_steps = max(plan.max_steps for plan in plans)
    for start, end in stretch_bounds(max_steps, FIRST_STRETCH, longest, since=resumed.step):
        rates: Any = np.stack([plan.rates(np.arange(start, end)) for plan in plans], axis=1)
        rates = rates[..., None] if stacked else rates.ravel().tolist()
        batches = None
        data: Iterator[Any] = repeat(None)
        if not full:
            batches = stream.take(end - start)
            data = stepper.feed(objective, batches)
        positions, states = iterate(
            step, carry[0], carry[1:], start, rates, data, keep_states=stepper.reports
        )
        carry = (positions[-1], *states[-1])
        paths = np.array(positions).reshape(len(positions), len(plans), -1).swapaxes(0, 1)
        yield [_stretch(plans[0], start, path, batches, carry, states) for path in paths]


def _stretch(
    plan: Plan, start: int, path: Array, batches: Indices | None, carry: State, states: list[State]
) -> Stretch:
    def positions(steps: Indices) -> Array:
        return path[steps - start]

    def gaps(steps: Indices) -> Array:
        return plan.objective.gap(positions(steps))

    def report(steps: Indices) -> dict[str, Array]:
        if not plan.stepper.reports:
            return {}
        places = (steps - start).tolist()
        return plan.stepper.report([states[at] for at in places], [states[at + 1] for at in places])

    return Stretch(start, start + len(path) - 1, positions, gaps, path[-1], batches, carry, report)
