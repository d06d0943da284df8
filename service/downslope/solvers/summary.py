"""The cost as a small sum of squares, J(φ) = J* + ½‖Rφ - c‖², in standardised coordinates φ.

Written this way it costs O(parameters²) to evaluate and, unlike the expanded quadratic, does not cancel near J*.
"""

import math
from dataclasses import dataclass

import numpy as np

from downslope import control
from downslope.solvers.arrays import EPSILON, Array
from downslope.solvers.design import Design
from downslope.solvers.moments import Moments, Standardization, measure

CONVERGED_GAP = 1e-6
GRAM_CONDITION = 1e7
"""Beyond this condition number of the Hessian, the Gram matrix has too few digits left, and QR takes over."""
SHARP_CONDITION = 1e4
RANK_TOLERANCE = 1e-13
NEARLY_EXACT = 1e-3
CUBE_SECONDS = 1.5e-10
"""About what `eigh` or `qr` takes on one core, for each of size³. `svd` takes twice that."""


@dataclass(frozen=True, eq=False)
class Summary:
    standardization: Standardization
    root: Array
    """R, (rank, parameters). RᵀR is the Hessian."""
    target: Array
    """c, (rank,)."""
    inverse: Array
    """(parameters, rank), with R @ inverse = I. `inverse @ target` is the optimum of least norm."""
    null: Array
    """(parameters - rank, parameters): the directions along which the cost does not change."""
    penalty_root: Array
    """(parameters,): the ridge term is ½‖penalty_root · φ‖²."""
    optimal_cost: float
    y_variance: float
    """Twice the cost of the best constant prediction."""
    y_total: float
    """The mean squared error that R² is measured against: about the mean, or about zero with no constant."""
    condition: float
    """Of the Hessian, after the penalty has been balanced against the data."""

    @property
    def rank(self) -> int:
        return len(self.root)

    @property
    def denominator(self) -> float:
        """Of the relative cost gap. A constant y has no variance to go by, and its own size stands in."""
        return max(self.optimal_cost, CONVERGED_GAP * (self.y_variance or 1.0) / 2)

    def explained(self, twice_loss: float) -> float:
        """R², from twice a mean loss in standardised units. Without a constant it is uncentred, as in statsmodels."""
        return 1 - twice_loss / self.y_total if self.y_total else np.nan

    def rounding(self, parameters: Array) -> Array:
        """How far the last bit of each parameter, in the user's units, moves a typical prediction, in y's spreads."""
        scaling = self.standardization
        return (
            EPSILON
            / 2
            * np.abs(parameters)
            * (np.hypot(scaling.centre, scaling.scale) / scaling.y_scale)
        )

    def rounding_gap(self, parameters: Array) -> float:
        """The relative cost gap that merely writing these parameters as floats can cause."""
        return float(self.rounding(parameters).sum() ** 2 / 2 / self.denominator)

    def cost(self, parameters: Array) -> Array:
        """J in the user's units, for parameters (..., parameters) in the user's units."""
        scaling = self.standardization
        residual = scaling.from_user(parameters) @ self.root.T - self.target
        cost: Array = (
            (self.optimal_cost + np.vecdot(residual, residual) / 2)
            * scaling.y_scale
            * scaling.y_scale
        )
        return cost


def summarize(design: Design) -> Summary:
    moments = measure(design)
    scaling, gram = moments.standardization, moments.gram
    penalty_root = design.l2**0.5 / scaling.scale
    penalty_root[: design.intercept] = 0.0
    balance = np.hypot(1.0, penalty_root)
    if not math.isfinite(gram.sum() + balance.max()):
        raise OverflowError

    hessian = gram[:-1, :-1]
    if design.l2:
        hessian = hessian / balance / balance[:, None] + np.diag((penalty_root / balance) ** 2)
    control.check(CUBE_SECONDS * min(len(hessian), np.inf if design.l2 else design.rows) ** 3)
    eigenvalues, vectors = (
        np.linalg.eigh(hessian) if design.rows >= len(hessian) or design.l2 else (np.zeros(1), gram)
    )
    from_gram = eigenvalues[0] * GRAM_CONDITION > eigenvalues[-1] > RANK_TOLERANCE
    if from_gram:
        singular, directions = np.sqrt(eigenvalues), vectors.T
        projected = directions @ (gram[:-1, -1] / balance) / singular
        unexplained = gram[-1, -1] - projected @ projected
    else:
        long = design.rows > max(design.chunk_rows, len(hessian)) and not design.l2
        sharpened = _factor_by_second_pass(design, moments, eigenvalues, vectors) if long else None
        from_gram = sharpened is not None
        factors = sharpened or _factor_by_qr(design, scaling, penalty_root, balance)
        singular, directions, projected, unexplained = factors

    control.check()
    # A direction is real only if the data vary along it by more than the rounding of their own values.
    sizes = np.hypot(1.0, scaling.centre / scaling.scale)
    if design.offsets is not None:
        sizes[design.intercept :] += design.offsets
    rounding = 2 * EPSILON * np.hypot.reduce(directions * (sizes / balance), axis=1)
    real = singular > np.maximum(RANK_TOLERANCE * max(singular[0], singular[-1]), rounding)
    null, twice_cost = directions[:0], unexplained
    if not real.all():
        null, twice_cost = (
            directions[~real] / balance,
            unexplained + projected[~real] @ projected[~real],
        )
        singular, directions, projected = singular[real], directions[real], projected[real]
    inverse = (directions / balance).T / singular
    ends = (
        float(singular[0] / singular[-1]) ** 2 if singular.size else 1.0
    )  # They are sorted, one way or the other.
    optimum = inverse @ projected
    if from_gram and twice_cost < NEARLY_EXACT * max(1.0, optimum @ optimum):
        twice_cost = _twice_cost_from_residuals(design, scaling, penalty_root, optimum)
    # Without an intercept, the features may still add up to a constant: then a column of ones has no residual.
    has_constant = design.intercept or abs(1 - np.sum((moments.means[:-1] @ inverse) ** 2)) < 1e-10
    return Summary(
        standardization=scaling,
        root=singular[:, None] * directions * balance,
        target=projected,
        inverse=inverse,
        null=null,
        penalty_root=penalty_root,
        optimal_cost=float(twice_cost) / 2,
        y_variance=moments.y_variance,
        y_total=moments.y_variance if has_constant else float(gram[-1, -1]),
        condition=max(ends, 1 / ends),
    )


def _factor_by_second_pass(
    design: Design, moments: Moments, eigenvalues: Array, vectors: Array
) -> tuple[Array, Array, Array, float] | None:
    """What QR gives, in a fifth of its time, or None where it would lose digits.

    The Gram matrix has lost its digits only along the flat directions, so the rows are projected on those and summed
    again. In the basis of eigenvectors it is then nearly diagonal, and a Cholesky factor keeps every scale.
    """
    scaling, flat = (
        moments.standardization,
        int(np.sum(eigenvalues * SHARP_CONDITION <= eigenvalues[-1])),
    )
    own, cross = np.zeros((flat, flat)), np.zeros((flat, len(vectors) + 1))
    for chunk in design.chunks(scaling.centres, 1 / scaling.scales):
        along = vectors[:, :flat].T @ chunk[1 - design.intercept : -1]
        own += along @ along.T / design.rows
        cross += along @ chunk[1 - design.intercept :].T / design.rows
    gram, target = (
        np.diag(eigenvalues),
        np.append(cross[:, -1], moments.gram[:-1, -1] @ vectors[:, flat:]),
    )
    gram[:flat, :flat] = own + np.eye(flat) * eigenvalues[-1] * (4 * EPSILON) ** 2
    gram[flat:, :flat] = (cross[:, :-1] @ vectors[:, flat:]).T  # Only the lower triangle is read.
    control.check(3 * CUBE_SECONDS * len(gram) ** 3)
    try:
        lower = np.linalg.cholesky(gram)
    except np.linalg.LinAlgError:
        return None
    if not (lower.diagonal() ** 2 * SHARP_CONDITION > gram.diagonal()).all():
        return None
    left, singular, directions = np.linalg.svd(lower.T)
    sizes = np.sqrt(gram.diagonal())
    projected = np.linalg.solve(lower / sizes[:, None], target / sizes) @ left
    return singular, directions @ vectors.T, projected, moments.gram[-1, -1] - projected @ projected


def _factor_by_qr(
    design: Design, scaling: Standardization, penalty_root: Array, balance: Array
) -> tuple[Array, Array, Array, float]:
    """Singular values and vectors of the data, the target in that basis, and the squared part of it outside."""
    count = design.parameters
    triangle = (
        np.eye(count if design.l2 else 0, count + 1)
        * np.append(penalty_root, 0.0)
        * np.sqrt(design.rows)
    )
    for chunk in design.chunks(scaling.centres, 1 / scaling.scales):
        control.check(CUBE_SECONDS * count**2 * min(count, len(triangle) + chunk.shape[1]))
        triangle = np.linalg.qr(np.hstack([triangle.T, chunk[1 - design.intercept :]]).T, mode="r")
    triangle /= np.sqrt(design.rows)
    control.check(2 * CUBE_SECONDS * count**2 * len(triangle))
    left, singular, directions = np.linalg.svd(triangle[:, :-1] / balance)
    projected, found = triangle[:, -1] @ left, len(singular)
    missing = np.zeros(count - found)
    outside = float(projected[found:] @ projected[found:])
    return np.append(singular, missing), directions, np.append(projected[:found], missing), outside


def _twice_cost_from_residuals(
    design: Design, scaling: Standardization, penalty_root: Array, parameters: Array
) -> float:
    coefficients = np.concatenate(
        [[0.0] * (1 - design.intercept), parameters / scaling.scale, [-1 / scaling.y_scale]]
    )
    residuals = (coefficients @ chunk for chunk in design.chunks(scaling.centres))
    return float(
        sum(part @ part for part in residuals) / design.rows
        + np.sum((penalty_root * parameters) ** 2)
    )
