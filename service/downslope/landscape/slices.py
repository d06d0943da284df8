"""The cost as a function of one or two parameters, with the others held still.

The residuals are then [u, v, r] · [a, b, 1] for offsets a and b from a fixed point. The triangular factor of those
three columns has the same norms, so a point costs a few operations whatever the size of the data, and nothing cancels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

import numpy as np

from downslope.errors import InvalidInputError
from downslope.solvers.arrays import Array, Indices
from downslope.solvers.problem import Problem
from downslope.wording import quoted, quoted_list

CHUNK_CELLS = 2**20


@dataclass(frozen=True, eq=False)
class CostSlice:
    origin: Array
    """(k,): the values, at the fixed point, of the k parameters that vary."""
    triangle: Array
    """(k + 1, k + 1): the cost is floor + ½‖triangle @ [*offsets, 1]‖²."""
    floor: float

    def excess(self, *values: Array) -> Array:
        """The cost above `floor`, given one array for each parameter. The arrays broadcast."""
        offsets = [value - origin for value, origin in zip(values, self.origin, strict=True)]
        squares = ((sum(map(np.multiply, row, offsets)) + row[-1]) ** 2 for row in self.triangle)
        return np.asarray(sum(squares) / 2)

    def cost(self, *values: Array) -> Array:
        return self.floor + self.excess(*values)


def whole_slice(problem: Problem, indices: list[int], optimum: Array) -> CostSlice:
    """Through `optimum`, which must be one, since the residuals there count only towards the floor."""
    summary = problem.summary
    columns = summary.standardization.rows_to_user(summary.root)[:, indices]
    triangle = _factor(np.column_stack([columns, np.zeros(len(columns))]))
    return CostSlice(optimum[indices], triangle, problem.closed_form.cost)


def batch_slice(problem: Problem, indices: list[int], point: Array, rows: Indices) -> CostSlice:
    """The cost that a step on these rows descends: their mean, with the weights as scaled over all rows."""
    design, size = problem.design, max(1, CHUNK_CELLS // problem.design.parameters)
    penalty = np.sqrt(design.l2) * (np.arange(design.parameters) >= design.intercept)
    units = np.arange(design.parameters)[:, None] == indices
    triangle = _factor(penalty[:, None] * np.column_stack([units, point]))
    for start in range(0, len(rows), size):
        problem.control.check()
        chosen = rows[start : start + size]
        batch = replace(design, weights=None).take(chosen)
        columns = batch.columns(slice(None))[1 - design.intercept :][indices]
        shares = (1.0 if design.weights is None else design.weights[chosen]) / len(rows)
        triangle = _factor(triangle, (np.vstack([columns, batch.predict(point) - batch.y]) * np.sqrt(shares)).T)
    return CostSlice(point[indices], triangle, 0.0)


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
    spellings = {str(index): index for index in range(len(names))} | {name: at for at, name in enumerate(names)}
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
                fix={"parameters": meant} if len(guesses) == 1 and guesses[0] not in given else None,
            )
        if index in indices:
            message = f"parameters names {quoted(names[index])} twice. Give different ones."
            raise InvalidInputError(message, place, code="repeated_parameter")
        indices.append(index)
    return indices
