"""Running plans to their end."""

from collections.abc import Sequence

import numpy as np

from downslope.solvers.control import Progress
from downslope.solvers.engines import choice
from downslope.solvers.history import Recording
from downslope.solvers.monitor import Monitor, Outcome
from downslope.solvers.plan import Plan
from downslope.solvers.problem import Problem
from downslope.solvers.stretch import Stretch

LIVE_ROWS, ENGINE_ROWS = 2**25, 2**19
"""An engine that has started holds an order of all rows and about this much more, so only so many start at once."""


@np.errstate(all="ignore")  # A diverging run overflows in the steps past its end, which nobody looks at.
def descend(problem: Problem, plans: Sequence[Plan], recording: Recording) -> list[Outcome]:
    """Engines take turns, so that a time limit leaves every run with its share."""
    control = problem.control
    monitors = [Monitor(problem, plan, recording, watch_convergence=len(plans) > 1) for plan in plans]
    engines = choice.assign(problem, plans, dense="running_cost" in recording.include)
    engines.sort(key=lambda assigned: not plans[assigned[0][0]].steady)
    turns = max(1, LIVE_ROWS // (problem.design.rows + ENGINE_ROWS))
    while engines:
        indices, engine = engines.pop(0)
        control.check()
        stretches, expired = next(engine), control.expired
        for index, stretch in zip(indices, stretches, strict=True):
            if monitors[index].outcome is None:
                monitors[index].observe(stretch, out_of_time=expired)
                if control.on_progress and monitors[index].outcome is None:
                    control.on_progress(_progress(index, monitors[index], stretch))
        if any(monitors[index].outcome is None for index in indices):
            engines.insert(turns, (indices, engine))
    return [monitor.outcome for monitor in monitors if monitor.outcome]


def _progress(run: int, monitor: Monitor, stretch: Stretch) -> Progress:
    frame = monitor.frame
    gap = frame.gap(stretch.following)
    cost = frame.cost_to_user(frame.optimal_cost + gap)
    return Progress(run, stretch.end, monitor.plan.max_steps, float(cost), float(gap / frame.denominator))
