"""The optimum where no formula gives it, found by Newton's method, with a proof of how near it is.

Each step goes to the minimum of the cost's quadratic model, with the lasso term if there is one.
Let δᵢ be what a step adds to row i's linear predictor. The gradients ℓ′ᵢ + ℓ″ᵢδᵢ that the model
predicts then balance the penalty exactly. So they are a point of the dual problem, provided that
each is a gradient that the loss can have, which `Family.is_short` tests. That proves that a finite
optimum exists. The duality gap at that point is at most the decrease that the gradient promises for
the step. For the log and the logit link, this is the inequality that bounds relative entropy by χ².
"""

from collections.abc import Callable
from operator import add, and_
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from downslope import control
from downslope.arrays import Array, Mask
from downslope.glm import lasso, line_search
from downslope.glm.data import Data, each
from downslope.glm.factorization import Factorization
from downslope.glm.linalg import CUBE_SECONDS, DAMPING, Complement
from downslope.glm.objective import Line, Objective
from downslope.glm.optimum import Optimum, find_ties
from downslope.glm.scaling import Coordinates, Whitened

if TYPE_CHECKING:
    from downslope.glm.problem import Problem

WHITENED_CONDITION = 1e4
"""Beyond this, rows are whitened before their Hessian is summed, which keeps its digits."""
SETTLED_MOVE = 1e-8
"""After a Newton step that moves no linear predictor further than this, the error is its square."""
UNSEEN_DECREASE = 1e-11
"""A step that gains less than this share of a constant's cost, yet moves far, goes to infinity."""
LONGEST_STEP = 4.0
FLAT = 1e-12
"""The loss counts as flat along a direction with less than this share of the most curvature."""
LARGE_CELLS = 10**6
"""From this size on the data are not copied, and a Hessian is used for several steps."""
SAMPLE_EVERY = 16
SAMPLE_STEPS = 8
SAMPLE_MOVE = 0.05
"""A sample's own optimum is about this far from that of all rows, so it is found no better."""


class _Result(NamedTuple):
    position: Array
    gradient: Array
    """This and the Hessian are from before the last step, which was too short to change them."""
    hessian: Array
    mean_loss: float
    gap_bound: float = np.nan
    escape: Array | None = None
    """If there is no optimum, the direction in which the cost falls for ever."""


def solve(problem: "Problem") -> Optimum:
    """Return the optimum. Raises OverflowError if it is outside the range of a float."""
    standardized = problem.standardized
    factored = problem.matrix_factorization
    coordinates: Coordinates = standardized
    to_white = factored.inverse  # In these directions the Hessian of least squares is the identity.
    poorly_conditioned = factored.condition > WHITENED_CONDITION
    in_row_space = isinstance(factored.rest, Complement)
    if (poorly_conditioned or in_row_space) and not problem.penalty.has_l1:
        coordinates = Whitened.of(standardized, factored, factored.rank)
        factored = coordinates.factorization
        to_white = np.eye(factored.rank)

    newton = _Newton(problem, coordinates, to_white, problem.constant_cost)
    found = newton.run(newton.start(), 200 + 20 * problem.data.matrix.width, SETTLED_MOVE)
    parameters = coordinates.to_user(found.position) + 0.0  # Adding zero turns -0 into 0.
    if not np.isfinite(parameters).all():
        raise OverflowError

    hessian, curved = _factor_hessian(problem, factored, to_white, found)
    penalty = newton.objective.penalty
    gap_bound = found.gap_bound
    signs = None
    movable = np.ones(len(parameters), dtype=bool)
    if penalty.has_l1:
        signs, movable = lasso.subgradient(penalty, found.gradient, found.position)
        gap_bound = lasso.allow_for_damping(gap_bound, hessian, found.position)
    escape = found.escape
    if escape is not None and isinstance(coordinates, Whitened):
        escape = coordinates.to_standardized(escape)
    # Writing the parameters as floats moves each p a little, and costs that times the curvature.
    curvature = problem.family.largest_hessian
    curvature = curvature or float(np.sum((hessian.root / hessian.balance) ** 2, axis=0).max())
    return Optimum(
        parameters=parameters,
        found_by="newton",
        standardized=standardized,
        scaled_cost=found.mean_loss + float(penalty.value(found.position)),
        scaled_loss=found.mean_loss,
        scaled_constant_cost=problem.constant_cost,
        scaled_gap_bound=gap_bound + curvature * standardized.rounding(parameters) ** 2 / 2,
        hessian=hessian,
        ties=find_ties(hessian, curved, movable),
        subgradient=signs,
        escape=escape,
    )


def _factor_hessian(
    problem: "Problem", factored: Factorization, to_white: Array, found: _Result
) -> tuple[Factorization, Mask]:
    """Return the Hessian at the optimum, and along which rows of its root the loss curves.

    The other rows, and all of them if there is no optimum, get the most curvature that the loss
    can have, so that runs still have coordinates to move in.
    """
    control.check(CUBE_SECONDS * factored.rank**3)
    curvatures, axes = np.linalg.eigh(to_white.T @ found.hessian @ to_white)
    curved = curvatures > FLAT * curvatures.max(initial=0.0)
    measured = curved & (found.escape is None)
    hessian = factored.reshaped(
        axes, np.where(measured, curvatures, problem.family.largest_hessian or 1.0)
    )
    return hessian, curved | (found.escape is not None)


class _Newton:
    """Newton's method on one problem.

    `to_white` has the directions, in these coordinates, in which the Hessian of least squares is
    the identity. Steps stay within them.
    """

    def __init__(
        self, problem: "Problem", coordinates: Coordinates, to_white: Array, constant_cost: float
    ) -> None:
        self._problem = problem
        self._to_white = to_white
        self._constant_cost = constant_cost
        self._is_large = problem.data.rows * problem.data.matrix.width >= LARGE_CELLS
        self.objective = Objective(problem, coordinates, copies_rows=not self._is_large)

    def run(self, position: Array, most_steps: int, settled_move: float) -> _Result:
        """Take steps until one moves no linear predictor further than `settled_move`."""
        penalty = self.objective.penalty
        unseen = UNSEEN_DECREASE * self._constant_cost
        last_decrease = np.inf
        for _ in range(most_steps):
            gradient, hessian = self.objective.derivatives(position)
            target, solved = self._model_solver(hessian)(position, gradient)
            decrease = lasso.promised_decrease(penalty, gradient, position, target)
            line = self.objective.line(position, target - position)
            reach, is_short, perfect_rows = line.blocks.reduce(self._judge, each(max, and_, add))

            if not penalty and perfect_rows == self._problem.data.observations:
                return _Result(position, gradient, hessian, mean_loss=0.0, escape=position)
            if not penalty and decrease < unseen and self._only_escapes(line, reach, decrease):
                loss = line.mean_loss(0.0)
                return _Result(position, gradient, hessian, loss, escape=target - position)

            stalled = last_decrease / 2 <= decrease < unseen
            if is_short and (reach <= settled_move or stalled):
                gap_bound = decrease if solved else np.nan
                return _Result(target, gradient, hessian, line.mean_loss(1.0), gap_bound)
            if not is_short:
                position = self._search(line, position, target, decrease)
            elif self._is_large and settled_move == SETTLED_MOVE:
                position = self._reuse(hessian, target, decrease)[0]
            else:
                position = target
            last_decrease = decrease
        loss = float(self.objective.mean_loss(position))
        return _Result(position, gradient, hessian, loss)

    def start(self) -> Array:
        """Return the best constant or, for long data, a far better start that is found cheaply.

        That is the optimum of a sample of the rows, improved by steps with the sample's Hessian.
        """
        data = self._problem.data
        origin = np.zeros(self.objective.width)
        if not self._is_large or data.rows < 20 * SAMPLE_EVERY * data.matrix.width:
            return origin
        rows = np.arange(0, data.rows - SAMPLE_EVERY, SAMPLE_EVERY)
        rows += np.random.default_rng(0).integers(SAMPLE_EVERY, size=len(rows))
        if data.weights is not None and not data.weights[rows].any():
            return origin
        sample = _Newton(
            self._problem.on(data.take(rows)),
            self.objective.coordinates,
            self._to_white,
            self._constant_cost,
        )
        found = sample.run(origin, SAMPLE_STEPS, SAMPLE_MOVE)
        hessian = self._less_sampling_error(found.hessian, sample.objective.problem.data)
        position, settled = self._reuse(hessian, found.position, np.inf)
        if settled or self.objective.cost(position) < self._constant_cost:
            return position
        return origin

    def _less_sampling_error(self, hessian: Array, sample: Data) -> Array:
        """Improve a sample's Hessian, with the Gram matrix as a control variate.

        The Gram matrix of all rows is known, so the error of the sample's is too. The Hessian
        shares most of that error, times the mean curvature of the loss.
        """
        coordinates = self.objective.coordinates
        whole = self._problem.moments.gram
        if whole is None or isinstance(coordinates, Whitened):
            return hessian

        def gram_of(block: Data) -> Array:
            return coordinates.convert(block).matrix.gram(block.weigh(np.ones(block.rows)))

        gram = sample.blocks.reduce(gram_of) / sample.rows
        mean_curvature = (hessian.trace() - self.objective.penalty.l2.sum()) / gram.trace()
        improved: Array = hessian + mean_curvature * (whole[:-1, :-1] - gram)
        if np.isfinite(improved).all() and np.linalg.eigvalsh(improved)[0] > 0:
            return improved
        return hessian

    def _reuse(self, hessian: Array, position: Array, last_decrease: float) -> tuple[Array, bool]:
        """Take steps with an earlier Hessian for as long as each is much shorter than the last.

        Such a step needs only a gradient, which is summed on the rows as they are. Returns the
        last position that was an improvement, and whether the steps have become negligible.
        """
        coordinates = self.objective.coordinates
        unconverted = Objective(
            self._problem, Coordinates(len(self._problem.penalty.l2)), copies_rows=False
        )
        model_minimum = self._model_solver(hessian)
        best = position
        while True:
            gradient = unconverted.gradient(coordinates.to_user(position))
            gradient = coordinates.gradients_from_user(gradient)
            if not np.isfinite(gradient).all():
                return best, False
            target = model_minimum(position, gradient)[0]
            decrease = lasso.promised_decrease(self.objective.penalty, gradient, position, target)
            if not decrease < last_decrease / 16:
                return (position if decrease < last_decrease else best), False
            # The next decrease will be about this one times the factor by which this one fell.
            if decrease * decrease < 0.01 * SETTLED_MOVE**2 * last_decrease < np.inf:
                return target, True
            best = position
            position = target
            last_decrease = decrease

    def _model_solver(self, hessian: Array) -> Callable[[Array, Array], tuple[Array, bool]]:
        """Return the function from a position and its gradient to the quadratic model's minimum.

        That function also returns whether the point is proved to be the minimum.
        """
        control.check(CUBE_SECONDS * len(hessian) ** 3)
        penalty = self.objective.penalty
        if penalty.has_l1:
            damped = hessian + DAMPING * np.eye(len(hessian))
            return lambda position, gradient: lasso.minimize(damped, gradient, position, penalty.l1)
        curvatures, axes = np.linalg.eigh(self._to_white.T @ hessian @ self._to_white)
        axes = self._to_white @ axes
        least = DAMPING * curvatures.max(initial=0.0) or DAMPING
        curvatures = np.maximum(curvatures, least)
        return lambda position, gradient: (position - axes @ (gradient @ axes / curvatures), True)

    def _judge(self, block: Data) -> tuple[float, bool, int]:
        """Return a step's furthest move in a block of its `Line`, whether it is short there, and
        how many rows are already on the side of zero on which their loss vanishes."""
        family = self.objective.family
        p, move = block.matrix.columns()
        reach = float(max(move.max(), -move.min()))
        perfect_rows = np.count_nonzero(block.weigh(p * family.escape(block.y)) > 0)
        return reach, family.is_short(p, block.y, move), int(perfect_rows)

    def _only_escapes(self, line: Line, reach: float, decrease: float) -> bool:
        """Return whether a step heads for infinity.

        It does if it moves only rows whose loss vanishes there, and they give most of its decrease.
        """
        if not reach > 0.1:
            return False
        family = self.objective.family

        def of_moving_rows(block: Data) -> tuple[bool, float, float]:
            p, move = block.matrix.columns()
            moving = np.abs(move) > 1e-3
            gradients = np.where(moving, family.gradient(p, block.y), 0.0)
            can_escape = bool(family.escape(block.y)[moving].all())
            return can_escape, np.abs(gradients).max(), -block.weigh(gradients * move).sum()

        can_escape, steepest, gain = line.blocks.reduce(of_moving_rows, each(and_, max, add))
        vanishing = can_escape and steepest < 2e-3 * self._constant_cost
        return bool(vanishing and gain / line.blocks.rows > decrease / 2)

    def _search(self, line: Line, position: Array, target: Array, decrease: float) -> Array:
        """Return the best point on the way to the model's minimum, or a little beyond it.

        Up to that minimum the lasso term lies under its chord, which stands in for it.
        """
        penalty = self.objective.penalty
        chord = penalty.lasso_change(position, target)

        def derivatives(step: float) -> tuple[float, float]:
            slope, curvature = line.derivatives(step)
            return slope + chord, curvature

        longest = 1.0 if penalty.has_l1 else LONGEST_STEP
        step = line_search.exact(derivatives, 1.0, decrease / 100, longest).step
        if step == 1:
            return target  # Its zeros are exact.
        return position + step * (target - position)
