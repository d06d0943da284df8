"""Stability limits and automatic settings, from the spectrum of the Hessian."""

from math import exp, log

import numpy as np

from downslope.solvers.arrays import EPSILON, Array
from downslope.solvers.batches import Batching
from downslope.solvers.engines.modes import FARTHEST_START, Modes
from downslope.solvers.families import Adaptive, Family, Linear, Rule
from downslope.solvers.frame import Frame, Scaling
from downslope.solvers.plan import Plan
from downslope.solvers.problem import Problem
from downslope.solvers.schedules import Constant, Exponential, InverseTime, Schedule
from downslope.solvers.summary import CONVERGED_GAP

USUAL_BATCH_SIZE = 64
QUICK_NOISY_CONDITION = 10.0
"""Noisy and adaptive runs pay for κ in many more steps than full-batch linear ones do, so they whiten sooner."""
TIGHTEST_GAP = 1e-14


def even_batch_size(rows: int, near: int = USUAL_BATCH_SIZE) -> int:
    """A size near this one that leaves the last batch nearly full, since a short one overweights its rows.

    >>> even_batch_size(129), even_batch_size(640), even_batch_size(50)
    (43, 64, 50)
    >>> even_batch_size(20_000_000, 15_000_000)
    10000000
    """
    if rows <= near:
        return rows

    def drawback(size: int) -> float:
        # The excess weight's variance, relative to the gap that counts as converged, against the distance from `near`.
        last = Batching(rows, size).last_size
        return (size - last) ** 2 / last / rows**2 / 1e-8 + abs(log(size / near))

    # The sizes next to this one, and those that divide the rows into about as many batches.
    nearby = range(-USUAL_BATCH_SIZE // 2, USUAL_BATCH_SIZE // 2 + 1)
    sizes = {near + shift for shift in nearby} | {-(-rows // max(2, rows // near + shift)) for shift in nearby}
    return min(sorted(size for size in sizes if near / 2 <= size <= 1.5 * near and size < rows), key=drawback)


def mildest_scaling(problem: Problem, family: Family, batching: Batching) -> Scaling:
    theory = family.theory
    quick = theory.quick_condition if isinstance(theory, Linear) and batching.full else QUICK_NOISY_CONDITION
    try:
        return "standardize" if problem.frame("standardize").spectrum.condition <= quick else "whiten"
    except OverflowError:
        return "whiten"


def batch_curvature(problem: Problem, scaling: Scaling, batching: Batching) -> float:
    """L(b), the expected smoothness of a batch's cost (Gower et al., 2019): L at full batch, the longest row at 1."""
    greatest = problem.frame(scaling).spectrum.bounds[1]
    rows, size = batching.rows, batching.size
    if size == rows:
        return greatest
    single = (rows - size) / (size * (rows - 1))
    return (1 - single) * greatest + single * max(problem.longest_row(scaling), greatest)


def stability_limit(problem: Problem, scaling: Scaling, rule: Rule, batching: Batching) -> float | None:
    """Exact at full batch. With partial batches only a safe rate is known, and somewhat higher ones may work."""
    theory = rule.family.theory
    if not isinstance(theory, Linear):
        return None
    reach = theory.limit(rule.momentum) if batching.full else 2 * (1 - rule.momentum)
    return reach / batch_curvature(problem, scaling, batching)


def provably_stable(problem: Problem, plan: Plan) -> bool:
    limit = stability_limit(problem, plan.scaling, plan.rule, plan.batching) if plan.steady else None
    return limit is not None and plan.learning_rate < limit


def best_momentum(frame: Frame, family: Family, batching: Batching) -> float | None:
    if not isinstance(family.theory, Linear) or family.theory.best_momentum is None:
        return None
    best = max(0.0, family.theory.best_momentum(min(frame.spectrum.condition, 1e10)))
    return best if batching.full else min(best, 0.5)  # Under noise, more only delays the effect of the decay.


def best_rate(problem: Problem, scaling: Scaling, rule: Rule, batching: Batching, start: Array | None) -> float:
    frame, theory = problem.frame(scaling), rule.family.theory
    least, greatest = frame.spectrum.bounds
    if isinstance(theory, Adaptive):
        return theory.first_rate(_distance(frame, start) / (1 if batching.full else 4), greatest)
    if not batching.full:
        return (1 - rule.momentum) / batch_curvature(problem, scaling, batching)
    # The ideal rate for a huge κ rounds to the limit itself, where the steepest direction would never settle.
    return theory.best_rate(max(least, greatest * 1e-6 * (1 - rule.momentum)), greatest, rule.momentum)


def best_schedule(frame: Frame, rule: Rule, batching: Batching, rate: float, start: Array | None) -> Schedule:
    theory, least = rule.family.theory, frame.spectrum.bounds[0]
    if isinstance(theory, Adaptive):
        slowness = min(frame.spectrum.condition, 1e3)
        if not batching.full:
            return InverseTime(1 / (theory.noisy_decay_steps * slowness))
        return Constant() if theory.decay_steps is None else Exponential(exp(-1 / (theory.decay_steps * slowness)))
    if batching.full:
        return Constant()
    # With the rate α₀ / (1 + α₀μk / c), the first error falls like k⁻ᶜ and the noise grows with c.
    power = max(2.0, log(max(1.0, float(frame.gap(frame.state(start))) / frame.denominator) / CONVERGED_GAP) / 5)
    return InverseTime(rate / (1 - rule.momentum) * least / power)


def tightest_gap(frame: Frame, start: Array | None) -> float:
    """The relative cost gap at which a full-batch linear run has nothing more to gain."""
    state = frame.state(start)
    terms = np.abs(frame.root) @ np.abs(frame.nearest_optimum(state))
    floor = (
        16
        * EPSILON**2
        * (terms @ terms / frame.denominator + min(frame.gap(state) / frame.denominator, FARTHEST_START))
    )
    return float(min(floor, CONVERGED_GAP / 10)) if floor > TIGHTEST_GAP else TIGHTEST_GAP


def predicted_steps(problem: Problem, plan: Plan, gap: float) -> int | None:
    """The steps to reach this relative cost gap, for a stable full-batch linear run at a constant rate."""
    problem.control.check()
    if plan.average or not provably_stable(problem, plan):
        return None
    return problem.modes(plan).first_below(gap * problem.frame(plan.scaling).denominator)


def noiseless_gap(frame: Frame, rule: Rule, rate: float, start: Array | None, steps: int) -> float:
    """The relative cost gap that a linear rule would have after these steps if every batch held all rows."""
    return float(Modes(frame, rule, rate, frame.state(start)).gaps(np.array([steps]))[0]) / frame.denominator


def _distance(frame: Frame, start: Array | None) -> float:
    """How far the farthest coordinate has to go."""
    state = frame.state(start)
    distance = float(np.abs(frame.nearest_optimum(state) - state).max())
    return max(distance, (CONVERGED_GAP * frame.denominator / frame.spectrum.bounds[1]) ** 0.5)
