"""The coordinates that a solver moves in, and the way between them and the user's units.

A *position* is a vector of parameters in some coordinates. Every method takes arrays of shape
(..., width), and so converts many vectors at once.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from downslope.arrays import EPSILON, Array
from downslope.glm.data import Data
from downslope.glm.matrix import Matrix
from downslope.glm.penalty import Penalty

if TYPE_CHECKING:
    from downslope.glm.factorization import Factorization

Scaling = Literal["none", "standardize", "whiten"]


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The user's own coordinates, in which a position is the parameters themselves."""

    scaling: ClassVar[Scaling] = "none"
    width: int

    @property
    def unit(self) -> float:
        """The unit of the linear predictor. Costs in these coordinates are in its square."""
        return 1.0

    def to_user(self, positions: Array) -> Array:
        return positions

    def from_user(self, parameters: Array) -> Array:
        return parameters

    def directions_to_user(self, directions: Array) -> Array:
        """Convert differences between positions."""
        return directions

    def gradients_to_user(self, gradients: Array) -> Array:
        return gradients

    def gradients_from_user(self, gradients: Array) -> Array:
        return gradients

    def costs_to_user(self, costs: Array) -> Array:
        return costs * self.unit * self.unit

    def penalty(self, penalty: Penalty) -> Penalty:
        """Return the user's penalty as a function of the position."""
        return penalty

    def columns(self, matrix: Matrix, out: Array) -> Array:
        """Write the matrix's columns in these coordinates into `out`, (width, rows)."""
        return matrix.columns(out=out)

    def targets(self, y: Array) -> tuple[Array, float]:
        """Return y in these coordinates, and the offset that the linear predictor then has."""
        return y, 0.0

    def convert(self, block: Data) -> Data:
        """Return a copy of a block in these coordinates, laid out for quick products."""
        columns = self.columns(block.matrix, np.empty((self.width, block.rows)))
        y, offset = self.targets(block.y)
        matrix = Matrix((columns.T,), intercept=False)
        return Data(matrix, y, block.weights, offset, block.mean_weight, block.first_row)

    def augmented(self, block: Data) -> Array:
        """Return a block's columns and then its target in these coordinates, (width + 1, rows)."""
        augmented = np.empty((self.width + 1, block.rows))
        self.columns(block.matrix, augmented[:-1])
        augmented[-1] = self.targets(block.y)[0]
        return augmented


@dataclass(frozen=True, eq=False)
class Standardized(Coordinates):
    """Coordinates in which each feature is (x - centre) / scale, and p is (p - origin) / unit.

    Without an intercept nothing can be centred, and the centres and the origin are zero.
    """

    scaling = "standardize"
    centres: Array
    """One for each parameter. The intercept's is 0."""
    scales: Array
    """One for each parameter. The intercept's is 1."""
    origin: float
    """The linear predictor at the position zero, which is that of the best constant prediction."""
    y_scale: float
    shifts_target: bool = True
    """Whether y moves to the origin and the unit together with p. If not, it stays as it is."""

    @property
    def unit(self) -> float:
        return self.y_scale

    def to_user(self, positions: Array) -> Array:
        parameters = self.directions_to_user(positions)
        parameters.T[0] += self.origin
        return parameters

    def from_user(self, parameters: Array) -> Array:
        positions = parameters.copy()
        positions[..., 0] += parameters @ self.centres - self.origin
        return positions * (self.scales / self.unit)

    def directions_to_user(self, directions: Array) -> Array:
        converted = directions * (self.unit / self.scales)
        converted.T[0] -= (converted @ self.centres).T
        return converted

    def rows_to_user(self, rows: Array) -> Array:
        """Undo the centring and scaling of rows of the matrix, or of combinations of such rows."""
        return rows * self.scales + rows[..., :1] * self.centres

    def gradients_to_user(self, gradients: Array) -> Array:
        return self.rows_to_user(gradients) * self.unit

    def gradients_from_user(self, gradients: Array) -> Array:
        return (gradients - gradients[..., :1] * self.centres) / self.scales / self.unit

    def penalty(self, penalty: Penalty) -> Penalty:
        if not penalty:
            return penalty
        return Penalty(penalty.l2 / self.scales / self.scales, penalty.l1 / self.scales / self.unit)

    def columns(self, matrix: Matrix, out: Array) -> Array:
        matrix.columns(self.centres, out)
        out *= 1 / self.scales[:, None]
        return out

    def targets(self, y: Array) -> tuple[Array, float]:
        if self.shifts_target:
            return (y - self.origin) / self.unit, 0.0
        return y, self.origin

    def rounding(self, parameters: Array) -> float:
        """Return how far the last bits of the user's parameters can move a typical p, in units."""
        sizes = np.hypot(self.centres, self.scales) / self.unit
        return float(EPSILON / 2 * (np.abs(parameters) @ sizes))


@dataclass(frozen=True, eq=False)
class Whitened(Coordinates):
    """Coordinates in which a factored Hessian is the identity, and the ridge term is diagonal.

    The first `rank` coordinates are the directions along which the data vary. If `width` is no
    more than that, the other directions cannot be reached.
    """

    scaling = "whiten"
    standardized: Standardized
    factorization: "Factorization"
    """The Hessian in standardized coordinates, after `with_diagonal_ridge`."""
    l2: Array
    """The weights of the ridge term in these coordinates."""

    @classmethod
    def of(cls, standardized: Standardized, hessian: "Factorization", width: int) -> "Whitened":
        rotated, ridge_shares = hessian.with_diagonal_ridge
        l2 = np.full(width, float(hessian.rest_is_penalized))
        l2[: hessian.rank] = ridge_shares
        return cls(width, standardized, rotated, l2)

    @property
    def unit(self) -> float:
        return self.standardized.unit

    def to_standardized(self, positions: Array) -> Array:
        factorization = self.factorization
        converted = positions[..., : factorization.rank] @ factorization.inverse.T
        if self.width > factorization.rank:
            rest = factorization.rest.vectors(positions[..., factorization.rank :])
            converted += rest / factorization.balance
        return converted

    def from_standardized(self, positions: Array) -> Array:
        factorization = self.factorization
        converted = positions @ factorization.root.T
        if self.width == factorization.rank:
            return converted
        rest = factorization.rest.coordinates(positions * factorization.balance)
        return np.concatenate([converted, rest], axis=-1)

    def to_user(self, positions: Array) -> Array:
        return self.standardized.to_user(self.to_standardized(positions))

    def from_user(self, parameters: Array) -> Array:
        return self.from_standardized(self.standardized.from_user(parameters))

    def directions_to_user(self, directions: Array) -> Array:
        return self.standardized.directions_to_user(self.to_standardized(directions))

    def gradients_to_user(self, gradients: Array) -> Array:
        factorization = self.factorization
        converted = gradients[..., : factorization.rank] @ factorization.root
        if self.width > factorization.rank:
            rest = factorization.rest.vectors(gradients[..., factorization.rank :])
            converted += rest * factorization.balance
        return self.standardized.gradients_to_user(converted)

    def gradients_from_user(self, gradients: Array) -> Array:
        factorization = self.factorization
        standardized = self.standardized.gradients_from_user(gradients)
        converted = standardized @ factorization.inverse
        if self.width == factorization.rank:
            return converted
        rest = factorization.rest.coordinates(standardized / factorization.balance)
        return np.concatenate([converted, rest], axis=-1)

    def penalty(self, penalty: Penalty) -> Penalty:
        """Return the ridge term alone. A lasso term does not survive whitening."""
        return Penalty(self.l2, np.zeros(self.width))

    def columns(self, matrix: Matrix, out: Array) -> Array:
        rank = self.factorization.rank
        standardized = self.standardized.columns(matrix, np.empty((matrix.width, matrix.rows)))
        np.matmul(self.factorization.inverse.T, standardized, out=out[:rank])
        out[rank:] = 0.0
        return out

    def targets(self, y: Array) -> tuple[Array, float]:
        return self.standardized.targets(y)
