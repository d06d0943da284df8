"""The rows of a problem, and `reduce`, the one way to make a pass over them."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from downslope import control
from downslope.arrays import Array, Indices, Mask
from downslope.caching import cached_property
from downslope.glm.matrix import Matrix
from downslope.threads import in_parallel

T = TypeVar("T")

BLOCK_CELLS = 2**19
"""A block of this many numbers stays in the cache. With an eighth of them, threads spent so long
waiting for the interpreter between calls of numpy that a pass took half as long again."""
FEWEST_BLOCK_ROWS = 2048
"""With fewer rows, BLAS sums a wide block's Gram matrix well below its full speed."""
TASK_CELLS = 2**20
"""A pass over fewer cells than this takes under a millisecond, and is not worth another thread."""
ROW_CELLS = 16
"""Evaluating a loss for one row takes about as long as reading this many cells."""
MOST_TASKS = 64


@dataclass(frozen=True, eq=False)
class Data:
    """Rows in memory: all those of a problem, or one block of them."""

    matrix: Matrix
    y: Array
    weights: Array | None = None
    """The rows' weights, scaled so that their mean over the whole data is 1."""
    offset: float = 0.0
    """A constant that is added to every row's linear predictor."""
    mean_weight: float = 1.0
    """The mean of the weights as the user gave them."""
    first_row: int = 0
    """Where a block begins in the whole data."""

    @property
    def rows(self) -> int:
        return len(self.y)

    @property
    def observations(self) -> int:
        """The number of rows whose weight is not zero."""
        if self.weights is None:
            return self.rows
        return int(np.count_nonzero(self.weights))

    @property
    def counted(self) -> Mask | bool:
        """The rows whose weight is not zero, or True if that is all of them."""
        if self.weights is None or self.weights.all():
            return True
        return self.weights > 0

    @property
    def is_wide(self) -> bool:
        """Whether there are more parameters than rows. Solvers then work in the rows' space."""
        return self.matrix.width > self.rows

    @property
    def span(self) -> slice:
        """The place of a block's rows in the whole data."""
        return slice(self.first_row, self.first_row + self.rows)

    def with_weights(self, weights: Array | None) -> "Data":
        """Return the same rows with these weights, which may be on any scale."""
        if weights is None:
            return self
        largest = weights.max()
        relative = weights / largest
        mean = relative.mean()
        mean_weight = self.mean_weight * float(largest * mean)
        return replace(self, weights=relative / mean, mean_weight=mean_weight)

    def take(self, rows: Indices | Mask) -> "Data":
        """Return some rows as data of their own, with their weights scaled to mean 1 again."""
        subset = Data(self.matrix.take(rows), self.y[rows], None, self.offset, self.mean_weight)
        if self.weights is None:
            return subset
        return subset.with_weights(self.weights[rows])

    def split(self, count: int) -> list["Data"]:
        """Cut the rows into this many blocks of nearly equal size, which are views."""
        if count == 1:
            return [self]
        edges = [self.rows * index // count for index in range(count + 1)]
        return [self._block(slice(start, stop)) for start, stop in pairwise(edges)]

    def _block(self, rows: slice) -> "Data":
        weights = self.weights
        if weights is not None:
            weights = weights[rows]
        first_row = self.first_row + rows.start
        matrix = self.matrix.take(rows)
        return Data(matrix, self.y[rows], weights, self.offset, self.mean_weight, first_row)

    def predictor(self, parameters: Array) -> Array:
        """Return each row's linear predictor, from parameters (..., width) to (..., rows)."""
        predictor = self.matrix.times(parameters)
        if self.offset:
            predictor += self.offset
        return predictor

    def weigh(self, values: Array) -> Array:
        """Multiply each row's value by its weight. A weight of 0 gives 0 even for an infinity."""
        if self.weights is None:
            return values
        return np.where(self.weights > 0, values * self.weights, 0.0)

    def weigh_columns(self, columns: Array) -> Array:
        """Multiply an array (k, rows) by the roots of the weights, in place, and return it."""
        if self.weights is not None:
            columns *= np.sqrt(self.weights)
        return columns

    @cached_property
    def blocks(self) -> "Blocks":
        """The rows cut into blocks, by their number and width alone."""
        # A copy, because data that were their own block would stay until the next collection.
        whole = Data(self.matrix, self.y, self.weights, self.offset, self.mean_weight)
        if self.rows <= FEWEST_BLOCK_ROWS:
            return Blocks([[whole]], self.rows)
        width = self.matrix.width
        tasks = count_tasks(self.rows, width)
        block_rows = max(FEWEST_BLOCK_ROWS, BLOCK_CELLS // (width + ROW_CELLS))
        per_task = -(-self.rows // (tasks * block_rows))
        return Blocks([part.split(per_task) for part in whole.split(tasks)], self.rows)


@dataclass(frozen=True, eq=False)
class Blocks:
    """The rows as a sequence of blocks, each of which is `Data` that fit in the cache.

    >>> data = Data(Matrix((np.ones((5000, 1)),)), np.arange(5000.0))
    >>> float(data.blocks.reduce(lambda block: block.y.max(), max))
    4999.0
    """

    tasks: Sequence[Sequence[Data]]
    """The blocks in order, grouped into the tasks that one thread takes at a time."""
    rows: int
    convert: Callable[[Data], Data] | None = None
    """A function that is applied to each block on its way into a pass."""

    def reduce(
        self, function: Callable[[Data], T], combine: Callable[[T, T], T] = operator.add
    ) -> T:
        """Apply a function to every block, and combine the results, by default into their sum.

        The tasks run on all usable cores. Their results are combined in the order of the rows, so
        the answer is the same to the last bit for any number of cores.
        """

        def visit(block: Data) -> T:
            control.check()
            if self.convert:
                block = self.convert(block)
            return function(block)

        def run(task: Sequence[Data]) -> T:
            return functools.reduce(combine, map(visit, task))

        if len(self.tasks) == 1:
            return run(self.tasks[0])
        return functools.reduce(combine, in_parallel(run, self.tasks))

    def mean(self, values_of: Callable[[Data], Array]) -> Array:
        """Return the weighted mean of the values (..., rows) that the blocks give."""
        total = self.reduce(lambda block: block.weigh(values_of(block)).sum(axis=-1))
        return np.asarray(total / self.rows)

    def fill(self, out: Array, values_of: Callable[[Data], Array]) -> Array:
        """Write the values (..., rows) that each block gives into an array for all rows."""

        def write(block: Data) -> int:
            out[..., block.span] = values_of(block)
            return 0

        self.reduce(write)
        return out

    def converted(self, convert: Callable[[Data], Data]) -> "Blocks":
        """Return blocks that are converted anew in each pass, and so take no memory."""
        earlier = self.convert
        if earlier is None:
            return Blocks(self.tasks, self.rows, convert)
        return Blocks(self.tasks, self.rows, lambda block: convert(earlier(block)))

    def stored(self) -> "Blocks":
        """Convert the blocks now and keep them, which pays if many passes follow."""
        kept = iter(self.reduce(lambda block: [block]))
        return Blocks([[next(kept) for _ in task] for task in self.tasks], self.rows)


def count_tasks(rows: int, width: int) -> int:
    """Return how many threads can share a pass over data of this shape."""
    worthwhile = min(rows * (width + ROW_CELLS) // TASK_CELLS, MOST_TASKS)
    # A task's result can be a Gram matrix, which should be much smaller than the task's rows.
    possible = rows // max(FEWEST_BLOCK_ROWS, 4 * width)
    # A power of two spreads evenly over the usual numbers of cores.
    return 1 << (max(1, min(worthwhile, possible)).bit_length() - 1)


def each(*combiners: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Return a `combine` for tuples, which combines each member by its own function.

    >>> each(operator.add, max)((1, 5), (2, 3))
    (3, 5)
    """

    def combine(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
        members = zip(combiners, first, second, strict=True)
        return tuple(function(one, other) for function, one, other in members)

    return combine
