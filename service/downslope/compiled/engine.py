"""The engine that takes steps on batches in a compiled loop.

The loop keeps a snapshot every few steps. A position in between is found only when it is wanted, by
running on from the snapshot before it.
"""

from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from functools import partial

import numpy as np

from downslope import control
from downslope.arrays import Array, Indices
from downslope.compiled.variant import (
    POSITION,
    STATE,
    TRAVEL,
    Variant,
    installed,
    loop_for,
    numba_loads,
)
from downslope.optimize.batches import BatchStream
from downslope.optimize.engines import (
    STRETCH_CELLS,
    Demands,
    Engine,
    Resumption,
    Stretch,
    stretch_bounds,
)
from downslope.optimize.plan import Plan
from downslope.optimize.proximal import SagaStepper
from downslope.optimize.steppers import RuleStepper
from downslope.optimize.transforms import NO_TRANSFORMS
from downslope.threads import ahead

MANY_VISITS = 100_000
MANY_ROWS = 1000
"""Compiling pays for `MANY_VISITS` steps or, on this many rows, for as many visits to rows."""
LIKELY_EPOCHS = 10
"""A run with a stop rule is taken to last this long."""
SLOW_EPOCHS = 100
"""The same for single rows, if numpy has nothing faster for them than its plain loop."""
SNAPSHOT_ROWS = 64
STRETCH_ROWS = 2**18
STRETCH_WORK = 2**25
NOTHING = np.empty(0)


def _can_run(plan: Plan) -> bool:
    """Return whether a step acts on each coordinate by itself, once its gradient is known."""
    stepper = plan.stepper
    transforms = plan.transforms
    if plan.batching.full or not isinstance(stepper, RuleStepper | SagaStepper):
        return False
    if stepper.shows_state or transforms.clip_norm or transforms.momenta or transforms.summed:
        return False
    decays_gradient = transforms.weight_decay and not transforms.decoupled
    if decays_gradient and plan.objective.coordinates.scaling != "none":
        return False
    return installed() and not plan.is_poised


def _pays(plan: Plan, demands: Demands) -> bool:
    """Return whether the run is long enough to be worth compiling, and Numba then loads.

    What has already been compiled does not count, so a request always gets the same engine.
    """
    batching = plan.batching
    steps = plan.max_steps
    if plan.stop:
        epochs = LIKELY_EPOCHS
        if batching.size == 1 and not plan.is_affine:
            epochs = SLOW_EPOCHS
        steps = min(steps, epochs * batching.steps_per_epoch)
    visits = steps
    if batching.rows >= MANY_ROWS:
        visits *= batching.size
    return visits >= MANY_VISITS and numba_loads()


def _run(plan: Plan, demands: Demands, resumed: Resumption) -> Iterator[Stretch]:
    objective = plan.objective
    loop = _bound_loop(plan)
    is_saga = isinstance(plan.stepper, SagaStepper)
    control.reserve(8 * objective.rows * is_saga)
    first = np.zeros((STATE + plan.stepper.algorithm.slots, objective.width))
    first[POSITION] = plan.first_position
    snapshot, saga_table = resumed.carry or (first, np.zeros(objective.rows * is_saga))
    spacing = max(1, SNAPSHOT_ROWS >> (plan.batching.size - 1).bit_length())

    for start, batches, rates in _feed(plan, demands, resumed.step):
        end = start + len(batches)
        snapshot = snapshot.copy()
        snapshot[TRAVEL] = snapshot[POSITION] - plan.first_position
        marks = np.r_[start, start - start % spacing + spacing : end : spacing, end]
        snapshots = np.empty((len(marks), *first.shape))
        replaced = np.empty(len(batches) * is_saga)
        steps = start, plan.batching.size, batches.ravel(), rates, replaced
        loop(steps, saga_table, (marks[:1], snapshot[None]), marks, snapshots)

        replay = _Replay(plan, partial(loop, steps, NOTHING, (marks, snapshots)))
        snapshot = snapshots[-1]
        yield Stretch(
            start,
            end,
            replay.positions,
            replay.gaps,
            end_position=snapshot[POSITION],
            batches=batches,
            carry=(snapshot, saga_table),
            travel=replay.travel,
        )


COMPILED = Engine("compiled", _can_run, _pays, _run)


def _bound_loop(plan: Plan) -> Callable[..., None]:
    """Return `kernel.loop` with the arguments that stay the same throughout a run."""
    objective = plan.objective
    algorithm = plan.stepper.algorithm
    transforms = plan.transforms
    variant = Variant(
        algorithm.function,
        algorithm.slots,
        type(objective.family),
        single=plan.batching.size == 1,
        transformed=transforms != NO_TRANSFORMS,
        l1=objective.penalty.has_l1,
    )
    loop = loop_for(variant)

    weights = NOTHING
    if objective.table_weights is not None:
        weights = np.require(objective.table_weights, requirements=["C", "A"])
    data = objective.table, weights, float(objective.offset)
    vectors = (
        objective.penalty.l2,
        transforms.gradient_scale * objective.penalty.l1,
        objective.position(np.zeros(objective.width)),
        np.ascontiguousarray(plan.first_position) if plan.average else NOTHING,
    )
    around_rule = (
        transforms.gradient_scale,
        transforms.weight_decay,
        transforms.decoupled,
        transforms.dampening,
        transforms.rate_outside,
    )
    groups = dict(plan.stepper.settings).values(), astuple(objective.family), around_rule
    settings = tuple(tuple(map(float, group)) for group in groups)
    scratch = np.zeros((STATE + variant.slots + 1, objective.width))
    return lambda *arguments: loop(data, vectors, settings, *arguments, scratch)


def _feed(plan: Plan, demands: Demands, since: int) -> Iterator[tuple[int, Indices, Array]]:
    """Yield the first step, the batches and the rates of each stretch, drawn one ahead."""
    batching = plan.batching
    stream = BatchStream(batching)
    stream.skip_to(since)

    def draw(start: int, end: int) -> tuple[int, Indices, Array]:
        # The batch after the last step would take a whole shuffle, and is seldom looked at.
        if start == plan.max_steps and not demands.batches:
            batches = batching.unshuffled(np.array([start]))
        else:
            batches = stream.take(end - start)
        rated_steps = np.arange(start, start + 1 if plan.has_constant_rate else end)
        return start, batches, plan.rates(rated_steps)

    width = plan.objective.width
    epoch = batching.steps_per_epoch
    cells = STRETCH_CELLS if demands.batches or plan.theory.retraces else STRETCH_WORK
    longest = min(STRETCH_ROWS, cells // width) // batching.size
    longest = min(longest, STRETCH_CELLS // width * epoch)
    multiple = epoch if epoch <= longest else 1  # The batches of whole epochs need no copy.
    bounds = stretch_bounds(plan.max_steps, longest // 16, longest, multiple, since=since)
    tasks = (partial(draw, start, min(end, plan.max_steps + 1)) for start, end in bounds)
    if demands.may_use_threads:
        return ahead(tasks, threads=1)
    return (task() for task in tasks)


@dataclass(frozen=True, eq=False)
class _Replay:
    """Finds any step of one stretch again, from its snapshots."""

    plan: Plan
    loop: Callable[[Indices, Array], None]

    def _snapshot_row(self, row: int, steps: Indices) -> Array:
        out = np.empty((len(steps), row + 1, self.plan.objective.width))
        self.loop(np.ascontiguousarray(steps), out)
        return out[:, row]

    def positions(self, steps: Indices) -> Array:
        return self._snapshot_row(POSITION, steps)

    def travel(self, steps: Indices) -> Array:
        return self._snapshot_row(TRAVEL, steps)

    def gaps(self, steps: Indices) -> Array:
        return self.plan.objective.gap(self.positions(steps))
