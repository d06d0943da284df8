"""An optimum as the maximum of a likelihood: its dispersion, its covariance and its criteria."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.glm.data import Data
from downslope.glm.families import ExponentialFamily
from downslope.glm.matrix import Matrix
from downslope.glm.problem import Problem
from downslope.inference.distributions import chi_squared_tail, f_tail

OVERDISPERSION_LEVEL = 0.01
"""A fixed dispersion is given up if Pearson's χ² is too large for it at this level."""


@dataclass(frozen=True, eq=False)
class Covariance:
    """The covariance of an optimum, as a root: the standard error of x·θ is ‖(x - centres) @ root‖.

    It is kept about the centres of the columns, where nothing cancels.
    """

    centres: Array
    root: Array
    """Of shape (width, rank)."""
    freedom: float = math.inf
    """The degrees of freedom of the t tests, which are infinite for z tests."""
    is_robust: bool = False

    @cached_property
    def standard_errors(self) -> Array:
        rows = self.root.copy()
        rows[0] -= self.centres @ self.root  # The intercept is the prediction at x = 0.
        return np.asarray(np.hypot.reduce(rows, axis=1, initial=0.0))

    def prediction_errors(self, matrix: Matrix) -> Array:
        """Return the standard error of each row's linear predictor."""
        parts = self.root.T @ matrix.columns(self.centres)
        return np.asarray(np.sqrt(np.einsum("ij,ij->j", parts, parts)))


class Criteria(NamedTuple):
    """Figures for the model as a whole. The first three are defined for least squares alone."""

    adjusted_r_squared: float = math.nan
    f_statistic: float = math.nan
    f_p_value: float = math.nan
    aic: float = math.nan
    bic: float = math.nan


class Likelihood:
    """The statistics of a problem whose optimum has standard errors.

    A dispersion in here is *scaled*: it is that of a row of mean weight, in the square of the
    problem's standardized unit. So it can neither overflow nor underflow.
    """

    def __init__(self, problem: Problem, family: ExponentialFamily) -> None:
        self.problem = problem
        self.family = family
        self.data = problem.data
        self.optimum = problem.optimum
        self.unit = problem.standardized.unit
        self.rank = self.optimum.hessian.rank
        self.observations = self.data.observations
        self.freedom = self.observations - self.rank
        """The residual degrees of freedom."""

    @classmethod
    def of(cls, problem: Problem) -> "Likelihood | None":
        """Return the statistics, or None if the optimum has no standard errors."""
        family = problem.family
        if (
            not isinstance(family, ExponentialFamily)
            or problem.penalty
            or not problem.optimum.exists
        ):
            return None
        likelihood = cls(problem, family)
        if family.fixed_dispersion or likelihood.freedom > 0:
            return likelihood
        return None

    @cached_property
    def pearson(self) -> float:
        """Pearson's χ² over the degrees of freedom, scaled."""
        if self.family.quadratic:
            mean_square = 2 * self.optimum.scaled_loss
        else:
            mean_square = self.problem.remember("pearson", self._mean_squared_pearson_residual)
        return mean_square * self.data.rows / (self.freedom or math.nan)

    def _mean_squared_pearson_residual(self) -> float:
        def squares(block: Data) -> Array:
            p = block.predictor(self.optimum.parameters)
            squares = (self.family.pearson_residual(p, block.y) / self.unit) ** 2
            return np.where(np.isnan(squares), 0.0, squares)  # An extreme row that fits is 0 / 0.

        return float(self.data.blocks.mean(squares))

    @property
    def assumed_dispersion(self) -> float:
        """The scaled dispersion of classical errors: the family's own, or else Pearson's."""
        if self.family.fixed_dispersion:
            return 1 / self.data.mean_weight
        return self.pearson

    @property
    def reported_dispersion(self) -> float:
        """Pearson's dispersion in the user's units, for a row whose given weight is 1."""
        return self.pearson * self.data.mean_weight * self.unit * self.unit

    @property
    def residual_sd(self) -> float:
        """For least squares, the standard deviation of the noise in a row of mean weight."""
        if not self.family.quadratic:
            return math.nan
        return self.unit * math.sqrt(self.pearson * self.observations / self.data.rows)

    @property
    def is_overdispersed(self) -> bool:
        """Whether the target varies significantly more than a fixed dispersion allows."""
        if not self.family.can_be_overdispersed:
            return False
        dispersion = self.reported_dispersion
        if not 1 < dispersion < math.inf:
            return False
        return chi_squared_tail(dispersion * self.freedom, self.freedom) < OVERDISPERSION_LEVEL

    @cached_property
    def whitener(self) -> Array:
        """The matrix (width, rank) that takes a centred row to where the Hessian is I."""
        return self.optimum.hessian.inverse / self.problem.standardized.scales[:, None]

    def whitened(self, block: Data) -> Matrix:
        """Return a block's rows times `whitener`."""
        columns = self.whitener.T @ block.matrix.columns(self.problem.standardized.centres)
        return Matrix((columns.T,), intercept=False)

    def covariance(self, *, quasi: bool = False) -> Covariance:
        """Return the inverse of Fisher's information times the dispersion.

        With `quasi`, that is Pearson's dispersion even if the family has a fixed one.
        """
        dispersion = self.pearson
        freedom: float = self.freedom
        if self.family.fixed_dispersion and not quasi:
            dispersion = self.assumed_dispersion
            freedom = math.inf
        root = self.whitener
        if not self.family.canonical:
            root = root @ self.problem.remember("information", self._inverse_information_root)
        spread = self.unit * math.sqrt(dispersion / self.data.rows)
        return Covariance(self.problem.standardized.centres, root * spread, freedom)

    def _inverse_information_root(self) -> Array:
        """Return a root of the inverse of the mean information, for whitened rows."""

        def information(block: Data) -> Array:
            weights = self.family.information(block.predictor(self.optimum.parameters))
            return self.whitened(block).gram(block.weigh(weights))

        eigenvalues, axes = np.linalg.eigh(self.data.blocks.reduce(information) / self.data.rows)
        return np.asarray(axes / np.sqrt(eigenvalues))

    @cached_property
    def log_likelihood(self) -> float:
        """The log-likelihood at the optimum. It is NaN if the fit is exact and it has no bound."""
        return self.problem.remember("log_likelihood", self._log_likelihood)

    def _log_likelihood(self) -> float:
        data = self.data
        deviance = 2 * self.optimum.scaled_loss * data.rows
        dispersion = self.assumed_dispersion
        dispersion = self.family.likelihood_dispersion(dispersion, deviance / self.observations)
        if not dispersion > 0:
            return math.nan

        def saturated(block: Data) -> float:
            dispersions = np.array([dispersion])
            y = block.y
            if block.weights is not None:
                counted = block.weights > 0
                dispersions = dispersion / block.weights[counted]
                y = y[counted]
            if not len(y):
                return 0.0
            values = self.family.saturated_log_likelihood(y, dispersions)
            return float(values.sum()) * (len(y) // len(values))  # One value may stand for all.

        scaled = data.blocks.reduce(saturated) - deviance / 2 / dispersion
        return scaled - self.observations * math.log(self.unit)

    def criteria(self, covariance: Covariance, errors: Array) -> Criteria:
        """Return the figures for the whole model. `errors` are the standard errors as reported."""
        aic = 2 * self.rank - 2 * self.log_likelihood
        bic = math.log(self.observations) * self.rank - 2 * self.log_likelihood
        unexplained = self.problem.unexplained(self.optimum.scaled_loss)
        if not self.family.quadratic or math.isnan(unexplained):
            return Criteria(aic=aic, bic=bic)

        constants = int(self.problem.has_constant)
        tested = self.rank - constants
        f = math.nan
        if tested and covariance.is_robust:
            f = self._wald(covariance, errors, tested)
        elif tested and unexplained:
            f = (1 - unexplained) / unexplained * self.freedom / tested
        p_value = f_tail(
            f, tested, covariance.freedom if covariance.freedom < math.inf else self.freedom
        )
        adjusted = 1 - unexplained * (self.observations - constants) / self.freedom
        return Criteria(adjusted, f, p_value, aic, bic)

    def _wald(self, covariance: Covariance, errors: Array, tested: int) -> float:
        """Return F for all parameters but the intercept, or NaN if their covariance is singular."""
        slopes = slice(self.data.matrix.intercept, None)
        errors = errors[slopes]
        if len(errors) != tested or not (errors > 0).all():
            return math.nan
        correlation_root = covariance.root[slopes] / errors[:, None]
        axes, sizes, _ = np.linalg.svd(correlation_root, full_matrices=False)
        if not sizes[-1] > 1e-7 * sizes[0]:
            return math.nan
        parts = self.optimum.parameters[slopes] / errors @ axes / sizes
        return float(parts @ parts) / tested
