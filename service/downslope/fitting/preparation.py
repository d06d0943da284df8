"""A data set made ready for runs: loaded within the memory budget, split, and examined once."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from downslope import control
from downslope.caching import cached_property
from downslope.context import Context
from downslope.errors import InvalidInputError
from downslope.features.targets import check_outcomes
from downslope.fitting.sources import Source
from downslope.fitting.unknown_levels import Levels
from downslope.inference.covariance import Covariance
from downslope.inference.separation import FiniteFit, finite_fit
from downslope.schemas.datasets import Model
from downslope.schemas.inference import CovarianceKind, Inference
from downslope.schemas.replies import Notice
from downslope.schemas.requests import SplitSubject, Subject
from downslope.solvers.arrays import Array, Mask
from downslope.solvers.coordinates import Coordinates
from downslope.solvers.design import Design
from downslope.solvers.losses import Huber
from downslope.solvers.regression import Findings, Regression, examine
from downslope.solvers.samples import Samples

CHOICE_SECONDS = 5e-8
"""For each row that is held out."""
DEFAULT_INFERENCE = Inference()


@dataclass(frozen=True, eq=False)
class Statistics:
    """The covariance of the optimum, and what a reply says about how it was estimated."""

    kind: CovarianceKind
    """The kind that was used, so never "auto"."""
    covariance: Covariance | None = None
    """None if the fit has no standard errors."""
    dispersion: float = np.nan
    clusters: int | None = None
    notices: tuple[Notice, ...] = ()


@dataclass(eq=False)
class PreparedData:
    source: Source
    model: Model
    """With every choice filled in."""
    problem: Regression
    context: Context
    validation_cost: Callable[[Array], Array] | None
    """The mean loss of the rows held out, for parameters (..., parameters)."""
    held_out: Design | None = None
    is_held_out: Mask | None = None
    inference: Inference = DEFAULT_INFERENCE
    """As the request asked for it."""
    statistics: Statistics | None = None
    """Filled in by `fitting.inference.statistics`, when it is first called."""

    @cached_property
    def finite_fit(self) -> FiniteFit | None:
        """The fit of the rows that are not predicted perfectly. It is None if they all are."""
        design = self.problem.design
        if self.problem.closed_form.separating is not None:
            control.reserve(8 * design.rows * (design.parameters + 8))
        return finite_fit(self.problem)


def held_out_count(subject: Subject, rows: int) -> int:
    fraction = subject.validation_fraction if isinstance(subject, SplitSubject) else 0.0
    count = max(1, round(fraction * rows)) if fraction else 0
    if count >= rows:
        raise InvalidInputError(
            f"validation_fraction {fraction} leaves none of the {rows:,} rows to fit. Lower it.",
            "/validation_fraction",
        )
    return count


@contextmanager
def prepare(subject: Subject, source: Source, context: Context) -> Iterator[PreparedData]:
    """Inside it, numbers that leave the range of a float are the input's fault, and are reported as such."""
    held_out, workspace = held_out_count(subject, source.rows), context.workspace
    seed = subject.validation_seed if isinstance(subject, SplitSubject) and held_out else 0
    key = source.key and (source.key, subject.model, held_out, seed)
    control.reserve(_bytes_needed(subject, source, held_out))
    with np.errstate(all="ignore"):
        try:
            blocks, y, weights = source.arrays()
            model = subject.model
            design = source.features.design(blocks, y, "/model/degree", model.l2).weighted(weights)
            design, validation, others = (
                replace(design, loss=model.row_loss, l1=model.l1),
                None,
                None,
            )
            chosen = None
            if held_out:
                levels = Levels(source, design)
                design, others, chosen = _split(design, held_out, seed)
                others = levels.held_out(others, chosen)
            examined = [] if context.examined is None else context.examined
            examined[:] = examined or [workspace.findings(key, partial(_examine, design))]
            problem = Regression(design, examined[0])
            if others is not None:
                others = replace(others, loss=problem.design.loss)
                validation = _mean_loss(others, key and (key, "held out"), context)
            yield PreparedData(
                source,
                _resolved(model, problem.design, source.classes),
                problem,
                context,
                validation,
                others,
                chosen,
                getattr(subject, "inference", DEFAULT_INFERENCE),
            )
        except (ArithmeticError, np.linalg.LinAlgError):
            raise InvalidInputError(
                "A cost, a parameter or a curvature would leave the range of a float (about 1e-300 to 1e300), and the "
                "cost is the square of y. Give the data, l2 and initial_parameters in units nearer to 1; if only x is "
                'extreme, it is enough to leave learning_rate and scaling at "auto".',
                "/dataset",
            ) from None


def _resolved(model: Model, design: Design, classes: tuple[str, ...]) -> Model:
    fields = {name: getattr(model, name) for name in ("degree", "l2", "l1", "loss")}
    fields["fit_intercept"] = design.intercept
    if classes:
        fields["positive_class"] = classes[1]
    if isinstance(design.loss, Huber):
        fields["huber_delta"] = design.loss.delta
    return Model(**fields)


def _examine(design: Design) -> Findings:
    check_outcomes(design)
    return examine(design)


def _mean_loss(rows: Design, key: Hashable | None, context: Context) -> Callable[[Array], Array]:
    if rows.least_squares:
        return context.workspace.findings(key, partial(examine, rows)).summary.cost
    samples = Samples(rows, Coordinates(rows.parameters + 1), keep=True)
    return lambda parameters: samples.cost(np.insert(parameters, rows.parameters, -1.0, axis=-1))


def _split(design: Design, held_out: int, seed: int) -> tuple[Design, Design, Mask]:
    control.check(CHOICE_SECONDS * held_out)
    chosen = np.zeros(design.rows, dtype=bool)
    chosen[
        np.random.default_rng(seed).choice(design.rows, held_out, replace=False, shuffle=False)
    ] = True
    if design.weights is not None and not (
        design.weights[chosen].any() and design.weights[~chosen].any()
    ):
        raise InvalidInputError(
            "Every row on one side of the split has the weight 0. Change validation_fraction or validation_seed.",
            "/validation_fraction",
        )
    return _part(design, ~chosen), replace(_part(design, chosen), l2=0.0, l1=0.0), chosen


def _part(design: Design, wanted: Mask) -> Design:
    def copy(array: Array) -> Array:
        part, end = np.empty((np.count_nonzero(wanted), *array.shape[1:])), 0
        for span in design.spans():
            rows = array[span][wanted[span]]
            part[end : end + len(rows)], end = rows, end + len(rows)
        return part

    part = replace(design, blocks=tuple(map(copy, design.blocks)), y=copy(design.y))
    return part.weighted(None if design.weights is None else copy(design.weights))


def _bytes_needed(subject: Subject, source: Source, held_out: int) -> int:
    """For the data and the closed form. The engines reserve their own copies."""
    copies = (not source.mapped) + (subject.model.degree > 1) + bool(held_out)
    width = len(source.features.parameter_names) + 1
    choosing = 10 * source.rows * bool(held_out)
    return 8 * width * (copies * source.rows + 24 * width) + choosing
