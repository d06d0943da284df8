"""The families. Each owns everything that depends on its loss.

A family's loss ℓ(p, y) is a function of one row's linear predictor p and target y. It is zero for a
perfect prediction. Every method works on whole arrays of p and y, which broadcast.

To add a family, subclass `ExponentialFamily`, or `Family` if the loss is no likelihood, and list it
in `FAMILIES`. The architecture page in the docs has the steps.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from downslope.arrays import Array, Mask
from downslope.glm import line_search
from downslope.glm.data import Data

TINY = 1e-300

Solver = Callable[["Family", Data], Array]
"""A function that returns the optimal parameters for a family on some rows."""


class Link(NamedTuple):
    """The function from the target's mean to the linear predictor, and its inverse."""

    function: Callable[[Array], Array]
    inverse: Callable[[Array], Array]


IDENTITY = Link(np.asarray, np.asarray)
LOG = Link(np.log, np.exp)
LOGIT = Link(lambda mean: np.log(mean) - np.log1p(-mean), lambda p: 1.0 / (1.0 + np.exp(-p)))


@dataclass(frozen=True)
class Family(ABC):
    """A convex loss of one row. Its dataclass fields, if it has any, are its settings."""

    name: ClassVar[str]
    """The value of `model.loss` that chooses it."""
    link: ClassVar[Link]
    largest_hessian: ClassVar[float | None] = None
    """An upper bound on `hessian` for all p and y, if there is one."""
    strictly_convex: ClassVar[bool] = True
    """Whether `hessian` is above zero everywhere."""
    quadratic: ClassVar[bool] = False
    """Whether the loss is (p - y)² / 2. The cost then needs only one pass over the rows, ever, and
    the F test, the corrections HC1 to HC3 and prediction intervals apply."""
    fixed_dispersion: ClassVar[bool] = False
    """Whether a row's mean fixes its variance, so that the dispersion is 1. If not, the dispersion
    is estimated as Pearson's χ² over the degrees of freedom, and classical tests use t."""
    two_classes: ClassVar[bool] = False
    """Whether the target is one of two classes, which become 0 and 1."""
    valid_targets: ClassVar[str] = "numbers"
    """What `invalid` accepts, in words that finish the sentence "The loss takes …"."""
    outcome: ClassVar[str] = "normal"
    """The `outcome` that generated data have by default. They are refused if it is invalid."""

    # The loss and its derivatives.

    @abstractmethod
    def loss(self, p: Array, y: Array) -> Array:
        """Return ℓ(p, y)."""

    @abstractmethod
    def gradient(self, p: Array, y: Array) -> Array:
        """Return ∂ℓ/∂p.

        Numba may compile this for single numbers, so use only arithmetic, numpy's ufuncs and the
        fields of `self`.
        """

    @abstractmethod
    def hessian(self, p: Array, y: Array) -> Array:
        """Return ∂²ℓ/∂p²."""

    def total_loss(self, p: Array, y: Array) -> Array:
        """Return the sum of the losses along the last axis."""
        total: Array = self.loss(p, y).sum(axis=-1)
        return total

    def mean(self, p: Array) -> Array:
        """Return the prediction for the target."""
        return self.link.inverse(p)

    # Targets and reports.

    def invalid(self, y: Array) -> Mask | None:
        """Return which targets the loss cannot take, or None if it takes every number."""
        return None

    def row_metrics(self, p: Array, y: Array, loss: Array) -> dict[str, Array]:
        """Return the values of each row whose means are the family's own `metrics` in a reply."""
        return {}

    # What the search for the optimum needs. The defaults hold if |ℓ‴| ≤ ℓ″.

    @property
    def shift_invariant(self) -> bool:
        """Whether ℓ depends on p - y alone, so that the target can be centred and rescaled."""
        return self.link is IDENTITY

    def unit(self, spread: float) -> float:
        """Return the natural unit of p, given the target's standard deviation."""
        return 1.0

    def in_units(self, unit: float) -> "Family":
        """Return the family whose loss is ℓ / unit², once p and y are divided by the unit."""
        return self

    def best_constant(self, data: Data) -> float:
        """Return the p of least mean loss. It is infinite if all rows have one extreme outcome."""
        return float(self.link.function(data.blocks.mean(lambda block: block.y)))

    def escape(self, y: Array) -> Array:
        """Return the sign of the infinity at which each row's loss vanishes.

        It is 0 for a row whose loss is least at a finite p. Only rows that can escape can be
        predicted perfectly, and so leave the cost without a finite optimum.
        """
        return np.zeros_like(y)

    def is_short(self, p: Array, y: Array, step: Array) -> bool:
        """Return whether a Newton step, which adds `step` to p, is short enough to be trusted.

        It must be sure to lower the cost, and `gradient + hessian * step` must be a gradient that
        the loss can have. If |ℓ‴| ≤ ℓ″, the Hessian changes by at most the factor e^|step|, and
        half a unit is short enough for both.
        """
        return bool(max(step.max(), -step.min()) <= 0.5)

    def calibrated(self, data: Data, solve: Solver, *, sparse: bool) -> "Family":
        """Return the family with any setting that was left to the data chosen.

        `sparse` says that the fits have a lasso penalty.
        """
        return self


@dataclass(frozen=True)
class ExponentialFamily(Family):
    """A family whose loss is half the unit deviance of a distribution, so that its optimum is the
    maximum of a likelihood and has standard errors.

    A row's variance is the dispersion, over the row's weight, times a function of its mean. That
    function follows from `gradient` and `hessian`, and need not be stated.
    """

    can_be_overdispersed: ClassVar[bool] = False
    """Whether real data may vary more than its fixed dispersion allows, which is then tested."""
    canonical: ClassVar[bool] = False
    """Whether `hessian` does not depend on y. Saying so spares the errors a pass over the rows."""

    @abstractmethod
    def saturated_log_likelihood(self, y: Array, dispersion: Array) -> Array:
        """Return each row's log-density if its mean were its own target.

        `dispersion` is the family's dispersion over each row's weight. Without weights it has the
        length 1 and broadcasts, and the result may have the length 1 if it does not depend on y.
        """

    def likelihood_dispersion(self, dispersion: float, deviance_per_row: float) -> float:
        """Return the dispersion for the AIC, which by default is that of the standard errors."""
        return dispersion

    def information(self, p: Array) -> Array:
        """Return Fisher's information: the Hessian that a row has on average."""
        return self.hessian(p, self.mean(p))

    def pearson_residual(self, p: Array, y: Array) -> Array:
        """Return (y - mean) / √variance, at a dispersion and a weight of 1."""
        return -self.gradient(p, y) / np.sqrt(self.information(p))

    def row_metrics(self, p: Array, y: Array, loss: Array) -> dict[str, Array]:
        return {"deviance": 2 * loss}


@dataclass(frozen=True)
class Squared(ExponentialFamily):
    """Least squares, ℓ = (p - y)² / 2, which is the normal distribution's loss."""

    name = "squared"
    link = IDENTITY
    largest_hessian = 1.0
    quadratic = True
    canonical = True

    def loss(self, p: Array, y: Array) -> Array:
        return (p - y) ** 2 / 2

    def gradient(self, p: Array, y: Array) -> Array:
        return p - y

    def hessian(self, p: Array, y: Array) -> Array:
        return np.ones_like(p)

    def unit(self, spread: float) -> float:
        return spread

    def saturated_log_likelihood(self, y: Array, dispersion: Array) -> Array:
        return -np.log(2 * math.pi * dispersion) / 2

    def likelihood_dispersion(self, dispersion: float, deviance_per_row: float) -> float:
        """Return the variance of greatest likelihood, which ignores the degrees of freedom."""
        return deviance_per_row


@dataclass(frozen=True)
class Logistic(ExponentialFamily):
    """Logistic regression, ℓ = log(1 + eᵖ) - yp for y of 0 or 1.

    >>> Logistic().loss(np.array([-1000.0, 1000.0, 1000.0]), np.array([1.0, 1.0, 0.0])).tolist()
    [1000.0, 0.0, 1000.0]
    """

    name = "logistic"
    link = LOGIT
    largest_hessian = 0.25
    two_classes = True
    outcome = "binary"
    fixed_dispersion = True
    canonical = True

    def loss(self, p: Array, y: Array) -> Array:
        wrong_way = (1.0 - 2.0 * y) * p
        return np.log1p(np.exp(-np.abs(wrong_way))) + np.maximum(wrong_way, 0.0)

    def gradient(self, p: Array, y: Array) -> Array:
        """Return the probability less y, in a form that keeps its digits when both are near 1."""
        sign = y + y - 1.0
        gradient: Array = sign / (-1.0 - np.exp(sign * p))
        return gradient

    def hessian(self, p: Array, y: Array) -> Array:
        odds = np.exp(-np.abs(p))
        hessian: Array = odds / (1 + odds) ** 2
        return hessian

    def information(self, p: Array) -> Array:
        return self.hessian(p, p)

    def total_loss(self, p: Array, y: Array) -> Array:
        """Return the sum of the losses, with one slow logarithm for every eight rows.

        Two rows can share one, because log(1 + a) + log(1 + b) = log(1 + a + b + ab).
        """
        wrong_way = (1.0 - 2.0 * y) * p
        odds = np.exp(-np.abs(wrong_way))
        total = np.maximum(wrong_way, 0.0).sum(axis=-1)
        if odds.size > 2048:  # For fewer, the further calls of numpy take longer than they save.
            for _ in range(3):
                half = odds.shape[-1] // 2
                total = total + np.log1p(odds[..., 2 * half :]).sum(axis=-1)
                first = odds[..., :half]
                second = odds[..., half : 2 * half]
                odds = first + second + first * second
        return np.asarray(total + np.log1p(odds).sum(axis=-1))

    def escape(self, y: Array) -> Array:
        return 2 * y - 1

    def saturated_log_likelihood(self, y: Array, dispersion: Array) -> Array:
        return np.zeros_like(y)

    def row_metrics(self, p: Array, y: Array, loss: Array) -> dict[str, Array]:
        return {"deviance": 2 * loss, "log_loss": loss, "accuracy": 1.0 * ((p > 0) == y)}


@dataclass(frozen=True)
class Poisson(ExponentialFamily):
    """Poisson regression for counts, ℓ = eᵖ - yp - y + y log y."""

    name = "poisson"
    link = LOG
    valid_targets = "counts of zero or more"
    outcome = "count"
    fixed_dispersion = True
    can_be_overdispersed = True
    canonical = True

    def loss(self, p: Array, y: Array) -> Array:
        excess = p - np.log(np.maximum(y, TINY))
        loss: Array = np.exp(p) - y * (excess + 1)
        if np.max(y) < 1000:
            return loss
        # For larger counts that is a small difference of large terms. This form keeps its digits.
        return np.where(y < 1, loss, y * (np.expm1(excess) - excess))

    def gradient(self, p: Array, y: Array) -> Array:
        return np.exp(p) - y

    def hessian(self, p: Array, y: Array) -> Array:
        return np.exp(p)

    def information(self, p: Array) -> Array:
        return np.exp(p)

    def invalid(self, y: Array) -> Mask:
        return y < 0

    def escape(self, y: Array) -> Array:
        return np.where(y == 0, -1.0, 0.0)

    def saturated_log_likelihood(self, y: Array, dispersion: Array) -> Array:
        """Return y log y - y - log y!, times the weight. Small whole counts are looked up."""

        def of_counts(counts: Array) -> Array:
            logs: Array = np.log(np.maximum(counts, TINY))
            return counts * (logs - 1) - log_gamma(counts + 1)

        if y.max() < len(y) and (y == np.floor(y)).all():
            table = of_counts(np.arange(y.max() + 1))
            return table.take(y.astype(np.intp)) / dispersion
        return of_counts(y) / dispersion


HUBER_SPREADS = 1.345 / 0.6744897501960817
"""δ over the median absolute residual. With normal noise, the fit is then 95% as efficient as least
squares."""
LEAST_DELTA = 1e-3
"""δ stays above this share of a constant fit's. Where most rows fit exactly it would otherwise
shrink for ever."""
DELTA_ROWS = 10_000
"""δ is chosen from a sample of this many rows, or of ten for each parameter if that is more."""
DELTA_ROUNDS = 30


@dataclass(frozen=True)
class Huber(Family):
    """Huber's loss (1964) of r = p - y: it is r² / 2 up to |r| = δ, and δ(|r| - δ / 2) beyond."""

    name = "huber"
    link = IDENTITY
    largest_hessian = 1.0
    strictly_convex = False

    delta: float = math.nan
    """δ, which is NaN until it has been chosen."""

    def loss(self, p: Array, y: Array) -> Array:
        gradient = self.gradient(p, y)
        return gradient * (p - y - gradient / 2)

    def gradient(self, p: Array, y: Array) -> Array:
        return np.minimum(np.maximum(p - y, -self.delta), self.delta)

    def hessian(self, p: Array, y: Array) -> Array:
        return (np.abs(p - y) <= self.delta).astype(np.float64)

    def unit(self, spread: float) -> float:
        return min(self.delta, spread)

    def in_units(self, unit: float) -> "Huber":
        return Huber(self.delta / unit)

    def best_constant(self, data: Data) -> float:
        lowest = float(data.y.min())
        span = float(data.y.max()) - lowest
        if not span:
            return lowest

        def derivatives(share: float) -> tuple[float, float]:
            p = np.asarray(lowest + share * span)
            slope, curvature = data.blocks.mean(
                lambda block: np.array([self.gradient(p, block.y), self.hessian(p, block.y)])
            )
            return float(slope), span * float(curvature)

        tolerance = 1e-9 * min(self.delta, span)
        return lowest + span * line_search.exact(derivatives, 0.5, tolerance, 1.0).step

    def is_short(self, p: Array, y: Array, step: Array) -> bool:
        """Return whether no row passes from one piece of the loss to another, but by rounding."""
        expected = self.gradient(p, y) + self.hessian(p, y) * step
        missed = np.abs(self.gradient(p + step, y) - expected)
        return bool((missed <= 1e-12 * (self.delta + np.abs(p))).all())

    def calibrated(self, data: Data, solve: Solver, *, sparse: bool) -> "Huber":
        """Choose δ, in three digits. It is set from the residuals of its own fit, in turns.

        A lasso with many parameters shrinks its own residuals, which would shrink δ to far below
        the noise. They are therefore enlarged to about what they would be with each row left out.
        """
        if not math.isnan(self.delta):
            return self
        sample_rows = max(DELTA_ROWS, 10 * data.matrix.width)
        if data.rows > sample_rows:
            counted = np.flatnonzero(data.weigh(np.ones(data.rows)))
            data = data.take(np.random.default_rng(0).permutation(counted)[:sample_rows])

        deviations = np.abs(data.y - _median(data.y, data.weights))
        spread = _median(deviations, data.weights) or float(data.weigh(deviations).mean())
        delta = HUBER_SPREADS * spread or 1.0
        least_delta = LEAST_DELTA * delta
        last_change = 0.0
        for _ in range(DELTA_ROUNDS):
            parameters = solve(Huber(delta), data)
            spread = _median(np.abs(data.predictor(parameters) - data.y), data.weights)
            if sparse:
                freedom = data.observations - int(np.count_nonzero(parameters))
                spread *= data.observations / max(1, freedom)
            change = max(least_delta, HUBER_SPREADS * spread) - delta
            # As parameters join and leave a lasso, δ may swing about its goal and never reach it.
            if change * last_change < 0 and abs(change) > abs(last_change) / 2:
                delta += change / 2
                break
            settled = abs(change) < 1e-3 * delta
            delta += change
            last_change = change
            if settled:
                break
        return Huber(float(f"{delta:.3g}"))


FAMILIES: dict[str, type[Family]] = {
    family.name: family for family in (Squared, Logistic, Poisson, Huber)
}


def log_gamma(values: Array) -> Array:
    """Return log Γ of each value.

    In k log k - k - log Γ(k) the terms cancel, and leave no digits once k nears 1e15.
    """
    return np.fromiter(map(math.lgamma, values.tolist()), np.float64, len(values))


def _median(values: Array, weights: Array | None) -> float:
    if weights is None:
        return float(np.median(values))
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
