"""Running plans to their end."""

from collections.abc import Sequence

import numpy as np

from downslope import control
from downslope.control import Progress
from downslope.solvers.checkpoint import Checkpoints, CheckpointStore
from downslope.solvers.engines import choice
from downslope.solvers.history import Recording
from downslope.solvers.monitor import Monitor, Outcome
from downslope.solvers.plan import Plan
from downslope.solvers.stretch import STRETCH_CELLS, Resumption, Stretch

LIVE_ROWS, ENGINE_ROWS = 2**25, 2**19
"""An engine that has started holds an order of all rows and about this much more, so only so many start at once."""


@np.errstate(
    all="ignore"
)  # A diverging run overflows in the steps past its end, which nobody looks at.
def descend(
    plans: Sequence[Plan],
    recording: Recording,
    store: CheckpointStore | None = None,
    extra: choice.Extra | None = None,
) -> list[Outcome]:
    """Engines take turns, so that a time limit leaves every run with its share."""
    if not plans:
        return []
    on_progress, rows = control.current().on_progress, plans[0].batching.rows
    assigned = choice.assign(plans, recording.include, extra)
    names = {run: each.name for each in assigned for run in each.runs}
    monitors = [
        Monitor(plan, recording, names[run], watch_convergence=len(plans) > 1)
        for run, plan in enumerate(plans)
    ]
    assigned.sort(key=lambda each: not plans[each.runs[0]].steady)
    turns = max(1, LIVE_ROWS // (rows + ENGINE_ROWS))
    control.reserve(
        sum(sorted(_working_bytes(plans, each.runs) for each in assigned)[-turns - 1 :])
    )
    if shuffling := sum(plans[each.runs[0]].batching.shuffled for each in assigned):
        control.reserve(
            8 * rows * (2 * min(turns + 1, shuffling) + 1)
        )  # Each has an order, and the rows to shuffle.

    checkpoints = store and Checkpoints(
        store, monitors, [f"{each.name} {each.runs}" for each in assigned]
    )
    reached = (
        checkpoints.restore() if checkpoints else {}
    )  # By the first run of each engine, and empty for the others.
    engines = [
        (each.runs, each.engine(reached.get(each.runs[0], Resumption()))) for each in assigned
    ]
    while engines:
        indices, engine = engines.pop(0)
        if all(monitors[index].outcome for index in indices):
            continue
        control.check()
        stretches, expired = next(engine), control.expired()
        for index, stretch in zip(indices, stretches, strict=True):
            reached[index] = Resumption(
                stretch.end, stretch.carry if store and index == indices[0] else ()
            )
            if monitors[index].outcome is None:
                monitors[index].observe(stretch, out_of_time=expired)
                if on_progress and monitors[index].outcome is None:
                    on_progress(_progress(index, plans[index], stretch))
        if checkpoints:
            checkpoints.save_if_due(reached)
        if any(monitors[index].outcome is None for index in indices):
            engines.insert(turns, (indices, engine))
    return [monitor.outcome for monitor in monitors if monitor.outcome]


def _working_bytes(plans: Sequence[Plan], runs: list[int]) -> int:
    """An engine keeps its last stretch while others take their turn."""
    cells = sum(min(plans[run].max_steps, 2**17) * (plans[run].objective.width + 8) for run in runs)
    return 8 * min(
        cells * (1 if plans[runs[0]].batching.full else plans[runs[0]].batching.size),
        STRETCH_CELLS // 2,
    )


def _progress(run: int, plan: Plan, stretch: Stretch) -> Progress:
    objective = plan.objective
    gap = objective.gap(stretch.following)
    cost = objective.coordinates.cost_to_user(objective.optimal_cost + gap)
    return Progress(
        run, stretch.end, plan.max_steps, float(cost), float(gap / objective.denominator)
    )
