"""What the spectrum says about a plan, before it is run."""

from downslope.fitting.baseline import defined
from downslope.schemas.replies import Diagnostics
from downslope.solvers import tuning
from downslope.solvers.families import Rule
from downslope.solvers.plan import Plan
from downslope.solvers.problem import Problem
from downslope.solvers.summary import CONVERGED_GAP


def diagnose(problem: Problem, plan: Plan) -> Diagnostics:
    frame, batching = problem.frame(plan.scaling), plan.batching
    limit = tuning.stability_limit(problem, plan.scaling, plan.rule, batching)
    momentum = tuning.best_momentum(frame, plan.rule.family, batching)
    best_rule = plan.rule if momentum is None else Rule(plan.rule.family, (("momentum", momentum),))
    goal = CONVERGED_GAP if plan.stop is None or plan.stop.relative_cost_gap is None else plan.stop.relative_cost_gap
    return Diagnostics(
        scaling=plan.scaling,
        condition_number=defined(frame.spectrum.condition),
        batch_size=batching.size,
        max_stable_learning_rate=limit,
        limit_kind=None if limit is None else "exact" if batching.full else "safe_bound",
        best_learning_rate=tuning.best_rate(problem, plan.scaling, best_rule, batching, plan.start),
        best_momentum=momentum,
        predicted_steps=tuning.predicted_steps(problem, plan, goal),
    )


def diagnose_closed_form(problem: Problem) -> Diagnostics:
    return Diagnostics(
        scaling="standardize",
        condition_number=defined(problem.summary.condition),
        batch_size=None,
        max_stable_learning_rate=None,
        limit_kind=None,
        best_learning_rate=None,
        best_momentum=None,
        predicted_steps=None,
    )
