"""The Hessian at the optimum in the coordinates of a run, and its eigenvalues on demand."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from downslope import control
from downslope.arrays import EPSILON, Array
from downslope.caching import cached_property
from downslope.glm.factorization import Factorization
from downslope.glm.linalg import CUBE_SECONDS, extreme_eigenvalue
from downslope.glm.scaling import Coordinates, Standardized, Whitened

EIGH_CONDITION = 1e4
"""Up to this condition number `eigh` keeps twelve digits, in a third of the time of `svd`."""
WIDEST_SPECTRUM = 500
"""With ridge on wide data, the spectrum takes width³ operations: some 60 ms at this width."""


class Spectrum(NamedTuple):
    """The singular value decomposition R = left @ diag(singular) @ right of a Hessian's root.

    The Hessian's eigenvalues are the squares of `singular`, and its eigenvectors are the rows of
    `right`. Directions along which the cost is flat are left out.
    """

    left: Array
    singular: Array
    right: Array

    def distances(self, residuals: Array) -> Array:
        """Turn residuals along the columns of `left` into distances along the eigenvectors."""
        return residuals / np.where(self.singular > 0, self.singular, np.inf)


@dataclass(frozen=True, eq=False)
class Hessian:
    """The matrix H = RᵀR, given by its root R. Its methods broadcast over leading axes.

    R is `root`, and under it a diagonal matrix if `diagonal_root` is given. In that form, wide
    data with ridge need no square matrix.
    """

    root: Array
    diagonal_root: Array | None = None
    orthogonal: bool = False
    """Whether the rows of `root` are known to be orthogonal."""

    @classmethod
    def of(cls, factored: Factorization, standardized: Standardized, to: Coordinates) -> "Hessian":
        """Return a Hessian that was factored in standardized coordinates in other ones."""
        if isinstance(to, Whitened):
            root = np.eye(factored.rank, to.width)
            if factored.rest_is_penalized:
                return cls(root, 1 - root.sum(axis=0))
            return cls(root, orthogonal=True)
        root = factored.root
        ridge_root = None
        if factored.rest_is_penalized:
            rotated, ridge_shares = factored.with_diagonal_ridge
            root = np.sqrt(np.maximum(1 - ridge_shares, 0.0))[:, None] * rotated.root
            ridge_root = factored.ridge_root
        if isinstance(to, Standardized):
            return cls(root, ridge_root, factored.orthogonal)
        if ridge_root is not None:
            ridge_root = ridge_root * standardized.scales
        return cls(standardized.rows_to_user(root), ridge_root)

    @property
    def width(self) -> int:
        return int(self.root.shape[1])

    @property
    def is_singular(self) -> bool:
        return self.diagonal_root is None and len(self.root) < self.width

    @property
    def has_cheap_spectrum(self) -> bool:
        """Whether `spectrum` takes no more work than finding the optimum did."""
        return self.diagonal_root is None or self.width <= WIDEST_SPECTRUM

    def root_times(self, vectors: Array) -> Array:
        """Return R @ v for each v in `vectors`."""
        products = vectors @ self.root.T
        if self.diagonal_root is None:
            return products
        return np.concatenate([products, vectors * self.diagonal_root], axis=-1)

    def root_transposed_times(self, residuals: Array) -> Array:
        """Return Rᵀ @ r for each r in `residuals`."""
        products = residuals[..., : len(self.root)] @ self.root
        if self.diagonal_root is not None:
            products += residuals[..., len(self.root) :] * self.diagonal_root
        return products

    def times(self, vectors: Array) -> Array:
        """Return H @ v for each v in `vectors`."""
        if 2 * len(self.root) > self.width:
            return np.asarray(vectors.dot(self.matrix))
        return self.root_transposed_times(self.root_times(vectors))

    @cached_property
    def matrix(self) -> Array:
        """H itself, of shape (width, width)."""
        matrix = self.root.T @ self.root
        if self.diagonal_root is not None:
            matrix[np.diag_indices(self.width)] += self.diagonal_root**2
        return matrix

    @cached_property
    def diagonal(self) -> Array:
        diagonal: Array = np.einsum("ij,ij->j", self.root, self.root)
        if self.diagonal_root is not None:
            diagonal += self.diagonal_root**2
        return diagonal

    @cached_property
    def spectrum(self) -> Spectrum:
        root = self.root
        if self.orthogonal:
            singular = np.sqrt(np.vecdot(root, root))
            return Spectrum(np.eye(len(root)), singular, root / singular[:, None])
        if self.diagonal_root is None:
            control.check(CUBE_SECONDS * len(root) ** 3)
            squares, left = np.linalg.eigh(root @ root.T)
            if len(root) and squares[0] * EIGH_CONDITION > squares[-1]:
                singular = np.sqrt(squares)
                return Spectrum(left, singular, left.T @ root / singular[:, None])
        else:
            root = np.vstack([root, np.diag(self.diagonal_root)])
        control.check(2 * CUBE_SECONDS * len(root) ** 3)
        return Spectrum(*np.linalg.svd(root, full_matrices=False))

    @cached_property
    def largest(self) -> float:
        """L, the largest eigenvalue."""
        if self.diagonal_root is not None:
            return extreme_eigenvalue(self.times, self.width, largest=True)
        singular = self.spectrum.singular
        return float(singular.max() ** 2) if singular.size else 1.0

    @cached_property
    def smallest(self) -> float:
        """μ, the smallest eigenvalue, apart from directions along which the cost is flat."""
        if self.diagonal_root is not None:
            smallest = extreme_eigenvalue(self.times, self.width, largest=False)
            return max(smallest, EPSILON * self.largest)
        singular = self.spectrum.singular
        return max(float(singular.min() ** 2), 1e-300) if singular.size else 1.0

    @property
    def condition(self) -> float:
        """κ = L / μ."""
        return self.largest / self.smallest
