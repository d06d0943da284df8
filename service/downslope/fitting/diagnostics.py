"""What the spectrum says about a plan, before it is run."""

from downslope.fitting.baseline import defined
from downslope.schemas.replies import Diagnostics
from downslope.solvers.plan import Plan
from downslope.solvers.regression import Regression
from downslope.solvers.stretch import EngineName
from downslope.solvers.summary import CONVERGED_GAP
from downslope.solvers.theory import Setup


def diagnose(plan: Plan, engine: EngineName | None = None) -> Diagnostics:
    objective, batching, momentum = plan.objective, plan.batching, plan.theory.best_momentum(plan)
    goal = (
        CONVERGED_GAP
        if plan.stop is None or plan.stop.relative_cost_gap is None
        else plan.stop.relative_cost_gap
    )
    best = Setup(objective, batching, momentum or 0.0, plan.start, transforms=plan.transforms)
    return Diagnostics(
        scaling=objective.coordinates.scaling,
        condition_number=defined(objective.bowl.spectrum.condition),
        batch_size=batching.size,
        max_stable_learning_rate=plan.limit.rate if plan.limit else None,
        limit_kind=plan.limit.kind if plan.limit else None,
        best_learning_rate=None if plan.stepper.search else plan.theory.best_rate(best),
        best_momentum=momentum,
        predicted_steps=plan.predicted_steps(goal),
        engine=engine,
    )


def diagnose_closed_form(problem: Regression) -> Diagnostics:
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
