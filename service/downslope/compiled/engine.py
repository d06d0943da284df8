"""Runs on partial batches, in a compiled loop.

The loop keeps a snapshot every few steps. A state in between is found, only when it is wanted, by running on from one.
"""

from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from functools import partial

import numpy as np

from downslope import control
from downslope.compiled.variant import Variant, installed, loop_for
from downslope.solvers.arrays import Array, Indices
from downslope.solvers.batches import BatchStream
from downslope.solvers.engines.choice import Needs
from downslope.solvers.plan import Plan
from downslope.solvers.proximal import SagaStepper
from downslope.solvers.steppers import ChainStepper, RuleStepper
from downslope.solvers.stretch import STRETCH_CELLS, Engine, Resumption, Stretch, spans
from downslope.threads import ahead

MANY_ROWS, MANY_VISITS = 1000, 100_000
"""A run is large if it takes this many steps or, on this many rows, visits this many. Numpy has the others."""
LIKELY_EPOCHS, SLOW_EPOCHS = 10, 100
"""What a run with a stop rule is taken to last. The second is for single rows, where numpy has only its plain loop."""
SNAPSHOT_ROWS, STRETCH_ROWS, STRETCH_WORK = 64, 2**18, 2**25
NOTHING = np.empty(0)


def offer(plan: Plan, needs: Needs) -> Engine | None:
    """It depends on the request alone, and not on what has been compiled, so the same request gets the same answer."""
    batching = plan.batching
    epochs = SLOW_EPOCHS if batching.size == 1 and not plan.affine else LIKELY_EPOCHS
    steps = min(plan.max_steps, epochs * batching.steps_per_epoch) if plan.stop else plan.max_steps
    large = steps * (batching.size if batching.rows >= MANY_ROWS else 1) >= MANY_VISITS
    return (
        partial(run, plan, needs)
        if large and not batching.full and _by_coordinate(plan) and installed()
        else None
    )


def _by_coordinate(plan: Plan) -> bool:
    """Whether a step is a function of each coordinate by itself, once the batch's gradient is known."""
    stepper, transforms = plan.stepper, plan.transforms
    if not isinstance(stepper, ChainStepper):
        return isinstance(stepper, RuleStepper | SagaStepper)
    pulled = (
        transforms.weight_decay
        and not transforms.decoupled
        and plan.objective.coordinates.standardization
    )
    return not (
        stepper.shows_state
        or transforms.clip_norm
        or transforms.momenta
        or transforms.summed
        or pulled
    )


def run(plan: Plan, needs: Needs, resumed: Resumption) -> Iterator[list[Stretch]]:
    objective, stepper, width = plan.objective, plan.stepper, plan.objective.width
    loop, tabled = _bound_loop(plan), isinstance(stepper, SagaStepper)
    control.reserve(8 * objective.design.rows * tabled)
    first = np.vstack([plan.first_state, np.zeros((1 + stepper.family.slots, width))])
    snapshot, table = resumed.carry or (first, np.zeros(objective.design.rows * tabled))
    spacing = max(1, SNAPSHOT_ROWS >> (plan.batching.size - 1).bit_length())
    for start, batches, rates in _feed(plan, needs, resumed.step):
        end, snapshot = start + len(batches), snapshot.copy()
        snapshot[1] = snapshot[0] - plan.first_state
        marks = np.r_[start, start - start % spacing + spacing : end : spacing, end]
        snapshots = np.empty((len(marks), *first.shape))
        steps = start, plan.batching.size, batches.ravel(), rates, np.empty(len(batches) * tabled)
        loop(steps, table, (marks[:1], snapshot[None]), marks, snapshots)
        again, snapshot = (
            _Replay(plan, partial(loop, steps, NOTHING, (marks, snapshots))),
            snapshots[-1],
        )
        carry = snapshot, table
        yield [
            Stretch(
                start,
                end,
                again.states,
                again.gaps,
                snapshot[0],
                batches,
                carry,
                travel=again.travel,
            )
        ]


def _bound_loop(plan: Plan) -> Callable[..., None]:
    """`kernel.loop`, with the arguments that stay the same throughout a run."""
    objective, stepper, t = plan.objective, plan.stepper, plan.transforms
    variant = Variant(
        stepper.family.function,
        stepper.family.slots,
        type(objective.design.loss),
        single=plan.batching.size == 1,
        chained=isinstance(stepper, ChainStepper),
        l1=bool(objective.design.l1),
    )
    loop, terms = loop_for(variant), objective.terms
    y, weights = (
        NOTHING if each is None else np.require(each, None, ["C", "A"])
        for each in (terms.y, terms.weights)
    )
    zero = objective.coordinates.state(np.zeros(objective.width - 1))
    origin = plan.first_state if plan.average else NOTHING
    per_place = objective.bowl.penalty, t.gradient_scale * objective.l1, zero, origin
    around = t.gradient_scale, t.weight_decay, t.decoupled, t.dampening, t.rate_outside
    groups = dict(stepper.settings).values(), astuple(terms.loss), around
    settings = tuple(tuple(map(float, group)) for group in groups)
    scratch = np.zeros((3 + variant.slots, objective.width))
    return lambda *arguments: loop(
        (terms.rows, y, weights), per_place, settings, *arguments, scratch
    )


def _feed(plan: Plan, needs: Needs, since: int) -> Iterator[tuple[int, Indices, Array]]:
    """The first step, the batches and the rates of each stretch. Those of the next are drawn while one is run."""
    batching, width, epoch = plan.batching, plan.objective.width, plan.batching.steps_per_epoch
    stream = BatchStream(batching)
    stream.skip_to(since)

    def draw(start: int, end: int) -> tuple[int, Indices, Array]:
        unseen = (
            start == plan.max_steps and not needs.rows
        )  # The batch after the last step would cost an epoch.
        batches = batching.unshuffled(np.array([start])) if unseen else stream.take(end - start)
        return (
            start,
            batches,
            plan.rates(np.arange(start, start + 1 if plan.constant_rate else end)),
        )

    cells = STRETCH_CELLS if needs.rows or plan.theory.retraces else STRETCH_WORK
    largest = min(
        min(STRETCH_ROWS, cells // width) // batching.size, STRETCH_CELLS // width * epoch
    )
    whole_epochs = epoch if epoch <= largest else 1  # Their batches need no copy.
    ranges = spans(plan.max_steps, largest // 16, largest, whole_epochs, since=since)
    tasks = (partial(draw, start, min(end, plan.max_steps + 1)) for start, end in ranges)
    return ahead(tasks, threads=1) if needs.threads else (task() for task in tasks)


@dataclass(frozen=True, eq=False)
class _Replay:
    plan: Plan
    loop: Callable[[Indices, Array], None]

    def _slot(self, slot: int, steps: Indices) -> Array:
        self.loop(
            np.ascontiguousarray(steps),
            out := np.empty((len(steps), slot + 1, self.plan.objective.width)),
        )
        return out[:, slot]

    def states(self, steps: Indices) -> Array:
        return self._slot(0, steps)

    def travel(self, steps: Indices) -> Array:
        return self._slot(1, steps)

    def gaps(self, steps: Indices) -> Array:
        return self.plan.objective.gap(self.states(steps))
