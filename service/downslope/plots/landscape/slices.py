"""The cost as a function of one or two parameters, with the others held still.

At the offsets a and b from a fixed point, a row's linear predictor is p + ua + vb. Under the
squared loss the residuals are then [u, v, r] · [a, b, 1]. The triangular factor of those three
columns gives the same norms, so a point takes a few operations for data of any size, and nothing
cancels. Any other loss takes a pass over u, v and p for each point.
"""

from dataclasses import dataclass, replace

import numpy as np

from downslope import control
from downslope.arrays import Array, Indices
from downslope.glm.data import Data
from downslope.glm.hessian import Hessian
from downslope.glm.matrix import Matrix
from downslope.glm.problem import Problem
from downslope.glm.scaling import Coordinates
from downslope.plots.landscape.rows import RowLosses

CHUNK_CELLS = 2**20
"""A batch's rows are copied out of the data this many cells at a time."""
ROW_BYTES = 128
"""The memory for a row's own numbers in a slice, and for those that thinning it takes."""
MARGIN = 1.25
LARGEST_MOVE = 25
"""If a loss grows exponentially, no value by default moves a row's predictor further than this."""


@dataclass(frozen=True, eq=False)
class CostSlice:
    """The cost over a plane, as a function of the k values that vary in it:

    floor + ½‖triangle @ [*offsets, 1]‖² + l1 · |values| - tilt · values + rows(offsets),

    where the offsets are the values less `origin`.
    """

    origin: Array
    """The values at the plane's fixed point, (k,)."""
    triangle: Array
    """A triangular matrix (k + 1, k + 1)."""
    floor: float
    """For a slice of all rows, this is the optimal cost."""
    l1: Array
    tilt: Array
    hessian_root: Array
    """A matrix R (k, k), for which RᵀR is the Hessian of the cost of all rows at the optimum."""
    reach: Array
    """How far from `origin` to look if no path says, (k,)."""
    rows: RowLosses | None = None

    @property
    def is_quadratic(self) -> bool:
        return self.rows is None and not self.l1.any()

    @property
    def steepness(self) -> Array:
        """The root of the cost's second derivative in each value, at the optimum."""
        return np.asarray(np.hypot.reduce(self.hessian_root, axis=0))

    def excess(self, *values: Array) -> Array:
        """Return the cost above `floor`, given one array for each value. The arrays broadcast."""
        offsets = list(map(np.subtract, values, self.origin))
        residuals = (sum(map(np.multiply, row, offsets)) + row[-1] for row in self.triangle)
        total = sum(residual**2 for residual in residuals) / 2
        if self.l1.any():
            terms = zip(values, self.l1, self.tilt, strict=True)
            total = total + sum(l1 * abs(value) - tilt * value for value, l1, tilt in terms)
        if self.rows:
            total = total + self.rows(*offsets)
        return np.asarray(total)

    def cost(self, *values: Array) -> Array:
        return self.floor + self.excess(*values)

    def thinned(self, count: int) -> "CostSlice":
        """Return an estimate from about this many rows, if each point would take more."""
        return replace(self, rows=self.rows and self.rows.thinned(count))


@dataclass(frozen=True, eq=False)
class Plane:
    """A plane or a line through an optimum, along which k values vary."""

    problem: Problem
    point: Array
    """The optimum in the user's units, (parameters,)."""
    directions: Array
    """How the parameters change with each of the values, (k, parameters)."""
    origin: Array
    """The values at `point`, (k,)."""

    @classmethod
    def over(cls, problem: Problem, indices: list[int], point: Array) -> "Plane":
        """Return the plane whose values are the parameters with these indices."""
        directions = np.equal.outer(indices, range(len(point))).astype(float)
        return cls(problem, point, directions, point[indices])

    def in_coordinates(self, coordinates: Coordinates) -> "Plane":
        """Return the plane over the same indices of a run's position."""
        directions = coordinates.directions_to_user(self.directions)
        origin = self.directions @ coordinates.from_user(self.point)
        return Plane(self.problem, self.point, directions, origin)

    def whole_slice(self) -> CostSlice:
        """Return the cost of all rows."""
        problem = self.problem
        optimum = problem.optimum
        penalty = self._penalty_slice()
        if not problem.family.quadratic:
            data = problem.data
            columns = data.blocks.fill(np.empty((len(self.origin) + 1, data.rows)), self._columns)
            rows = self._losses(columns, data.y, data.weights, penalty.floor - optimum.cost)
            return replace(penalty, floor=optimum.cost, rows=rows)
        # The Hessian has the ridge term in it, and the optimum's residuals add only to the floor.
        whole = replace(penalty, triangle=np.pad(penalty.hessian_root, (0, 1)), floor=optimum.cost)
        if optimum.subgradient is None:
            return whole
        # At lasso's optimum, least squares has the gradient -l1 · subgradient.
        return replace(whole, tilt=self.directions @ (problem.penalty.l1 * optimum.subgradient))

    def batch_slice(self, rows: Indices) -> CostSlice:
        """Return the cost that a step on these rows descends. They keep their weights."""
        data = self.problem.data
        penalty = self._penalty_slice()
        weights = np.ones(len(rows))
        if data.weights is not None:
            weights = data.weights[rows]
        unweighted = replace(data, weights=None)
        chunks = np.array_split(rows, 1 + len(rows) * data.matrix.width // CHUNK_CELLS)
        columns = np.hstack([self._columns(unweighted.take(chunk)) for chunk in chunks])
        if not self.problem.family.quadratic:
            return replace(penalty, rows=self._losses(columns, data.y[rows], weights))
        columns[-1] -= data.y[rows]
        weighted = columns * np.sqrt(weights / len(rows))
        return replace(penalty, triangle=_triangle(penalty.triangle, weighted.T))

    def _columns(self, data: Data) -> Array:
        """Return u, v and p for some rows, as an array (k + 1, rows)."""
        control.check()
        return data.matrix.times(np.vstack([self.directions, self.point]))

    def _losses(
        self, columns: Array, y: Array, weights: Array | None, constant: float = 0.0
    ) -> RowLosses:
        data = Data(Matrix((columns.T,), intercept=False), y, weights)
        return RowLosses(self.problem.family, data, np.append(np.zeros_like(self.origin), constant))

    def _penalty_slice(self) -> CostSlice:
        """Return the penalty alone.

        No run with a lasso term is whitened, so a value moves at most one parameter that it has.
        """
        penalty = self.problem.penalty
        ridge = np.sqrt(penalty.l2) * np.vstack([self.directions, self.point])
        is_held = ~self.directions.any(axis=0)
        root = _triangle(user_hessian(self.problem).root_times(self.directions).T)
        return CostSlice(
            origin=self.origin,
            triangle=_triangle(ridge.T),
            floor=float(np.abs(self.point[is_held]) @ penalty.l1[is_held]),
            l1=np.abs(self.directions) @ penalty.l1,
            tilt=np.zeros_like(self.origin),
            hessian_root=root,
            reach=self._reach(root),
        )

    def _reach(self, hessian_root: Array) -> Array:
        """Return how far it is to zero, or to where a value alone moves predictions by a unit."""
        steepness = np.hypot.reduce(hessian_root, axis=0)
        unit_moves = np.where(steepness > 0, self.problem.standardized.unit / steepness, 1.0)
        reach: Array = MARGIN * np.maximum(np.abs(self.origin), unit_moves)
        if self.problem.family.largest_hessian is not None:
            return reach
        matrix = self.problem.data.matrix
        largest = np.ones(matrix.width)
        largest[matrix.intercept :] = np.abs(self.problem.moments.ranges).max(axis=0)
        return np.asarray(np.minimum(reach, LARGEST_MOVE / (np.abs(self.directions) @ largest)))


def reserve_for_slices(problem: Problem, batch_rows: int = 0) -> None:
    """Reserve the memory for one slice at a time: of a batch of this size, or else of all rows."""
    if batch_rows:
        control.reserve(ROW_BYTES * batch_rows)
    elif not problem.family.quadratic:
        control.reserve(ROW_BYTES * problem.data.rows)


def user_hessian(problem: Problem) -> Hessian:
    """Return the Hessian at the optimum in the user's units, however large or small it is."""
    return Hessian.of(problem.factored_hessian, problem.standardized, problem.coordinates("none"))


def _triangle(*parts: Array) -> Array:
    """Return the square factor R in the QR decomposition of some matrices, one above another."""
    width = parts[0].shape[1]
    return np.asarray(np.linalg.qr(np.vstack([*parts, np.zeros((width, width))]), mode="r"))
