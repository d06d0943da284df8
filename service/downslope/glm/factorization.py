"""The cost of least squares with ridge as a small sum of squares, J(φ) = J* + ½‖Rφ - c‖².

φ is the position in standardized coordinates. In this form the cost needs no rows and, unlike the
expanded quadratic, does not cancel near its minimum J*. The Hessian of any other loss at its
optimum is kept in the same form.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from downslope import control
from downslope.arrays import EPSILON, Array
from downslope.caching import cached_property
from downslope.glm.data import FEWEST_BLOCK_ROWS, Data
from downslope.glm.linalg import CUBE_SECONDS, Complement, Span, Subspace
from downslope.glm.moments import Moments
from downslope.glm.penalty import Penalty

GRAM_CONDITION = 1e7
"""Beyond this condition number the Gram matrix has too few digits left, and the rows are used."""
FLAT_CONDITION = 1e4
"""A direction that is this much flatter than the steepest is summed again in the second pass."""
RANK_TOLERANCE = 1e-13
"""A singular value below this share of the largest counts as zero."""
NEARLY_EXACT = 1e-3
"""A cost below this share of y's variance loses digits in a difference, and is summed anew."""
ROW_SPACE_RANGE = 1e6
"""The optimum is sought in the rows' space only if no parameter's ridge term, in standardized
coordinates, has a root this many times below 1 or below another's. Rounding would otherwise tilt
that space away from the optimum."""


@dataclass(frozen=True, eq=False)
class Factorization:
    """A quadratic cost, along the `rank` directions in which the data vary.

    Along the rest of the directions it is flat or, for wide data with ridge, the ridge term alone.
    """

    root: Array
    """R, of shape (rank, width). Along those directions the Hessian is RᵀR."""
    inverse: Array
    """A matrix (width, rank) with R @ inverse = I. The least-norm optimum is `inverse @ target`."""
    target: Array
    """c, of shape (rank,). This and `cost` mean something only for least squares."""
    cost: float
    """J*, the minimum."""
    ridge_root: Array
    """The ridge term is ½‖ridge_root · φ‖²."""
    balance: Array
    """Factors on the parameters that make the ridge term no steeper than the data."""
    rest: Subspace
    """The other directions, for parameters that have been multiplied by `balance`."""
    rest_is_penalized: bool
    """Whether the Hessian is the identity on `rest`. If not, it is zero there."""
    condition: float
    """The condition number that bounds the growth of rounding errors in solving with R."""
    orthogonal: bool
    """Whether the rows of R are orthogonal, and so are the Hessian's eigenvectors."""

    @property
    def rank(self) -> int:
        return len(self.root)

    @property
    def null(self) -> Subspace:
        """The directions along which the cost does not change."""
        if self.rest_is_penalized:
            return Span(self.root[:0])
        return self.rest

    @property
    def minimizer(self) -> Array:
        return self.inverse @ self.target

    def reshaped(self, axes: Array, curvatures: Array) -> "Factorization":
        """Return the Hessian that has these eigenvectors and eigenvalues where this one is I."""
        roots = np.sqrt(curvatures)
        root = roots[:, None] * axes.T @ self.root
        return replace(self, root=root, inverse=self.inverse @ axes / roots, orthogonal=False)

    @cached_property
    def with_diagonal_ridge(self) -> tuple["Factorization", Array]:
        """The same cost, with R's rows rotated so that the ridge term is diagonal in Rφ.

        The array is that diagonal: the ridge term's share in the curvature along each row.
        """
        if not self.ridge_root.any():
            return self, np.zeros(self.rank)
        control.check(2 * CUBE_SECONDS * self.rank * self.root.size)
        rotation, shares, _ = np.linalg.svd(self.inverse.T * self.ridge_root, full_matrices=False)
        rotated = replace(
            self,
            root=rotation.T @ self.root,
            inverse=self.inverse @ rotation,
            target=self.target @ rotation,
            orthogonal=False,
        )
        return rotated, shares**2


class _Decomposition(NamedTuple):
    """The singular value decomposition of the balanced rows, with the ridge term's below them."""

    singular: Array
    directions: Array
    """The right singular vectors, as rows."""
    projected: Array
    """The target along the left singular vectors."""
    unexplained: float
    """The squared length of the rest of the target."""
    from_gram: bool
    """Whether `unexplained` is a difference of squares, and so may have cancelled."""


def factorize(data: Data, moments: Moments, penalty: Penalty) -> Factorization:
    """Factor least squares on these data with the penalty's ridge term.

    Raises OverflowError if the numbers leave the range of a float.
    """
    standardized = moments.standardized
    ridge_root = np.sqrt(penalty.l2) / standardized.scales
    balance = np.hypot(1.0, ridge_root)
    if not math.isfinite(balance.max() + standardized.scales.max() + moments.y_variance):
        raise OverflowError
    in_row_space = data.is_wide and _suits_row_space(ridge_root[data.matrix.intercept :])
    if in_row_space:
        balance = np.where(ridge_root > 0, ridge_root, 1.0)
        decomposition = _in_row_space(data, moments, balance)
    elif moments.gram is None:
        decomposition = _from_rows(data, moments, ridge_root, balance)
    else:
        decomposition = _from_gram(data, moments, moments.gram, ridge_root, balance)
    control.check()

    singular, directions, projected, twice_cost, from_gram = decomposition
    real = singular > _rank_threshold(data, moments, decomposition, balance)
    rest: Subspace = Span(directions[~real])
    if rest.dimension:
        twice_cost += float(projected[~real] @ projected[~real])
        singular = singular[real]
        directions = directions[real]
        projected = projected[real]
    if len(real) < len(balance):
        rest = Complement(directions)
    if rest.dimension and not in_row_space:
        # A constant column keeps a trace of rounding, which coordinate descent would divide by.
        directions = directions * (np.abs(directions).max(axis=0, initial=0.0) > RANK_TOLERANCE)

    inverse = (directions / balance).T / singular
    minimizer = inverse @ projected
    if from_gram and twice_cost < NEARLY_EXACT * max(1.0, float(minimizer @ minimizer)):
        twice_cost = _mean_squared_residual(data, moments, minimizer)
        twice_cost += np.sum((ridge_root * minimizer) ** 2)
    return Factorization(
        root=singular[:, None] * directions * balance,
        inverse=inverse,
        target=projected,
        cost=float(twice_cost) / 2,
        ridge_root=ridge_root,
        balance=balance,
        rest=rest,
        rest_is_penalized=in_row_space,
        condition=float(singular.max() / singular.min()) ** 2 if singular.size else 1.0,
        orthogonal=not penalty.has_l2,
    )


def _suits_row_space(ridge_root: Array) -> bool:
    return bool(ridge_root.min() * ROW_SPACE_RANGE >= max(1.0, ridge_root.max()))


def _rank_threshold(data: Data, moments: Moments, found: _Decomposition, balance: Array) -> Array:
    """Return the singular value that each direction must exceed to be more than rounding."""
    standardized, matrix = moments.standardized, data.matrix
    sizes = np.hypot(1.0, standardized.centres / standardized.scales)
    if matrix.offsets is not None:
        sizes[matrix.intercept :] += matrix.offsets
    rounding = 2 * EPSILON * np.hypot.reduce(found.directions * (sizes / balance), axis=1)
    return np.asarray(np.maximum(RANK_TOLERANCE * found.singular.max(), rounding))


def _weighted_rows(block: Data, moments: Moments) -> Array:
    """Return √weight · [x, y] in standardized coordinates, as (width + 1, rows)."""
    return block.weigh_columns(moments.standardized.augmented(block))


def _from_gram(
    data: Data, moments: Moments, gram: Array, ridge_root: Array, balance: Array
) -> _Decomposition:
    """Decompose the Gram matrix, and go back to the rows only if it has lost too many digits."""
    if not math.isfinite(gram.sum()):
        raise OverflowError
    hessian = gram[:-1, :-1]
    has_ridge = np.count_nonzero(ridge_root)
    if has_ridge:
        hessian = hessian / balance / balance[:, None] + np.diag((ridge_root / balance) ** 2)
    control.check(CUBE_SECONDS * len(hessian) ** 3)
    eigenvalues, vectors = np.linalg.eigh(hessian)
    if eigenvalues[0] * GRAM_CONDITION > eigenvalues[-1] > RANK_TOLERANCE:
        singular = np.sqrt(eigenvalues)
        projected = (gram[:-1, -1] / balance) @ vectors / singular
        unexplained = gram[-1, -1] - projected @ projected
        return _Decomposition(singular, vectors.T, projected, unexplained, True)
    if data.rows > max(FEWEST_BLOCK_ROWS, 2**16 // len(gram)) and not has_ridge:
        decomposition = _from_second_pass(data, moments, gram, eigenvalues, vectors)
        if decomposition:
            return decomposition
    return _from_rows(data, moments, ridge_root, balance)


def _from_second_pass(
    data: Data, moments: Moments, gram: Array, eigenvalues: Array, vectors: Array
) -> _Decomposition | None:
    """Return what `_from_rows` does in a fifth of its time, or None if that would lose digits.

    The Gram matrix has lost its digits only along the flat directions, so the rows are projected
    on those and summed again. In the basis of its eigenvectors the matrix is then nearly diagonal,
    and a Cholesky factor keeps the digits of every scale.
    """
    flat = int(np.sum(eigenvalues * FLAT_CONDITION <= eigenvalues[-1]))
    flat_vectors = vectors[:, :flat]
    steep_vectors = vectors[:, flat:]

    def products(block: Data) -> Array:
        columns = _weighted_rows(block, moments)
        along_flat = flat_vectors.T @ columns[:-1]
        return np.hstack([along_flat @ along_flat.T, along_flat @ columns.T])

    own, cross = np.hsplit(data.blocks.reduce(products) / data.rows, [flat])
    rotated = np.diag(eigenvalues)
    rotated[:flat, :flat] = own + np.eye(flat) * eigenvalues[-1] * (4 * EPSILON) ** 2
    rotated[flat:, :flat] = (cross[:, :-1] @ steep_vectors).T  # Only the lower triangle is read.
    target = np.append(cross[:, -1], gram[:-1, -1] @ steep_vectors)
    control.check(3 * CUBE_SECONDS * len(rotated) ** 3)
    try:
        lower = np.linalg.cholesky(rotated)
    except np.linalg.LinAlgError:
        return None
    if not (lower.diagonal() ** 2 * FLAT_CONDITION > rotated.diagonal()).all():
        return None
    left, singular, directions = np.linalg.svd(lower.T)
    sizes = np.sqrt(rotated.diagonal())
    projected = np.linalg.solve(lower / sizes[:, None], target / sizes) @ left
    unexplained = gram[-1, -1] - projected @ projected
    return _Decomposition(singular, directions @ vectors.T, projected, unexplained, True)


def _from_rows(data: Data, moments: Moments, ridge_root: Array, balance: Array) -> _Decomposition:
    """Decompose the rows themselves, which keeps twice the digits that their Gram matrix has."""

    def triangle(*parts: Array) -> Array:
        stacked = np.vstack(parts)
        control.check(CUBE_SECONDS * stacked.shape[1] * min(stacked.shape) ** 2)
        return np.asarray(np.linalg.qr(stacked, mode="r"))

    rows = data.blocks.reduce(lambda block: triangle(_weighted_rows(block, moments).T), triangle)
    rows /= math.sqrt(data.rows)
    if np.count_nonzero(ridge_root):
        rows = triangle(np.eye(len(balance), len(balance) + 1) * ridge_root[:, None], rows)
    return _decompose(rows[:, :-1] / balance, rows[:, -1])


def _in_row_space(data: Data, moments: Moments, balance: Array) -> _Decomposition:
    """Decompose wide data with ridge, in the space that their rows and the intercept span.

    For the balanced parameters the ridge term is half their squared length, without the intercept.
    A part of them that is orthogonal to all rows changes no prediction and only adds to that
    length, so the optimum has none.
    """
    columns = np.empty((len(balance) + 1, data.rows))
    data.blocks.fill(columns, lambda block: _weighted_rows(block, moments))
    columns /= math.sqrt(data.rows)
    rows = columns[:-1].T / balance
    intercept = int(data.matrix.intercept)
    control.check(2 * CUBE_SECONDS * data.rows * rows.size)
    basis = np.linalg.qr(np.vstack([np.eye(intercept, len(balance)), rows]).T)[0]
    ridge_rows = np.eye(basis.shape[1])[intercept:]
    target = np.append(columns[-1], np.zeros(len(ridge_rows)))
    reduced = _decompose(np.vstack([rows @ basis, ridge_rows]), target)
    return reduced._replace(directions=reduced.directions @ basis.T)


def _decompose(rows: Array, target: Array) -> _Decomposition:
    control.check(2 * CUBE_SECONDS * min(rows.shape) * rows.size)
    left, singular, directions = np.linalg.svd(rows, full_matrices=len(rows) > rows.shape[1])
    projected, outside = np.split(target @ left, [len(singular)])
    return _Decomposition(singular, directions, projected, float(outside @ outside), False)


def _mean_squared_residual(data: Data, moments: Moments, position: Array) -> float:
    standardized = moments.standardized
    coefficients = position / standardized.scales

    def squares(block: Data) -> Array:
        fitted = coefficients @ block.matrix.columns(standardized.centres)
        return (fitted - standardized.targets(block.y)[0]) ** 2

    return float(data.blocks.mean(squares))
