"""Running plans to their end, each on the fastest engine that can take it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from downslope import control
from downslope.optimize.checkpoint import Checkpoints, CheckpointStore
from downslope.optimize.engines import (
    STRETCH_CELLS,
    Demands,
    Engine,
    EngineName,
    Resumption,
    Stretch,
    loop,
)
from downslope.optimize.engines.blocks import BLOCKS
from downslope.optimize.engines.lanes import LANES
from downslope.optimize.engines.powers import POWERS
from downslope.optimize.history import Recording
from downslope.optimize.monitor import Monitor, Outcome
from downslope.optimize.plan import Plan

ENGINES = (POWERS, LANES, BLOCKS)
"""The numpy engines, in the order in which they are offered a plan."""
STACKED_RUNS = 4
STACKED_ROWS = 128
"""One loop for all runs on the same batches is fastest from `STACKED_RUNS` runs on, if they have
this many rows between them in a step."""
LIVE_ROWS = 2**25
ENGINE_ROWS = 2**19
"""An engine that has started holds an order of all rows, and about as much again as this many. Only
so many engines start at once that they hold `LIVE_ROWS` together."""


class _Assignment(NamedTuple):
    engine: EngineName
    runs: list[int]
    """The indices of the plans that it advances. Only the plain loop takes more than one."""
    start: Callable[[Resumption], Iterator[Sequence[Stretch]]]


@np.errstate(all="ignore")  # A diverging run overflows in steps past its end, which nobody reads.
def descend(
    plans: Sequence[Plan],
    recording: Recording,
    store: CheckpointStore | None = None,
    extra_engines: Sequence[Engine] = (),
) -> list[Outcome]:
    """Run plans on the same data, and return their outcomes.

    The engines take turns, one stretch each, so that a time limit leaves every run with its share.
    `extra_engines` are offered each plan first.
    """
    assignments = _assign(plans, recording.include, [*extra_engines, *ENGINES])
    engine_of = {run: each.engine for each in assignments for run in each.runs}
    monitors = [
        Monitor(plan, recording, engine_of[run], watch_convergence=len(plans) > 1)
        for run, plan in enumerate(plans)
    ]
    most_live = max(1, LIVE_ROWS // (plans[0].batching.rows + ENGINE_ROWS))
    control.reserve(_working_bytes(plans, assignments, most_live))

    checkpoints = None
    reached: dict[int, Resumption] = {}
    if store:
        engines = [f"{each.engine} {each.runs}" for each in assignments]
        checkpoints = Checkpoints(store, monitors, engines)
        reached = checkpoints.restore()
    queue = [
        (each.runs, each.start(reached.get(each.runs[0], Resumption()))) for each in assignments
    ]
    while queue:
        runs, engine = queue.pop(0)
        if all(monitors[run].outcome for run in runs):
            continue
        control.check()
        stretches = next(engine)
        out_of_time = control.expired()
        for run, stretch in zip(runs, stretches, strict=True):
            if monitors[run].outcome is None:
                monitors[run].observe(stretch, out_of_time=out_of_time)
            if monitors[run].outcome is None:
                _report_progress(run, plans[run], stretch)
        if checkpoints:
            reached |= dict.fromkeys(runs, Resumption(stretches[0].end))
            reached[runs[0]] = Resumption(stretches[0].end, stretches[0].carry)
            checkpoints.save_if_due(reached)
        if any(monitors[run].outcome is None for run in runs):
            queue.insert(most_live, (runs, engine))
    return [monitor.outcome for monitor in monitors if monitor.outcome]


def _assign(
    plans: Sequence[Plan], include: frozenset[str], engines: Sequence[Engine]
) -> list[_Assignment]:
    """Choose an engine for each plan. Steady ones go first, as their steps have a closed form."""
    alike: dict[object, list[int]] = defaultdict(list)
    for run, plan in enumerate(plans):
        batches = plan.batching.key if plan.stepper.is_bare_rule else run
        alike[plan.objective, plan.stepper, batches].append(run)

    assignments = []
    for runs in alike.values():
        demands = Demands(
            every_position="running_cost" in include,
            batches=bool(include & {"rows", "gradient", "batch_cost", "running_cost"}),
            may_use_threads=len(plans) <= STACKED_RUNS,
            is_crowded=len(runs) >= max(STACKED_RUNS, STACKED_ROWS / plans[runs[0]].batching.size),
        )
        looped = []
        for run in runs:
            plan = plans[run]
            suitable = (each for each in engines if each.can_run(plan) and each.pays(plan, demands))
            engine = next(suitable, None)
            if engine:
                start = partial(_alone, engine, plan, demands)
                assignments.append(_Assignment(engine.name, [run], start))
            else:
                looped.append(run)
        if looped:
            stacked = partial(loop.run, [plans[run] for run in looped])
            assignments.append(_Assignment("loop", looped, stacked))
    return sorted(assignments, key=lambda each: not plans[each.runs[0]].is_steady)


def _alone(
    engine: Engine, plan: Plan, demands: Demands, resumed: Resumption
) -> Iterator[list[Stretch]]:
    return ([stretch] for stretch in engine.run(plan, demands, resumed))


def _working_bytes(plans: Sequence[Plan], assignments: list[_Assignment], most_live: int) -> int:
    """Return the memory for the last stretch and the shuffled rows of each engine that is live."""
    stretch_bytes = []
    shuffling = 0
    for each in assignments:
        batching = plans[each.runs[0]].batching
        steps = sum(min(plans[run].max_steps, 2**17) for run in each.runs)
        cells = steps * (plans[0].objective.width + 9)
        if not batching.full:
            cells *= batching.size
        stretch_bytes.append(8 * min(cells, STRETCH_CELLS // 2))
        shuffling += batching.shuffled
    total = sum(sorted(stretch_bytes)[-most_live - 1 :])
    if shuffling:
        total += 8 * plans[0].batching.rows * (2 * min(most_live + 1, shuffling) + 1)
    return total


def _report_progress(run: int, plan: Plan, stretch: Stretch) -> None:
    listener = control.current().on_progress
    if listener:
        objective = plan.objective
        gap = objective.gap(stretch.end_position)
        cost = float(objective.coordinates.costs_to_user(objective.optimal_cost + gap))
        relative_gap = float(gap / objective.gap_unit)
        listener(control.Progress(run, stretch.end, plan.max_steps, cost, relative_gap))
