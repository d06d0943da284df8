"""The quadratic cost in the coordinates of a run: that of least squares, or the shape of another at its optimum."""

from dataclasses import dataclass

import numpy as np

from downslope.caching import cached_property
from downslope.solvers.arrays import Array
from downslope.solvers.coordinates import Coordinates, Scaling, Whitening
from downslope.solvers.summary import Summary

EIGH_CONDITION = 1e4


@dataclass(frozen=True, eq=False)
class Spectrum:
    """R = left @ diag(singular) @ right, without the directions in which the cost is flat."""

    left: Array
    singular: Array
    right: Array

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """μ and L: the least and the greatest curvature."""
        if not self.singular.size:
            return 1.0, 1.0
        return max(float(self.singular.min() ** 2), 1e-300), float(self.singular.max() ** 2)

    @property
    def condition(self) -> float:
        return self.bounds[1] / self.bounds[0]

    def distances(self, residuals: Array) -> Array:
        """How far along each row of `right` the optimum is, given the residual along each column of `left`."""
        return residuals / np.where(self.singular > 0, self.singular, np.inf)


@dataclass(eq=False)
class Bowl:
    coordinates: Coordinates
    root: Array
    """[R, c], (rank, width): the cost exceeds the optimum by ½‖root @ x‖²."""
    penalty: Array
    """(width,): the ridge term's gradient is penalty · x."""
    optimal_cost: float
    denominator: float
    """Of the relative cost gap."""
    curvatures: tuple[float, float] | None = None
    """The greatest curvature of the whole cost and of any one row's, once a run has needed them."""

    @cached_property
    def spectrum(self) -> Spectrum:
        root, scaling = self.root[:, :-1], self.coordinates.scaling
        if scaling == "whiten" or (scaling == "standardize" and not self.penalty.any()):
            singular = np.linalg.norm(root, axis=1)  # These rows are orthogonal already.
            return Spectrum(np.eye(len(root)), singular, root / singular[:, None])
        squares, left = np.linalg.eigh(root @ root.T)
        if len(root) and squares[0] * EIGH_CONDITION > squares[-1]:
            return Spectrum(left, np.sqrt(squares), left.T @ root / np.sqrt(squares)[:, None])
        return Spectrum(*np.linalg.svd(root, full_matrices=False))

    @cached_property
    def gradient_matrix(self) -> Array:
        """(width, width): the gradient is this matrix times x."""
        matrix = self.root.T @ self.root
        matrix[-1] = 0.0
        return matrix

    def gap(self, states: Array) -> Array:
        residual = states @ self.root.T
        gap: Array = np.vecdot(residual, residual) / 2
        return gap

    def nearest_optimum(self, state: Array) -> Array:
        spectrum = self.spectrum
        along = spectrum.distances(self.root @ state @ spectrum.left)
        return np.append(state[:-1] - along @ spectrum.right, -1.0)


def make_bowl(summary: Summary, scaling: Scaling) -> Bowl:
    standardization, root, target = summary.standardization, summary.root, summary.target
    width, cost, denominator = root.shape[1] + 1, summary.optimal_cost, summary.denominator
    if scaling == "none":
        unit = standardization.y_scale
        root = np.column_stack(
            [
                standardization.rows_to_user(root),
                unit * target + root[:, 0] * standardization.centres[-1],
            ]
        )
        penalty = np.append(summary.penalty_root * standardization.scale, 0.0) ** 2
        return _checked(
            Bowl(Coordinates(width), root, penalty, cost * unit * unit, denominator * unit * unit)
        )
    if scaling == "standardize":
        root, penalty = np.column_stack([root, target]), np.append(summary.penalty_root, 0.0) ** 2
        return _checked(Bowl(Coordinates(width, standardization), root, penalty, cost, denominator))

    # Any rotation of whitened coordinates is white too. This one makes the ridge term diagonal, as the engines expect.
    directions, penalty = summary.inverse.T, np.zeros(width)
    if summary.penalty_root.any():
        penalized = directions * summary.penalty_root
        strengths, rotation = np.linalg.eigh(penalized @ penalized.T)
        directions, root, target = rotation.T @ directions, rotation.T @ root, target @ rotation
        penalty[: summary.rank] = np.maximum(strengths, 0.0)
    balance = np.hypot(1.0, summary.penalty_root)
    inverse = np.vstack([root, summary.null * balance * balance]).T
    white = Coordinates(
        width,
        standardization,
        Whitening(np.vstack([directions, summary.null]), inverse, summary.rank),
    )
    return Bowl(white, np.column_stack([np.eye(*root.shape), target]), penalty, cost, denominator)


def _checked(bowl: Bowl) -> Bowl:
    """Refuse coordinates in which curvatures or costs leave float64's range."""
    curvature = float(np.sum(bowl.root[:, :-1] ** 2))
    if not (
        1e-290 < bowl.denominator < 1e290 and (1e-290 < curvature < 1e290 or not len(bowl.root))
    ):
        raise OverflowError
    return bowl
