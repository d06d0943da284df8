"""The stable and the best settings of every method, without running any."""

from typing import get_args

import numpy as np

from downslope.fitting.baseline import defined, report_baseline
from downslope.fitting.diagnostics import diagnose
from downslope.fitting.planning import echo, make_plan, outline
from downslope.fitting.sources import open_source
from downslope.fitting.study import Study, open_study
from downslope.fitting.workspace import Call
from downslope.schemas.optimizers import METHODS, Iterative
from downslope.schemas.replies import AnalyzeResponse, ScalingAnalysis
from downslope.schemas.requests import Subject
from downslope.solvers.frame import Scaling
from downslope.solvers.plan import Plan


def analyze(subject: Subject, call: Call) -> AnalyzeResponse:
    with open_study(subject, open_source(subject, call), call) as study:
        baseline = report_baseline(study)
        scalings = {}
        for scaling in get_args(Scaling):
            try:
                scalings[scaling] = _analyze_scaling(study, scaling)
            except OverflowError:
                continue
        return AnalyzeResponse(
            parameter_names=baseline.parameter_names,
            rank=baseline.closed_form.rank,
            unique=baseline.closed_form.unique,
            data=baseline.data,
            warnings=baseline.warnings,
            scalings=scalings,
            recommended={config.method: echo(config, plan) for config, plan in _default_plans(study, "auto")},
        )


def _analyze_scaling(study: Study, scaling: Scaling) -> ScalingAnalysis:
    frame = study.problem.frame(scaling)
    flat = np.zeros(frame.width - 1 - len(frame.root))
    return ScalingAnalysis(
        eigenvalues=np.append(np.sort(frame.spectrum.singular**2)[::-1], flat),
        condition_number=defined(frame.spectrum.condition),
        methods={config.method: diagnose(study.problem, plan) for config, plan in _default_plans(study, scaling)},
    )


def _default_plans(study: Study, scaling: str) -> list[tuple[Iterative, Plan]]:
    problem, names = study.problem, study.source.features.parameter_names
    models = {name: model for name, model in METHODS.items() if issubclass(model, Iterative)}
    configs = [model.model_validate({"method": name, "scaling": scaling}) for name, model in models.items()]
    return [(config, make_plan(config, outline(config, problem.design.rows, names, ""), problem)) for config in configs]
