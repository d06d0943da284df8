"""Pick the fastest engine for each plan. The thresholds come from the benchmarks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from downslope.solvers import tuning
from downslope.solvers.engines import blocks, lanes, loop, modes, segments
from downslope.solvers.engines.stretch import Stretch
from downslope.solvers.plan import Plan
from downslope.solvers.problem import Problem

Engine = Iterator[list[Stretch]]

FEWEST_STEPS = 128
WIDEST_LANES = 6
WIDEST_RIDGE_LANES = 40


def assign(problem: Problem, plans: Sequence[Plan], *, dense: bool) -> list[tuple[list[int], Engine]]:
    """Engines, each with the indices of the plans that it advances. `dense` says that every state will be needed."""
    assigned: list[tuple[list[int], Engine]] = []
    stacks: dict[object, list[int]] = defaultdict(list)
    for index, plan in enumerate(plans):
        engine = _fast_engine(problem, plan, dense)
        if engine is None:
            stacks[plan.rule, plan.scaling, plan.batching].append(index)
        else:
            assigned.append(([index], engine))
    return assigned + [(stack, loop.run(problem, [plans[index] for index in stack])) for stack in stacks.values()]


def _fast_engine(problem: Problem, plan: Plan, dense: bool) -> Engine | None:
    frame, batch_size = problem.frame(plan.scaling), plan.batching.size
    if plan.steady:
        if not frame.gap(frame.state(plan.start)) <= modes.FARTHEST_START * frame.denominator:
            return None
        watched = plan.stop is not None or not tuning.provably_stable(problem, plan)
        dense = dense or plan.average or (plan.stop is not None and plan.stop.gradient_norm is not None)
        return modes.run(problem.modes(plan), plan.max_steps, watched=watched, dense=dense)
    if not plan.rule.linear or plan.batching.full or plan.max_steps < FEWEST_STEPS:
        return None

    size = frame.width * (1 + plan.rule.family.slots)
    in_blocks = blocks.can_run(frame.penalty, plan.rule, plan.learning_rate)
    if size * batch_size <= (WIDEST_LANES if in_blocks else WIDEST_RIDGE_LANES):
        segmenter = lanes.segmenter
    elif in_blocks and (batch_size <= 8 or (size <= blocks.WIDEST_MAP and batch_size * size**2 <= 50_000)):
        segmenter = blocks.segmenter
    else:
        return None
    return segments.run(problem, plan, segmenter(problem.rows(plan.scaling), frame.penalty, plan.rule, batch_size))
