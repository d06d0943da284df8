"""Pick the fastest engine for each plan. The thresholds are where their measured speeds cross."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from downslope.solvers import tuning
from downslope.solvers.engines import blocks, lanes, loop, modes, segments
from downslope.solvers.plan import Plan
from downslope.solvers.problem import Problem
from downslope.solvers.stretch import STRETCH_CELLS, Stretch

Engine = Iterator[list[Stretch]]

FEWEST_STEPS = 128
WIDEST_LANES = 6
WIDEST_RIDGE_LANES = 24
STACKED_RUNS, STACKED_ROWS = 4, 128
"""With this many runs on the same batches, and this many rows between them in a step, one stacked loop is faster."""


def assign(problem: Problem, plans: Sequence[Plan], *, dense: bool) -> list[tuple[list[int], Engine]]:
    """Engines, each with the indices of the plans that it advances. `dense` says that every state will be needed."""
    alike: dict[object, list[int]] = defaultdict(list)
    for index, plan in enumerate(plans):
        alike[plan.rule, plan.scaling, plan.batching].append(index)
    assigned: list[tuple[list[int], Engine]] = []
    for indices in alike.values():
        crowded = len(indices) >= max(STACKED_RUNS, STACKED_ROWS / plans[indices[0]].batching.size)
        stack = []
        for index in indices:
            plan = plans[index]
            if plan.steady:
                engine = _in_modes(problem, plan, dense)
            else:
                engine = None if crowded else _in_segments(problem, plan, threaded=len(plans) <= STACKED_RUNS)
            if engine is None:
                stack.append(index)
            else:
                assigned.append(([index], engine))
        if stack:
            assigned.append((stack, loop.run(problem, [plans[index] for index in stack])))
    return assigned


def _in_modes(problem: Problem, plan: Plan, dense: bool) -> Engine | None:
    frame = problem.frame(plan.scaling)
    if not frame.gap(frame.state(plan.start)) <= modes.FARTHEST_START * frame.denominator:
        return None
    watched = plan.stop is not None or not tuning.provably_stable(problem, plan)
    dense = dense or plan.average or (plan.stop is not None and plan.stop.gradient_norm is not None)
    return modes.run(lambda: problem.modes(plan), plan.max_steps, watched=watched, dense=dense)


def _in_segments(problem: Problem, plan: Plan, threaded: bool) -> Engine | None:
    frame, rule, size = problem.frame(plan.scaling), plan.rule, plan.batching.size
    if not rule.linear or plan.batching.full or plan.max_steps < FEWEST_STEPS or size * frame.width > STRETCH_CELLS:
        return None
    in_blocks = blocks.can_run(frame.penalty, rule, plan.learning_rate)
    if size == 1 and frame.width <= (WIDEST_LANES if in_blocks else WIDEST_RIDGE_LANES):
        segmenter = lanes.segmenter(problem.columns(plan.scaling), frame.penalty, rule)
    elif in_blocks and blocks.pays(frame.width, rule, size):
        segmenter = blocks.segmenter(problem.rows(plan.scaling), frame.penalty, rule, size)
    else:
        return None
    return segments.run(problem, plan, segmenter, threaded=threaded)
