"""The coordinates that a run moves in.

A state is x = [u, -1], so that a data row [z, t] gives its residual as a plain dot product and every step of a
linear method is a plain matrix. Gradients have a 0 in that last place, which keeps it at -1.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from downslope.solvers.arrays import Array
from downslope.solvers.control import Control
from downslope.solvers.design import Design
from downslope.solvers.moments import Standardization
from downslope.solvers.summary import Summary

Scaling = Literal["none", "standardize", "whiten"]

EIGH_CONDITION = 1e4
LARGEST_COST = 1e305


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


@dataclass(frozen=True, eq=False)
class Frame:
    scaling: Scaling
    root: Array
    """[R, c], (rank, width): the cost exceeds the optimum by ½‖root @ x‖²."""
    penalty: Array
    """(width,): the ridge term's gradient is penalty · x."""
    optimal_cost: float
    denominator: float
    """Of the relative cost gap."""
    standardization: Standardization | None = None
    basis: Array | None = None
    """(parameters, parameters): after whitening, the standardised parameters are u @ basis."""
    basis_inverse: Array | None = None

    @property
    def width(self) -> int:
        return int(self.root.shape[1])

    @property
    def unit(self) -> float:
        """Of y. Costs in this frame are in its square."""
        return self.standardization.y_scale if self.standardization else 1.0

    @property
    def largest_gap(self) -> float:
        """That still fits in a float when it is put in the user's units or made relative."""
        return LARGEST_COST * min(1 / self.unit / self.unit, 1.0, self.denominator)

    @cached_property
    def spectrum(self) -> Spectrum:
        root = self.root[:, :-1]
        if self.scaling == "whiten" or (self.scaling == "standardize" and not self.penalty.any()):
            singular = np.linalg.norm(root, axis=1)  # These rows are orthogonal already.
            return Spectrum(np.eye(len(root)), singular, root / singular[:, None])
        squares, left = np.linalg.eigh(root @ root.T)
        if len(root) and squares[0] * EIGH_CONDITION > squares[-1]:
            return Spectrum(left, np.sqrt(squares), left.T @ root / np.sqrt(squares)[:, None])
        return Spectrum(*np.linalg.svd(root, full_matrices=False))

    @cached_property
    def gradient_matrix(self) -> Array:
        """(width, width): the gradient over the whole data set is this matrix times x."""
        matrix = self.root.T @ self.root
        matrix[-1] = 0.0
        return matrix

    def gap(self, states: Array) -> Array:
        residual = states @ self.root.T
        gap: Array = np.vecdot(residual, residual) / 2
        return gap

    def gradient(self, states: Array) -> Array:
        return states @ self.gradient_matrix.T

    def nearest_optimum(self, state: Array) -> Array:
        spectrum = self.spectrum
        along = spectrum.distances(self.root @ state @ spectrum.left)
        return np.append(state[:-1] - along @ spectrum.right, -1.0)

    def cost_to_user(self, cost: Array) -> Array:
        return cost * self.unit * self.unit

    def state(self, parameters: Array | None) -> Array:
        """The state for these parameters in the user's units; by default, the origin of this frame."""
        if parameters is None:
            parameters = np.zeros(self.width - 1)
        elif self.standardization:
            parameters = self.standardization.from_user(parameters)
            if self.basis_inverse is not None:
                parameters = parameters @ self.basis_inverse
        return np.append(parameters, -1.0)

    def to_user(self, states: Array) -> Array:
        parameters = states[..., :-1] if self.basis is None else states[..., :-1] @ self.basis
        return self.standardization.to_user(parameters) if self.standardization else np.ascontiguousarray(parameters)

    def gradient_to_user(self, gradients: Array) -> Array:
        gradients = gradients[..., :-1] if self.basis_inverse is None else gradients[..., :-1] @ self.basis_inverse.T
        if self.standardization:
            return self.standardization.rows_to_user(gradients) * self.unit
        return np.ascontiguousarray(gradients)

    def row_chunks(self, design: Design, control: Control) -> Iterator[Array]:
        """The data in this frame, √weight · [z, t], as pieces of shape (width, rows)."""
        scaling, rank = self.standardization, len(self.root)
        chunks = design.chunks(control, scaling.centres, 1 / scaling.scales) if scaling else design.chunks(control)
        for chunk in chunks:
            chunk = chunk[1 - design.intercept :]
            if self.basis is not None:
                chunk[:rank] = self.basis[:rank] @ chunk[:-1]
                chunk[rank:-1] = 0.0
            yield chunk


def make_frame(summary: Summary, scaling: Scaling) -> Frame:
    standardization, root, target = summary.standardization, summary.root, summary.target
    denominator = summary.denominator
    if scaling == "none":
        unit = standardization.y_scale
        root = np.column_stack(
            [standardization.rows_to_user(root), unit * target + root[:, 0] * standardization.centres[-1]]
        )
        penalty = np.append(summary.penalty_root * standardization.scale, 0.0) ** 2
        return _checked(Frame(scaling, root, penalty, summary.optimal_cost * unit * unit, denominator * unit * unit))
    if scaling == "standardize":
        root, penalty = np.column_stack([root, target]), np.append(summary.penalty_root, 0.0) ** 2
        return _checked(Frame(scaling, root, penalty, summary.optimal_cost, denominator, standardization))

    # Any rotation of whitened coordinates is white too. This one makes the ridge term diagonal, as the engines expect.
    directions, penalty = summary.inverse.T, np.zeros(root.shape[1] + 1)
    if summary.penalty_root.any():
        penalized = directions * summary.penalty_root
        strengths, rotation = np.linalg.eigh(penalized @ penalized.T)
        directions, root, target = rotation.T @ directions, rotation.T @ root, target @ rotation
        penalty[: summary.rank] = np.maximum(strengths, 0.0)
    balance = np.hypot(1.0, summary.penalty_root)
    basis = np.vstack([directions, summary.null])
    basis_inverse = np.vstack([root, summary.null * balance * balance]).T
    white = np.column_stack([np.eye(*root.shape), target])
    return Frame(scaling, white, penalty, summary.optimal_cost, denominator, standardization, basis, basis_inverse)


def _checked(frame: Frame) -> Frame:
    """Refuse coordinates in which curvatures or costs leave float64's range."""
    curvature = float(np.sum(frame.root[:, :-1] ** 2))
    if not (1e-290 < frame.denominator < 1e290 and (1e-290 < curvature < 1e290 or not len(frame.root))):
        raise OverflowError
    return frame
