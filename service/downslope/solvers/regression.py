"""A data set together with what one pass over it has shown."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from downslope import control
from downslope.solvers import optimum
from downslope.solvers.bowl import Bowl, make_bowl
from downslope.solvers.closed_form import ClosedForm, solve
from downslope.solvers.coordinates import Scaling
from downslope.solvers.design import Design
from downslope.solvers.losses import Huber, Loss
from downslope.solvers.objective import Objective
from downslope.solvers.pointwise import Pointwise
from downslope.solvers.quadratic import Lasso, Quadratic
from downslope.solvers.summary import CUBE_SECONDS, Summary, summarize
from downslope.solvers.theory import QUICK_NOISY_CONDITION


@dataclass(frozen=True, eq=False)
class Findings:
    """Everything learned from the data that does not grow with its rows, and so is worth keeping between fits."""

    summary: Summary
    closed_form: ClosedForm
    loss: Loss
    """With its settings chosen."""
    bowls: dict[Scaling, Bowl] = field(default_factory=dict)


def settle_loss(design: Design) -> Design:
    """Return the design with any setting of its loss that is left to the data chosen."""
    if isinstance(design.loss, Huber) and np.isnan(design.loss.delta):
        return replace(design, loss=Huber(optimum.robust_delta(design)))
    return design


def examine(design: Design, summary: Summary | None = None) -> Findings:
    """Raises OverflowError if the answer is outside float64's range."""
    with np.errstate(all="ignore"):
        summary = summary or summarize(design)
        design = settle_loss(design)
        if design.least_squares:
            closed_form, optimal_cost = solve(design, summary)
            summary = replace(summary, optimal_cost=optimal_cost)
        else:
            summary, closed_form = optimum.find(design, summary)
    if not np.isfinite(closed_form.cost):
        raise OverflowError
    return Findings(summary, closed_form, design.loss)


class Regression:
    def __init__(self, design: Design, findings: Findings) -> None:
        self.design = (
            design if design.loss == findings.loss else replace(design, loss=findings.loss)
        )
        self.findings = findings
        self.summary = findings.summary
        self.closed_form = findings.closed_form
        self._objectives: dict[Scaling, Objective] = {}

    def objective(self, scaling: Scaling) -> Objective:
        """Raises OverflowError if a run in these coordinates would leave float64's range."""
        if scaling not in self.findings.bowls:
            control.check(CUBE_SECONDS * self.design.parameters**3)  # For its spectrum.
            self.findings.bowls[scaling] = make_bowl(self.summary, scaling)
        if scaling not in self._objectives:
            kind = (
                Pointwise
                if self.design.loss.name != "squared"
                else Lasso
                if self.design.l1
                else Quadratic
            )
            self._objectives[scaling] = kind(
                self.findings.bowls[scaling], self.design, self.closed_form
            )
        return self._objectives[scaling]

    def mildest_scaling(self, quick_condition: float) -> Scaling:
        """`standardize`, unless that leaves a condition number above this one."""
        if self.design.l1:
            return "standardize"
        if self.design.loss.name != "squared":  # Each step is a pass over the data, so few must do.
            quick_condition = min(quick_condition, QUICK_NOISY_CONDITION)
        with suppress(OverflowError):
            if self.objective("standardize").bowl.spectrum.condition <= quick_condition:
                return "standardize"
        return "whiten"
