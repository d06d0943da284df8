"""A model that outlives its data: what a job stores, `--save` writes, and every prediction is made from."""

from typing import Literal

import msgspec
import numpy as np

from downslope import control
from downslope.errors import InvalidInputError
from downslope.features.encoding import Encoding
from downslope.features.expressions import FUNCTIONS, OPERATORS
from downslope.features.terms import Features, Term, columns_of, raw_powers
from downslope.fitting.inference import statistics
from downslope.fitting.preparation import PreparedData
from downslope.inference.student import critical_value
from downslope.schemas.replies import CompareResponse, FitResponse
from downslope.solvers.losses import LossName
from downslope.solvers.summary import Summary


class Uncertainty(msgspec.Struct, frozen=True):
    centre: list[float]
    root: list[list[float]]
    """The standard error of x·θ is ‖(x - centre) @ root‖."""
    noise: float | None
    """The standard deviation of a new row of mean weight about its mean, for least squares."""
    critical_value: float
    """The standard errors from the middle of an interval to its end."""


class FittedModel(msgspec.Struct, frozen=True):
    """All that a prediction needs. A stored format: add fields with defaults, and change none."""

    encoding: Encoding
    intercept: bool
    closed_form: list[float] | None
    runs: list[tuple[str, list[float]]]
    """The label and the parameters of each."""
    terms: tuple[Term, ...] = ()
    degrees: tuple[int, ...] = ()
    """Format 1 has these in the place of `terms`: the highest raw power of each feature."""
    loss: LossName = "squared"
    target: str | None = None
    classes: tuple[str, ...] = ()
    ranges: dict[int, tuple[float, float]] = {}
    """The least and the greatest fitted value of each feature that is a quantity, by its position."""
    uncertainty: Uncertainty | None = None
    flat: tuple[list[float], list[float]] | None = None
    """If the optimum is not unique, a centre and a direction. The data fix x·θ only if (x - centre)·direction is 0."""
    separable: bool = False
    """Whether rows were set aside. A new row that `flat` does not fix then gets no prediction."""
    version: Literal[1, 2] = 1
    """Of this layout. Raise it if an older release would predict wrongly by ignoring a new field."""

    @property
    def features(self) -> Features:
        return Features(self.encoding, self.terms or raw_powers(self.degrees), self.intercept)

    @property
    def units(self) -> str | None:
        if self.target is not None and self.loss == "logistic":
            return f"probability that {self.target} is {self.classes[1] if self.classes else 1}"
        return self.target


def keep_model(prepared: PreparedData, reply: FitResponse | CompareResponse) -> FittedModel:
    """Return all that predictions need. Its only pass over the data finds each column's range."""
    source = prepared.source
    problem = prepared.problem
    features = source.features
    fit = prepared.finite_fit
    separable = fit is not None and fit.problem is not problem
    covariance = statistics(prepared).covariance
    uncertainty = None
    if covariance is not None and np.isfinite(covariance.root).all():
        uncertainty = Uncertainty(
            covariance.centre.tolist(),
            covariance.root.tolist(),
            None if problem.design.loss.linked else problem.closed_form.residual_sd,
            critical_value(1 - prepared.inference.level, covariance.freedom),
        )
    columns, ranges = (
        columns_of(problem.design.blocks if features.plain else source.arrays()[0]),
        {},
    )
    for at in features.encoding.quantities:
        control.check()
        ranges[at] = float(columns[at].min()), float(columns[at].max())
    return FittedModel(
        features.encoding,
        features.intercept,
        None if fit is None else fit.problem.closed_form.parameters.tolist(),
        [
            (run.label, run.parameters.tolist())
            for run in (reply.runs if isinstance(reply, CompareResponse) else [reply])
        ],
        features.terms,
        loss=prepared.model.loss,
        target=source.target,
        classes=source.classes,
        ranges=ranges,
        uncertainty=uncertainty,
        flat=None if fit is None else _flat(fit.problem.summary),
        separable=separable,
        version=2 if separable else 1,
    )


def _flat(summary: Summary) -> tuple[list[float], list[float]] | None:
    """A random mix of the flat directions tells as much as all of them."""
    if not len(summary.null):
        return None
    scaling, mix = summary.standardization, np.random.default_rng(0).normal(size=len(summary.null))
    return scaling.centre.tolist(), (mix @ summary.null / scaling.scale).tolist()


def read_model(text: bytes) -> FittedModel:
    """From a file that anyone may have edited."""
    try:
        model = msgspec.json.decode(text, type=FittedModel)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise _unusable(str(error)[:200]) from None
    if not _is_whole(model):
        raise _unusable("its parts do not belong together")
    return model


def _unusable(why: str) -> InvalidInputError:
    reason = f"This is not a model that this release of Downslope can read: {why}."
    return InvalidInputError(
        reason, code="damaged_file", remedy="Save it again, or upgrade if a later one wrote it."
    )


def _is_whole(model: FittedModel) -> bool:
    encoding, spread = model.encoding, model.uncertainty
    for derived in encoding.derived:
        depth = 0
        for step in derived.steps:
            depth += -(step in OPERATORS) if isinstance(step, str) else 1
            if depth < 1 or not (
                isinstance(step, tuple) or step in FUNCTIONS or step in range(len(encoding.sources))
            ):
                return False
        if depth != 1 or not any(isinstance(step, int) for step in derived.steps):
            return False
    vectors = [found for _, found in model.runs] + (
        [] if model.closed_form is None else [model.closed_form]
    )
    vectors += model.flat or ()
    lengths = set(map(len, vectors)) | ({len(spread.centre), len(spread.root)} if spread else set())
    positions = {factor.feature for term in model.terms for factor in term} | model.ranges.keys()
    return (
        bool(model.runs and model.terms and all(model.terms))
        and lengths == {len(model.terms) + model.intercept}
        and positions <= set(range(len(encoding.feature_names)))
        and len(model.classes) in (0, 2)
        and all(
            len(each.values) in (0, len(each.levels))
            for each in (*encoding.sources, *encoding.variables)
        )
        and (spread is None or len(set(map(len, spread.root))) == 1)
    )
