"""A request's data and model as a `Problem`, together with the names that a reply needs."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np

from downslope import control
from downslope.arrays import Indices, Mask
from downslope.caching import cached_property
from downslope.errors import InvalidInputError
from downslope.features.source import Source
from downslope.fitting import blas
from downslope.fitting.context import Context
from downslope.fitting.statistics import Statistics, estimate
from downslope.fitting.unknown_levels import Levels
from downslope.glm.data import Data, count_tasks
from downslope.glm.families import Family
from downslope.glm.matrix import Matrix
from downslope.glm.penalty import Penalty
from downslope.glm.problem import Problem
from downslope.inference.separation import FiniteFit, finite_fit
from downslope.schemas.datasets import Model
from downslope.schemas.inference import Inference
from downslope.schemas.requests import SplitSubject, Subject

CHOICE_SECONDS = 5e-8
"""Choosing the rows to hold out takes about this long for each."""
WORKING_MATRICES = 24
"""Factoring a problem and finding its spectra holds about this many matrices at once."""
DEFAULT_INFERENCE = Inference()


@dataclass(frozen=True, eq=False)
class Regression:
    """What a request is about: its problem, and the names and the statistics that go with it."""

    source: Source
    problem: Problem
    """The cost on the rows that are fitted."""
    model: Model
    """The request's model, with every choice filled in."""
    inference: Inference
    """As the request asked for it."""
    held_out: Problem | None = None
    """The mean loss on the rows that `validation_fraction` holds out."""
    is_held_out: Mask | None = None

    @property
    def parameter_names(self) -> list[str]:
        return self.source.features.parameter_names

    @property
    def row_numbers(self) -> Indices:
        """The numbers of the rows that are fitted, counted from 1 in the whole data set."""
        rows = np.arange(self.source.rows)
        if self.source.kept is not None:
            rows = np.flatnonzero(self.source.kept)
        if self.is_held_out is not None:
            rows = rows[~self.is_held_out]
        return rows + 1

    @cached_property
    def finite_fit(self) -> FiniteFit | None:
        """The fit of the rows that are not predicted perfectly. It is None if they all are."""
        return finite_fit(self.problem)

    @cached_property
    def statistics(self) -> Statistics:
        return estimate(self)


@contextmanager
def prepare(subject: Subject, source: Source, context: Context) -> Iterator[Regression]:
    """Load the data within the memory budget, and yield the regression.

    Inside the block, a number that leaves the range of a float is reported as the input's fault.
    On long data, BLAS is kept to one thread in the whole process until the block ends.
    """
    is_parallel = count_tasks(source.rows, len(source.features.parameter_names)) > 1
    with np.errstate(all="ignore"), blas.on_one_thread() if is_parallel else nullcontext():
        try:
            yield _regression(subject, source, context)
        except (ArithmeticError, np.linalg.LinAlgError):
            raise InvalidInputError(
                "A cost, a parameter or a curvature would leave the range of a float (about 1e-300 "
                "to 1e300), and a cost can be as large as the square of y. Give the data, l2 and "
                "initial_parameters in units nearer to 1; if only x is extreme, it is enough to "
                'leave learning_rate and scaling at "auto".',
                "/dataset",
            ) from None


def _regression(subject: Subject, source: Source, context: Context) -> Regression:
    model = subject.model
    held_out_rows = held_out_count(subject, source.rows)
    control.reserve(_bytes_needed(model, source, held_out_rows))
    columns, y, weights = source.arrays()
    data = Data(source.features.matrix(columns), y).with_weights(weights)

    seed = 0
    is_held_out = None
    tested = None
    if held_out_rows and isinstance(subject, SplitSubject):
        seed = subject.validation_seed
        is_held_out = _choose_rows(data, held_out_rows, seed)
        tested = Levels(source, data).held_out(is_held_out)
        data = data.take(~is_held_out)

    key = source.key and (source.key, model, held_out_rows, seed)
    cache = context.cache(key, data.matrix.width)
    problem = Problem(data, model.family, penalty_of(model, data.matrix), cache)
    _check_outcomes(problem)
    held_out = None
    if tested is not None:
        held_out = Problem(tested, problem.family, cache=cache.setdefault("held_out", {}))
    inference = getattr(subject, "inference", DEFAULT_INFERENCE)
    resolved = _resolved(model, source, problem.family)
    return Regression(source, problem, resolved, inference, held_out, is_held_out)


def penalty_of(model: Model, matrix: Matrix) -> Penalty:
    return Penalty.uniform(matrix.width, matrix.intercept, model.l2, model.l1)


def held_out_count(subject: Subject, rows: int) -> int:
    """Return how many of the rows a request holds out."""
    if not isinstance(subject, SplitSubject) or not subject.validation_fraction:
        return 0
    fraction = subject.validation_fraction
    count = max(1, round(fraction * rows))
    if count >= rows:
        raise InvalidInputError(
            f"validation_fraction {fraction} leaves none of the {rows:,} rows to fit. Lower it.",
            "/validation_fraction",
        )
    return count


def _choose_rows(data: Data, count: int, seed: int) -> Mask:
    control.check(CHOICE_SECONDS * count)
    chosen = np.zeros(data.rows, dtype=bool)
    chosen[np.random.default_rng(seed).choice(data.rows, count, replace=False, shuffle=False)] = (
        True
    )
    weights = data.weights
    if weights is not None and not (weights[chosen].any() and weights[~chosen].any()):
        raise InvalidInputError(
            "Every row on one side of the split has the weight 0. "
            "Change validation_fraction or validation_seed.",
            "/validation_fraction",
        )
    return chosen


def _check_outcomes(problem: Problem) -> None:
    if not problem.has_one_extreme_outcome:
        return
    count = problem.data.observations
    rows = "The only row"
    if count > 1:
        rows = f"Every one of the {count:,} rows"
    outcome = "has a count of 0"
    if problem.family.two_classes:
        outcome = "is in one class"
    raise InvalidInputError(
        f"{rows} fitted {outcome}, so there is nothing to tell apart. Add rows with another "
        "outcome, and check that missing values, weights and validation_fraction leave some.",
        "/dataset",
        code="unusable_target",
    )


def _resolved(model: Model, source: Source, family: Family) -> Model:
    """Return the model with the choices that the data have made."""
    fields = {name: getattr(model, name) for name in ("degree", "l2", "l1", "loss")}
    fields["fit_intercept"] = source.features.intercept
    if source.classes:
        fields["positive_class"] = source.classes[1]
    for name, value in vars(family).items():
        fields[f"{family.name}_{name}"] = value
    return Model(**fields)


def _bytes_needed(model: Model, source: Source, held_out_rows: int) -> int:
    """Return the memory for the data and the optimum. The engines reserve their own copies."""
    width = len(source.features.parameter_names) + 1
    copies = (not source.mapped) + (model.degree > 1)
    choosing = 0
    if held_out_rows:
        copies += 1
        choosing = 10 * source.rows
    return 8 * width * (copies * source.rows + WORKING_MATRICES * width) + choosing
