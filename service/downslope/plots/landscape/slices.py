"""The cost as a function of one or two parameters, with the others held still.

For offsets a and b from a fixed point, each row has p + ua + vb. Under the squared loss the residuals are then
[u, v, r] · [a, b, 1], and the triangular factor of those three columns has the same norms: a point costs a few
operations whatever the size of the data, and nothing cancels. Any other loss takes a pass over u, v and p.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

import numpy as np

from downslope import control
from downslope.arrays import Array, Indices
from downslope.errors import InvalidInputError
from downslope.glm.hessian import Hessian
from downslope.glm.problem import Problem
from downslope.glm.scaling import Coordinates
from downslope.plots.landscape.rows import RowLosses, row_losses
from downslope.wording import quoted, quoted_list

CHUNK_CELLS = 2**20
ROW_BYTES = 128
"""For a row's own five numbers, and for those that thinning it takes."""


@dataclass(frozen=True, eq=False)
class CostSlice:
    """floor + ½‖triangle @ [*offsets, 1]‖² + l1 · |values| - tilt · values + the losses of `rows`."""

    origin: Array
    """(k,): the values, at the fixed point, of the k parameters that vary."""
    triangle: Array
    """(k + 1, k + 1)."""
    floor: float
    l1: Array
    tilt: Array
    rows: RowLosses | None = None

    @property
    def quadratic(self) -> bool:
        return self.rows is None and not self.l1.any()

    def excess(self, *values: Array) -> Array:
        """The cost above `floor`, given one array for each parameter. The arrays broadcast."""
        offsets = [value - origin for value, origin in zip(values, self.origin, strict=True)]
        total = (
            sum((sum(map(np.multiply, row, offsets)) + row[-1]) ** 2 for row in self.triangle) / 2
        )
        if self.l1.any():
            total = total + sum(
                l1 * abs(at) - tilt * at
                for at, l1, tilt in zip(values, self.l1, self.tilt, strict=True)
            )
        return np.asarray(total + self.rows(*offsets) if self.rows else total)

    def cost(self, *values: Array) -> Array:
        return self.floor + self.excess(*values)

    def thinned(self, count: int) -> "CostSlice":
        """An estimate from about this many rows, if there are more."""
        return replace(self, rows=self.rows.thinned(count)) if self.rows else self


@dataclass(frozen=True, eq=False)
class Plane:
    point: Array
    """(parameters,), in the user's units. The plane passes through it."""
    directions: Array
    """(k, parameters): how the parameters change with each of the plane's k values."""
    origin: Array
    """(k,): those values at `point`."""

    @classmethod
    def over(cls, indices: list[int], point: Array) -> "Plane":
        return cls(point, np.equal.outer(indices, range(len(point))).astype(float), point[indices])

    def in_run(self, coordinates: Coordinates) -> "Plane":
        """Over the same indices, in the coordinates that a run moves in."""
        origin = self.directions @ coordinates.from_user(self.point)
        return Plane(self.point, coordinates.directions_to_user(self.directions), origin)


def reserve_for_slices(problem: Problem, batch_rows: int = 0) -> None:
    """For one slice after another, of all rows or of batches of this size."""
    design = problem.data
    if not problem.family.quadratic:
        control.reserve(
            ROW_BYTES * max(design.rows, batch_rows) + 8 * batch_rows * (design.matrix.width + 1)
        )


def user_hessian(problem: Problem) -> Hessian:
    """Return the Hessian at the optimum in the user's units, however large or small it is."""
    return Hessian.of(problem.factored_hessian, problem.standardized, problem.coordinates("none"))


def local_shape(problem: Problem, plane: Plane) -> Array:
    """(k + 1, k + 1): the triangle of the bowl that the cost has at its optimum."""
    columns = user_hessian(problem).root_times(plane.directions).T
    return _factor(np.column_stack([columns, np.zeros(len(columns))]))


def whole_slice(problem: Problem, plane: Plane) -> CostSlice:
    """Under the squared loss the plane's point must be an optimum, since its residuals count only towards the floor."""
    design, exact = problem.data, problem.optimum
    penalties = _penalties(problem, plane)
    if not problem.family.quadratic:
        rows = row_losses(problem.family, design, plane.directions, plane.point, design.weights)
        return replace(
            penalties, floor=exact.cost, rows=replace(rows, constant=penalties.floor - exact.cost)
        )
    # At lasso's optimum, least squares has the slope -l1 · subgradient.
    tilt = (
        penalties.tilt
        if exact.subgradient is None
        else plane.directions @ (problem.penalty.l1 * exact.subgradient)
    )
    return replace(penalties, triangle=local_shape(problem, plane), floor=exact.cost, tilt=tilt)


def batch_slice(problem: Problem, plane: Plane, rows: Indices) -> CostSlice:
    """The cost that a step on these rows descends: their mean, with the weights as scaled over all rows."""
    design, size = problem.data, max(1, CHUNK_CELLS // problem.data.matrix.width)
    penalties, weights = (
        _penalties(problem, plane),
        None if design.weights is None else design.weights[rows],
    )
    if not problem.family.quadratic:
        batch = replace(design, weights=None).take(rows)
        return replace(
            penalties,
            rows=row_losses(problem.family, batch, plane.directions, plane.point, weights),
        )
    triangle = penalties.triangle
    for start in range(0, len(rows), size):
        control.check()
        batch = replace(design, weights=None).take(rows[start : start + size])
        columns = np.vstack(
            [batch.matrix.times(plane.directions), batch.matrix.times(plane.point) - batch.y]
        )
        shares = (1.0 if weights is None else weights[start : start + size]) / len(rows)
        triangle = _factor(triangle, (columns * np.sqrt(shares)).T)
    return replace(penalties, triangle=triangle)


def _penalties(problem: Problem, plane: Plane) -> CostSlice:
    """With l1 no run is whitened, so each value is a multiple of one penalised parameter at most."""
    penalty = problem.penalty
    triangle = _factor((np.sqrt(penalty.l2) * np.vstack([plane.directions, plane.point])).T)
    is_held = ~plane.directions.any(axis=0)
    held = float(np.abs(plane.point[is_held]) @ penalty.l1[is_held])
    l1 = np.abs(plane.directions) @ penalty.l1
    return CostSlice(plane.origin, triangle, held, l1, np.zeros(len(l1)))


def _factor(*parts: Array) -> Array:
    width = parts[0].shape[1]
    return np.asarray(np.linalg.qr(np.vstack([*parts, np.zeros((width, width))]), mode="r"))


def choose_parameters(
    given: Sequence[str | int] | None, names: list[str], intercept: bool, pointer: str | None
) -> list[int]:
    """The indices of the parameters to vary. A name that is none of theirs may spell an index, as in a URL.

    `pointer` leads to `given` in the body. Without one they came in the query, which a fix cannot change.
    """
    if given is None:
        return list(range(len(names)))[intercept and len(names) > 2 :][:2]
    spellings = {str(index): index for index in range(len(names))} | {
        name: at for at, name in enumerate(names)
    }
    indices: list[int] = []
    for position, wanted in enumerate(given):
        place = pointer and f"{pointer}/{position}"
        index = spellings.get(wanted) if isinstance(wanted, str) else wanted
        if index is None or index >= len(names):
            guesses = get_close_matches(str(wanted), names, cutoff=0.8) if pointer else []
            meant = [*given[:position], *guesses, *given[position + 1 :]]
            raise InvalidInputError(
                f"There is no parameter {quoted(wanted) if isinstance(wanted, str) else wanted}.",
                place,
                code="unknown_parameter",
                remedy=f"In parameters, give an index from 0 to {len(names) - 1} or one of {quoted_list(names)}.",
                fix={"parameters": meant}
                if len(guesses) == 1 and guesses[0] not in given
                else None,
            )
        if index in indices:
            message = f"parameters names {quoted(names[index])} twice. Give different ones."
            raise InvalidInputError(message, place, code="repeated_parameter")
        indices.append(index)
    return indices
