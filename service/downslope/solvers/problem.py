"""A data set together with what one pass over it has shown."""

from dataclasses import dataclass, field, replace

import numpy as np

from downslope.solvers.arrays import Array
from downslope.solvers.closed_form import ClosedForm, solve
from downslope.solvers.control import Control
from downslope.solvers.design import Design
from downslope.solvers.engines.modes import Modes
from downslope.solvers.frame import Frame, Scaling, make_frame
from downslope.solvers.plan import Plan
from downslope.solvers.summary import Summary, summarize

KEPT_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class Findings:
    """Everything learned from the data that does not grow with its rows, and so is worth keeping between fits."""

    summary: Summary
    closed_form: ClosedForm
    frames: dict[Scaling, Frame] = field(default_factory=dict)
    longest_rows: dict[Scaling, float] = field(default_factory=dict)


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
        self._rows: dict[Scaling, Array] = {}
        self._columns: dict[Scaling, Array] = {}
        self._modes: dict[Plan, Modes] = {}

    def frame(self, scaling: Scaling) -> Frame:
        """Raises OverflowError if a run in these coordinates would leave float64's range."""
        if scaling not in self.findings.frames:
            self.findings.frames[scaling] = make_frame(self.summary, scaling)
        return self.findings.frames[scaling]

    def modes(self, plan: Plan) -> Modes:
        """The path of a steady plan. It is kept, as far as memory allows, for the diagnostics and the ranking."""
        if plan not in self._modes:
            frame = self.frame(plan.scaling)
            if len(self._modes) * frame.width * (frame.width + 2048) > KEPT_CELLS:
                self._modes.clear()
            self._modes[plan] = Modes(frame, plan.rule, plan.learning_rate, frame.state(plan.start))
        return self._modes[plan]

    def rows(self, scaling: Scaling) -> Array:
        """The data in a frame, (rows + 1, width). The last row is zero, and pads short batches."""
        if scaling not in self._rows:
            frame = self.frame(scaling)
            rows = np.empty((self.design.rows + 1, frame.width))
            offset = 0
            for chunk in frame.row_chunks(self.design, self.control):
                rows[offset : offset + chunk.shape[1]] = chunk.T
                offset += chunk.shape[1]
            rows[-1] = 0.0
            self._rows[scaling] = rows
        return self._rows[scaling]

    def columns(self, scaling: Scaling) -> Array:
        """The same, transposed."""
        if scaling not in self._columns:
            self._columns[scaling] = np.ascontiguousarray(self.rows(scaling).T)
        return self._columns[scaling]

    def longest_row(self, scaling: Scaling) -> float:
        """The greatest curvature of any one row's cost."""
        if scaling not in self.findings.longest_rows:
            frame = self.frame(scaling)
            chunks = frame.row_chunks(self.design, self.control)
            longest = max(np.einsum("ij,ij->j", chunk[:-1], chunk[:-1]).max() for chunk in chunks)
            self.findings.longest_rows[scaling] = float(longest + frame.penalty.max())
        return self.findings.longest_rows[scaling]
