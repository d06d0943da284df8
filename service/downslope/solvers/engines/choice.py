"""Pick the fastest engine for each plan. The thresholds are where their measured speeds cross."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

from downslope.solvers.engines import blocks, lanes, loop, powers, segments
from downslope.solvers.modes import FARTHEST_START
from downslope.solvers.plan import Plan
from downslope.solvers.quadratic import Quadratic
from downslope.solvers.stretch import STRETCH_CELLS, Engine, EngineName

FEWEST_STEPS = 128
WIDEST_LANES = 6
WIDEST_RIDGE_LANES = 24
STACKED_RUNS, STACKED_ROWS = 4, 128
"""With this many runs on the same batches, and this many rows between them in a step, one stacked loop is faster."""


@dataclass(frozen=True)
class Assignment:
    name: EngineName
    engine: Engine
    runs: list[int]
    """The indices of the plans that it advances."""


@dataclass(frozen=True)
class Needs:
    """What the request as a whole asks of each engine."""

    states: bool = False
    """Whether every state will be needed."""
    rows: bool = False
    """Whether the rows of the batches will be looked at."""
    threads: bool = True
    """Whether it may work ahead on other threads."""


Extra = Callable[[Plan, Needs], Engine | None]
"""An engine from outside this package, which has the first pick of each plan."""


def assign(
    plans: Sequence[Plan], include: frozenset[str] = frozenset(), extra: Extra | None = None
) -> list[Assignment]:
    """`include` is what the history will hold."""
    gathered = bool(include & {"rows", "gradient", "batch_cost", "running_cost"})
    needs = Needs("running_cost" in include, gathered, len(plans) <= STACKED_RUNS)
    alike: dict[object, list[int]] = defaultdict(list)
    for index, plan in enumerate(plans):
        alike[
            plan.objective, plan.stepper, plan.batching.key if plan.stepper.stacks else index
        ].append(index)
    assigned: list[Assignment] = []
    for indices in alike.values():
        crowded = len(indices) >= max(STACKED_RUNS, STACKED_ROWS / plans[indices[0]].batching.size)
        stack = []
        for index in indices:
            plan = plans[index]
            if plan.balanced and not plan.steady:
                stack.append(index)  # A faster engine's own rounding would tip it over.
            elif extra and (engine := extra(plan, needs)):
                assigned.append(Assignment("compiled", engine, [index]))
            elif plan.steady and plan.objective.relative_gap(plan.start) <= FARTHEST_START:
                assigned.append(
                    Assignment("powers", partial(powers.run, plan, needs.states), [index])
                )
            elif plan.affine and not crowded and (found := _segmenter(plan)):
                engine = partial(segments.run, plan, found[1], needs.threads)
                assigned.append(Assignment(found[0], engine, [index]))
            else:
                stack.append(index)
        if stack:
            assigned.append(
                Assignment("loop", partial(loop.run, [plans[index] for index in stack]), stack)
            )
    return assigned


def _segmenter(plan: Plan) -> tuple[EngineName, segments.Segmenter] | None:
    objective, rule, size = cast(Quadratic, plan.objective), plan.stepper, plan.batching.size
    if (
        plan.batching.full
        or plan.max_steps < FEWEST_STEPS
        or size * objective.width > STRETCH_CELLS
    ):
        return None
    penalty = objective.bowl.penalty
    in_blocks = blocks.can_run(penalty, rule, plan.learning_rate)
    if size == 1 and objective.width <= (WIDEST_LANES if in_blocks else WIDEST_RIDGE_LANES):
        return "lanes", lanes.segmenter(objective.columns, penalty, rule)
    if in_blocks and blocks.pays(objective.width, rule, size):
        return "blocks", blocks.segmenter(objective.rows, penalty, rule, size)
    return None
