"""The stable and the best settings of every method, without running any."""

from contextlib import suppress
from typing import get_args

import numpy as np

from downslope.fitting.context import Context
from downslope.fitting.optimum_report import defined, report_optimum
from downslope.fitting.planning import echo, make_plan
from downslope.fitting.regression import Regression, prepare
from downslope.fitting.run_report import diagnose
from downslope.fitting.sources import open_source
from downslope.fitting.validation import outline
from downslope.glm.scaling import Scaling
from downslope.optimize.plan import Plan
from downslope.schemas.optimizers import METHODS, Iterative
from downslope.schemas.replies import AnalyzeResponse, ScalingAnalysis
from downslope.schemas.requests import Subject


def analyze(subject: Subject, context: Context) -> AnalyzeResponse:
    """Return the reply of `/v1/analyze`."""
    with prepare(subject, open_source(subject, context), context) as regression:
        optimum = report_optimum(regression)
        scalings = {}
        for scaling in get_args(Scaling):
            if scaling != "whiten" or not subject.model.l1:
                with suppress(OverflowError):  # No run could move in these coordinates.
                    scalings[scaling] = _analyze_scaling(regression, scaling)
        plans = _default_plans(regression, "auto")
        return AnalyzeResponse(
            parameter_names=optimum.parameter_names,
            rank=optimum.closed_form.rank,
            unique=optimum.closed_form.unique,
            data=optimum.data,
            warnings=optimum.warnings,
            scalings=scalings,
            recommended={config.method: echo(config, plan) for config, plan in plans},
        )


def _analyze_scaling(regression: Regression, scaling: Scaling) -> ScalingAnalysis:
    curvature = regression.problem.objective(scaling).curvature
    eigenvalues = np.sort(curvature.spectrum.singular**2)[::-1]
    plans = _default_plans(regression, scaling)
    return ScalingAnalysis(
        eigenvalues=np.append(eigenvalues, np.zeros(curvature.width - len(eigenvalues))),
        condition_number=defined(curvature.condition),
        methods={config.method: diagnose(plan) for config, plan in plans},
    )


def _default_plans(regression: Regression, scaling: str) -> list[tuple[Iterative, Plan]]:
    """Return each method that can take the problem, with its plan at its default settings."""
    problem = regression.problem
    plans = []
    for name, schema in METHODS.items():
        if issubclass(schema, Iterative) and (
            schema.algorithm.theory.takes_l1 or not problem.penalty.has_l1
        ):
            config: Iterative = schema.model_validate({"method": name, "scaling": scaling})
            shape = outline(config, problem.data.rows, regression.parameter_names, "")
            plans.append((config, make_plan(config, shape, problem)))
    return plans
