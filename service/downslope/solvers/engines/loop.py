"""The plain loop: one call of the stepper for each step."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from downslope.solvers.arrays import Array, Indices
from downslope.solvers.batches import BatchStream
from downslope.solvers.plan import Plan
from downslope.solvers.rules import Rate, State
from downslope.solvers.steppers import Step
from downslope.solvers.stretch import STRETCH_CELLS, Resumption, Stretch, spans


def iterate(
    step: Step,
    position: Array,
    state: State,
    first_step: int,
    rates: Iterable[Rate],
    batches: Iterable[Any],
    *,
    every_state: bool = False,
) -> tuple[list[Array], list[State]]:
    """One step for each rate. Returns every position, the first and the last included, and every state or the last."""
    positions, states = [position], [state]
    for number, (rate, batch) in enumerate(zip(rates, batches, strict=False), first_step + 1):
        position, state = step(position, state, rate, number, batch)
        positions.append(position)
        if every_state:
            states.append(state)
    return positions, states if every_state else [state]


def run(plans: Sequence[Plan], resumed: Resumption) -> Iterator[list[Stretch]]:
    """Advance plans that differ only in rate, schedule, start and length together, stacked on a leading axis."""
    objective, stepper, batching, stacked = (
        plans[0].objective,
        plans[0].stepper,
        plans[0].batching,
        len(plans) > 1,
    )
    position = np.array([plan.first_state for plan in plans]) if stacked else plans[0].first_state
    carry = resumed.carry or (position, *stepper.init(objective, position))
    full = batching.full and not stepper.by_rows
    step = stepper.step(objective, full=full, stacked=stacked)
    stream = BatchStream(batching)
    stream.skip_to(resumed.step)
    largest = min(4096, STRETCH_CELLS // (len(plans) * stepper.step_work(objective, batching)))
    for start, end in spans(max(plan.max_steps for plan in plans), 32, largest, since=resumed.step):
        rates = np.stack([plan.rates(np.arange(start, end)) for plan in plans], axis=1)[..., None]
        batches = None if full else stream.take(end - start)
        data = repeat(None) if batches is None else stepper.feed(objective, batches)
        positions, states = iterate(
            step,
            carry[0],
            carry[1:],
            start,
            rates if stacked else rates.ravel().tolist(),
            data,
            every_state=stepper.reports,
        )
        carry = (positions[-1], *states[-1])
        paths = np.array(positions).reshape(len(positions), len(plans), -1).swapaxes(0, 1)
        yield [_stretch(plans[0], start, path, batches, carry, states) for path in paths]


def _stretch(
    plan: Plan, start: int, path: Array, batches: Indices | None, carry: State, inner: list[State]
) -> Stretch:
    def states(steps: Indices) -> Array:
        return path[steps - start]

    def report(steps: Indices) -> dict[str, Array]:
        places = (steps - start).tolist() if plan.stepper.reports else []
        return plan.stepper.report([inner[at] for at in places], [inner[at + 1] for at in places])

    end = start + len(path) - 1
    return Stretch(
        start,
        end,
        states,
        lambda steps: plan.objective.gap(states(steps)),
        path[-1],
        batches,
        carry,
        report,
    )
