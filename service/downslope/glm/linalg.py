"""The linear algebra that numpy lacks: subspaces, a damped solve and extreme eigenvalues."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from downslope import control
from downslope.arrays import Array

CUBE_SECONDS = 1.5e-10
"""`eigh` or `qr` takes about this times size³ seconds on one core, and `svd` twice as long."""
DAMPING = 1e-14
"""`damped_solve` adds this to a diagonal of ones. It is a few dozen times the rounding error."""
LANCZOS_TOLERANCE = 1e-12
"""The Lanczos iteration ends once half as many steps again change its answer by no more."""


class Subspace(ABC):
    """A linear subspace with an orthonormal basis. Its methods broadcast over leading axes."""

    dimension: int

    @abstractmethod
    def coordinates(self, vectors: Array) -> Array:
        """Return the parts of vectors along the basis, from (..., size) to (..., dimension)."""

    @abstractmethod
    def vectors(self, coordinates: Array) -> Array:
        """Return the vectors with these coordinates, from shape (..., dimension) to (..., size)."""

    @abstractmethod
    def axis_lengths(self) -> Array:
        """Return the length of each unit vector's projection on the subspace, from 0 to 1."""

    def project(self, vectors: Array) -> Array:
        return self.vectors(self.coordinates(vectors))

    def basis(self) -> Array:
        """Return the basis as rows. That of a `Complement` is nearly a square matrix."""
        return self.vectors(np.eye(self.dimension))


class Span(Subspace):
    """The subspace that some orthonormal rows span."""

    def __init__(self, basis: Array) -> None:
        self._basis = basis
        self.dimension = len(basis)

    def coordinates(self, vectors: Array) -> Array:
        return vectors @ self._basis.T

    def vectors(self, coordinates: Array) -> Array:
        return coordinates @ self._basis

    def axis_lengths(self) -> Array:
        return np.asarray(np.linalg.norm(self._basis, axis=0))


class Complement(Subspace):
    """All vectors that are orthogonal to a few independent rows, in no more memory than those.

    The QR factorization of the k rows' transpose has Q = I - Y T Yᵀ, where Y holds its Householder
    vectors (Schreiber and Van Loan, 1989). The columns of Q after the first k are the basis.

    >>> Complement(np.array([[0.0, 0.0, 2.0]])).project(np.array([1.0, 2.0, 3.0])).tolist()
    [1.0, 2.0, 0.0]
    """

    def __init__(self, rows: Array) -> None:
        self.rows = rows
        self._rank, size = rows.shape
        self.dimension = size - self._rank
        packed = np.linalg.qr(rows.T, mode="raw")[0]
        self._householder = np.triu(packed, 1) + np.eye(self._rank, size)
        overlaps = self._householder @ self._householder.T
        t_inverse = np.triu(overlaps, 1) + np.diag(overlaps.diagonal() / 2)
        self._t_yt = np.linalg.solve(t_inverse, self._householder)

    def coordinates(self, vectors: Array) -> Array:
        reflected: Array = vectors @ self._householder.T @ self._t_yt[:, self._rank :]
        return vectors[..., self._rank :] - reflected

    def vectors(self, coordinates: Array) -> Array:
        vectors: Array = -(coordinates @ self._t_yt[:, self._rank :].T @ self._householder)
        vectors[..., self._rank :] += coordinates
        return vectors

    def axis_lengths(self) -> Array:
        leading = (
            np.eye(*self._householder.shape) - self._t_yt[:, : self._rank].T @ self._householder
        )
        squares = 1 - np.sum(leading**2, axis=0)
        return np.sqrt(np.where(squares > 1e-13, squares, 0.0))  # Anything less is rounding.


def null_space(rows: Array, tolerance: float) -> Array:
    """Return orthonormal rows that span the v for which ‖rows @ v‖ is at most the tolerance."""
    _, singular, directions = np.linalg.svd(rows)
    return np.asarray(directions[np.count_nonzero(singular > tolerance) :])


def damped_solve(matrix: Array, vector: Array) -> Array:
    """Solve a positive semidefinite system, whatever the scales of its rows.

    Where the matrix is singular, the answer goes very far along what is left of the vector.
    """
    scale = np.sqrt(matrix.diagonal())
    scale[~(scale > 0)] = 1.0
    balanced = matrix / scale / scale[:, None] + DAMPING * np.eye(len(scale))
    return np.asarray(np.linalg.solve(balanced, vector / scale) / scale)


def extreme_eigenvalue(times: Callable[[Array], Array], size: int, *, largest: bool) -> float:
    """Return the largest or the smallest eigenvalue of a symmetric matrix, given its product.

    This is the Lanczos iteration, with each new vector made orthogonal to all earlier ones.

    >>> round(extreme_eigenvalue(lambda v: np.arange(1.0, 51) * v, 50, largest=True), 9)
    50.0
    """
    basis = np.empty((0, size))
    diagonal: list[float] = []
    below: list[float] = []
    vector = np.random.default_rng(0).normal(size=size)
    length = float(np.linalg.norm(vector))
    estimate = np.inf
    while True:
        more = min(max(16, len(basis) // 2), size - len(basis))
        basis = np.vstack([basis, np.empty((more, size))])
        for step in range(len(diagonal), len(basis)):
            control.check()
            basis[step] = vector / length
            vector = times(basis[step])
            diagonal.append(float(vector @ basis[step]))
            product_length = np.linalg.norm(vector)
            vector = vector - diagonal[-1] * basis[step]
            if step:
                vector -= length * basis[step - 1]
            vector -= basis[: step + 1] @ vector @ basis[: step + 1]
            length = float(np.linalg.norm(vector))
            below.append(length)
            exhausted = not length > LANCZOS_TOLERANCE * product_length or step + 1 == size
            if exhausted:
                break
        eigenvalues = np.linalg.eigvalsh(np.diag(diagonal) + np.diag(below[:-1], -1))
        previous = estimate
        estimate = float(eigenvalues[-1] if largest else eigenvalues[0])
        if exhausted or abs(estimate - previous) <= LANCZOS_TOLERANCE * eigenvalues[-1]:
            return estimate
