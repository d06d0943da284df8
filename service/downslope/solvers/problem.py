"""A data set together with what one pass over it has shown."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from downslope.solvers.bowl import Bowl, make_bowl
from downslope.solvers.closed_form import ClosedForm, solve
from downslope.solvers.control import Control
from downslope.solvers.coordinates import Scaling
from downslope.solvers.design import Design
from downslope.solvers.objective import Objective
from downslope.solvers.quadratic import Quadratic
from downslope.solvers.summary import Summary, summarize


@dataclass(frozen=True, eq=False)
class Findings:
    """Everything learned from the data that does not grow with its rows, and so is worth keeping between fits."""

    summary: Summary
    closed_form: ClosedForm
    bowls: dict[Scaling, Bowl] = field(default_factory=dict)


def examine(design: Design, control: Control) -> Findings:
    """Raises OverflowError if the answer is outside float64's range."""
    with np.errstate(all="ignore"):
        summary = summarize(design, control)
        closed_form, optimal_cost = solve(design, summary, control)
    if not np.isfinite(closed_form.cost):
        raise OverflowError
    return Findings(replace(summary, optimal_cost=optimal_cost), closed_form)


class Problem:
    def __init__(self, design: Design, findings: Findings, control: Control) -> None:
        self.design = design
        self.findings = findings
        self.summary = findings.summary
        self.closed_form = findings.closed_form
        self.control = control
        self._objectives: dict[Scaling, Objective] = {}

    def objective(self, scaling: Scaling) -> Objective:
        """Raises OverflowError if a run in these coordinates would leave float64's range."""
        if scaling not in self.findings.bowls:
            self.findings.bowls[scaling] = make_bowl(self.summary, scaling)
        if scaling not in self._objectives:
            self._objectives[scaling] = Quadratic(self.findings.bowls[scaling], self.design, self.control)
        return self._objectives[scaling]

    def mildest_scaling(self, quick_condition: float) -> Scaling:
        """`standardize`, unless that leaves a condition number above this one."""
        with suppress(OverflowError):
            if self.objective("standardize").bowl.spectrum.condition <= quick_condition:
                return "standardize"
        return "whiten"
