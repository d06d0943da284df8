"""The stable and the best settings of every method, without running any."""

from typing import get_args

import numpy as np

from downslope.context import Context
from downslope.fitting.baseline import defined, report_baseline
from downslope.fitting.diagnostics import diagnose
from downslope.fitting.planning import echo, make_plan, outline
from downslope.fitting.preparation import PreparedData, prepare
from downslope.fitting.sources import open_source
from downslope.schemas.optimizers import METHODS, Iterative
from downslope.schemas.replies import AnalyzeResponse, ScalingAnalysis
from downslope.schemas.requests import Subject
from downslope.solvers.coordinates import Scaling
from downslope.solvers.plan import Plan


def analyze(subject: Subject, context: Context) -> AnalyzeResponse:
    with prepare(subject, open_source(subject, context), context) as prepared:
        baseline = report_baseline(prepared)
        scalings = {}
        for scaling in ("none", "standardize") if subject.model.l1 else get_args(Scaling):
            try:
                scalings[scaling] = _analyze_scaling(prepared, scaling)
            except OverflowError:
                continue
        return AnalyzeResponse(
            parameter_names=baseline.parameter_names,
            rank=baseline.closed_form.rank,
            unique=baseline.closed_form.unique,
            data=baseline.data,
            warnings=baseline.warnings,
            scalings=scalings,
            recommended={
                config.method: echo(config, plan)
                for config, plan in _default_plans(prepared, "auto")
            },
        )


def _analyze_scaling(prepared: PreparedData, scaling: Scaling) -> ScalingAnalysis:
    bowl = prepared.problem.objective(scaling).bowl
    flat = np.zeros(bowl.coordinates.width - 1 - len(bowl.root))
    return ScalingAnalysis(
        eigenvalues=np.append(np.sort(bowl.spectrum.singular**2)[::-1], flat),
        condition_number=defined(bowl.spectrum.condition),
        methods={
            config.method: diagnose(plan) for config, plan in _default_plans(prepared, scaling)
        },
    )


def _default_plans(prepared: PreparedData, scaling: str) -> list[tuple[Iterative, Plan]]:
    problem, names = prepared.problem, prepared.source.features.parameter_names
    models = {
        name: model
        for name, model in METHODS.items()
        if issubclass(model, Iterative) and (model.family.theory.takes_l1 or not problem.design.l1)
    }
    configs = [
        model.model_validate({"method": name, "scaling": scaling}) for name, model in models.items()
    ]
    return [
        (config, make_plan(config, outline(config, problem.design.rows, names, ""), problem))
        for config in configs
    ]
