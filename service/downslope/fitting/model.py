"""The fitted model, which outlives its data. It is what is saved, and makes every prediction."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import msgspec
import numpy as np

from downslope import control
from downslope.errors import InvalidInputError
from downslope.features.encoding import Encoding, Variable
from downslope.features.expressions import FUNCTIONS, OPERATORS, Steps
from downslope.features.terms import Features, Term, columns_of, raw_powers
from downslope.glm.families import FAMILIES, Family
from downslope.glm.problem import Problem
from downslope.inference.distributions import critical_value
from downslope.schemas.datasets import LossName
from downslope.schemas.replies import Run
from downslope.tables.values.cells import CONVENTIONS
from downslope.tables.values.day_numbers import DAY_NUMBERS

if TYPE_CHECKING:
    from downslope.fitting.regression import Regression


class Uncertainty(msgspec.Struct, frozen=True):
    """What the intervals of a prediction need."""

    centre: list[float]
    root: list[list[float]]
    """The standard error of x·θ is ‖(x - centre) @ root‖."""
    noise: float | None
    """For least squares, the standard deviation of a new row of mean weight about its mean."""
    critical_value: float
    """The number of standard errors from the middle of an interval to its end."""


class FittedModel(msgspec.Struct, frozen=True):
    """All that a prediction needs. It is a stored format: add fields with defaults, change none."""

    encoding: Encoding
    intercept: bool
    closed_form: list[float] | None
    """The optimum, unless there is none."""
    runs: list[tuple[str, list[float]]]
    """The label and the last parameters of each run."""
    terms: tuple[Term, ...] = ()
    degrees: tuple[int, ...] = ()
    """Jobs of format 1 have each feature's highest raw power here, in the place of `terms`."""
    loss: LossName = "squared"
    target: str | None = None
    classes: tuple[str, ...] = ()
    ranges: dict[int, tuple[float, float]] = {}
    """The lowest and the highest fitted value of each feature that is a quantity, by position."""
    uncertainty: Uncertainty | None = None
    flat: tuple[list[float], list[float]] | None = None
    """If the optimum is not unique, a centre and a direction. The data determine the prediction for
    a row x only if (x - centre)·direction is 0."""
    separable: bool = False
    """Whether rows were set aside. A new row that is not determined then gets no prediction."""
    version: Literal[1, 2] = 1
    """Raise it if an older release would predict wrongly by ignoring a new field."""

    @property
    def features(self) -> Features:
        return Features(self.encoding, self.terms or raw_powers(self.degrees), self.intercept)

    @property
    def family(self) -> Family:
        return FAMILIES[self.loss]()

    @property
    def units(self) -> str | None:
        """What the model predicts, in words."""
        if self.target is None or not self.family.two_classes:
            return self.target
        positive = self.classes[1] if self.classes else 1
        return f"probability that {self.target} is {positive}"


def build_model(regression: "Regression", runs: Sequence[Run]) -> FittedModel:
    """Return the model of a regression and its finished runs."""
    source = regression.source
    features = source.features
    fit = regression.finite_fit
    is_separable = bool(fit and fit.rows_set_aside)
    return FittedModel(
        encoding=features.encoding,
        intercept=features.intercept,
        closed_form=fit.problem.optimum.parameters.tolist() if fit else None,
        runs=[(run.label, run.parameters.tolist()) for run in runs],
        terms=features.terms,
        loss=regression.model.loss,
        target=source.target,
        classes=source.classes,
        ranges=_ranges(regression),
        uncertainty=_uncertainty(regression),
        flat=_flat(fit.problem) if fit else None,
        separable=is_separable,
        version=2 if is_separable else 1,
    )


def _ranges(regression: "Regression") -> dict[int, tuple[float, float]]:
    features = regression.source.features
    if features.plain:
        lowest, highest = regression.problem.moments.ranges.tolist()
        return {at: (lowest[at], highest[at]) for at in features.encoding.quantities}
    columns = columns_of(regression.source.arrays()[0])
    ranges = {}
    for at in features.encoding.quantities:
        control.check()
        ranges[at] = float(columns[at].min()), float(columns[at].max())
    return ranges


def _uncertainty(regression: "Regression") -> Uncertainty | None:
    likelihood = regression.statistics.likelihood
    covariance = regression.statistics.covariance
    if likelihood is None or covariance is None or not np.isfinite(covariance.root).all():
        return None
    return Uncertainty(
        centre=covariance.centres.tolist(),
        root=covariance.root.tolist(),
        noise=likelihood.residual_sd if likelihood.family.quadratic else None,
        critical_value=critical_value(1 - regression.inference.level, covariance.freedom),
    )


def _flat(problem: Problem) -> tuple[list[float], list[float]] | None:
    """Return `FittedModel.flat`. One random mix of the null directions tells as much as all."""
    null = problem.matrix_factorization.null
    if not null.dimension:
        return None
    direction = null.vectors(np.random.default_rng(0).normal(size=null.dimension))
    standardized = problem.standardized
    return standardized.centres.tolist(), (direction / standardized.scales).tolist()


def read_model(text: bytes) -> FittedModel:
    """Return the model in a file, which anyone may have edited."""
    try:
        model = msgspec.json.decode(text, type=FittedModel)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _unusable(str(error)[:200]) from None
    if not _is_whole(model):
        raise _unusable("its parts do not belong together")
    return model


def _unusable(why: str) -> InvalidInputError:
    return InvalidInputError(
        f"This is not a model that this release of Downslope can read: {why}.",
        code="damaged_file",
        remedy="Save it again, or upgrade if a later one wrote it.",
    )


def _is_whole(model: FittedModel) -> bool:
    """Return whether every length and every position in a model fits the others."""
    encoding = model.encoding
    vectors = [parameters for _, parameters in model.runs] + list(model.flat or ())
    if model.closed_form is not None:
        vectors.append(model.closed_form)
    lengths = set(map(len, vectors))
    if model.uncertainty:
        lengths |= {len(model.uncertainty.centre), len(model.uncertainty.root)}
        if len(set(map(len, model.uncertainty.root))) != 1:
            return False
    positions = {factor.feature for term in model.terms for factor in term} | model.ranges.keys()
    variables = (*encoding.sources, *encoding.variables)
    return (
        bool(model.runs and model.terms and all(model.terms))
        and lengths == {len(model.terms) + model.intercept}
        and positions <= set(range(len(encoding.feature_names)))
        and len(model.classes) in (0, 2)
        and all(map(_is_variable, variables))
        and all(_is_expression(each.steps, len(encoding.sources)) for each in encoding.derived)
    )


def _is_variable(variable: Variable) -> bool:
    """Return whether a variable's levels fit together, and its way of writing values is known."""
    if len(variable.values) not in (0, len(variable.levels)) or variable.baselines not in (0, 1):
        return False
    if variable.type == "text":
        return bool(variable.levels)
    if variable.mark and variable.mark not in CONVENTIONS["number"]:
        return False
    if variable.type == "boolean" or variable.convention in DAY_NUMBERS:
        return True
    convention, _, notation = (variable.convention or "").partition(" ")
    kind, _, year = notation.rpartition("_")
    if kind == "years_from" and not (year.isdecimal() and len(year) == 4):
        return False
    return convention in ("", *CONVENTIONS[variable.type])


def _is_expression(steps: Steps, columns: int) -> bool:
    """Return whether postfix steps use only known columns and functions, and leave one value."""
    depth = 0
    for step in steps:
        if not (isinstance(step, tuple) or step in FUNCTIONS or step in range(columns)):
            return False
        if step in OPERATORS:
            depth -= 1
        elif not isinstance(step, str):
            depth += 1
        if depth < 1:
            return False
    return depth == 1 and any(isinstance(step, int) for step in steps)
