"""The problem as given: features, target, weights, loss and penalties, in the user's units."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from typing import TypeVar

import numpy as np

from downslope import control
from downslope.caching import cached_property
from downslope.solvers.arrays import Array, Indices
from downslope.solvers.losses import Loss

CHUNK_CELLS = 2**16
MIN_CHUNK_ROWS = 2048
HALVED_WORK, ROW_WORK = 2**21, 16

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Design:
    blocks: tuple[Array, ...]
    """Arrays of shape (rows, k) that side by side are the features. They may be mapped files, so are never joined."""
    y: Array
    weights: Array | None = None
    """Scaled to mean 1."""
    intercept: bool = True
    l2: float = 0.0
    powers: tuple[int, ...] = ()
    """For a polynomial design, each feature's exponent. The powers of one column are adjacent and ascending."""
    offsets: Array | None = None
    """(features,): what was subtracted from each, in its own spreads, after it had been rounded at that size."""
    loss: Loss = field(default_factory=Loss)
    l1: float = 0.0
    mean_weight: float = 1.0
    """Of the weights as they were given."""

    @property
    def least_squares(self) -> bool:
        return self.loss.name == "squared" and not self.l1

    @property
    def rows(self) -> int:
        return len(self.y)

    @cached_property
    def features(self) -> int:
        return sum(block.shape[1] for block in self.blocks)

    @property
    def parameters(self) -> int:
        return self.features + self.intercept

    @property
    def chunk_rows(self) -> int:
        return max(MIN_CHUNK_ROWS, CHUNK_CELLS // (self.features + 2))

    def weighted(self, weights: Array | None) -> "Design":
        if weights is None:
            return self
        relative = weights / weights.max()
        mean = relative.mean()
        return replace(
            self,
            weights=relative / mean,
            mean_weight=self.mean_weight * float(weights.max() * mean),
        )

    def mean(self, terms: Array) -> float:
        """Weighted, over the rows. A row of weight 0 does not count even if its term has overflowed."""
        return float(
            np.mean(
                terms
                if self.weights is None
                else np.where(self.weights > 0, terms * self.weights, 0.0)
            )
        )

    def take(self, rows: Indices) -> "Design":
        subset = replace(self, blocks=tuple(block[rows] for block in self.blocks), y=self.y[rows])
        return subset.weighted(None if self.weights is None else self.weights[rows])

    @cached_property
    def halves(self) -> tuple[range, ...]:
        """All the rows or, if a pass over them is worth a second thread, each half of them."""
        if self.rows * (self.features + ROW_WORK) < HALVED_WORK or self.rows < 2 * MIN_CHUNK_ROWS:
            return (range(self.rows),)
        return range(self.rows // 2), range(self.rows // 2, self.rows)

    def by_halves(self, work: Callable[[range], T]) -> list[T]:
        if len(self.halves) == 1:
            return [work(self.halves[0])]
        with ThreadPoolExecutor(1, "downslope-half") as pool:
            second = pool.submit(
                copy_context().run, work, self.halves[1]
            )  # The context holds numpy's error settings.
            return [work(self.halves[0]), second.result()]

    def row_mean(self, terms: Callable[[range], Iterable[Array]]) -> Array:
        """Of the sums that `terms` gives for the rows of a half, a few at a time."""
        mean: Array = reduce(add, self.by_halves(lambda half: reduce(add, terms(half)))) / self.rows
        return mean

    def columns(self, rows: slice, shift: Array | None = None, out: Array | None = None) -> Array:
        """The columns [1, x - shift, y - shift] of these rows, transposed: shape (features + 2, rows)."""
        sources = [block[rows].T for block in self.blocks] + [self.y[None, rows]]
        out = np.empty((self.features + 2, sources[-1].size)) if out is None else out
        out[0] = 1.0
        offset = 0
        for source in sources:
            span = slice(offset, offset + len(source))
            np.subtract(source, 0.0 if shift is None else shift[span, None], out=out[1:][span])
            offset = span.stop
        return out

    def spans(self, size: int | None = None, within: range | None = None) -> Iterator[slice]:
        size, within = size or self.chunk_rows, within or range(self.rows)
        for start in within[::size]:
            control.check()
            yield slice(start, min(start + size, within.stop))

    def chunks(
        self, shift: Array | None = None, factor: Array | None = None, within: range | None = None
    ) -> Iterator[Array]:
        """√weight · [1, (x - shift) · factor, (y - shift) · factor] in cache-sized pieces that share one buffer."""
        buffer = None
        for span in self.spans(within=within):
            fits = buffer is not None and buffer.shape[1] == span.stop - span.start
            buffer = self.columns(span, shift, buffer if fits else None)
            if factor is not None:
                buffer[1:] *= factor[:, None]
            if self.weights is not None:
                buffer *= np.sqrt(self.weights[span])
            yield buffer

    def predict(self, parameters: Array, rows: slice = slice(None)) -> Array:
        """The model's values on these rows: parameters of shape (..., parameters) give (..., rows)."""
        offset = int(self.intercept)
        values: Array = parameters[..., :offset].sum(axis=-1, keepdims=True)
        for block in self.blocks:
            part = parameters[..., offset : offset + block.shape[1]] @ block[rows].T
            values, offset = np.add(part, values, out=part), offset + block.shape[1]
        return values

    def mean_errors(self, parameters: Array, unit: float) -> Array:
        """Weighted mean squared and mean absolute error of (runs, parameters), with errors counted in `unit`s."""

        def sums(half: range) -> Iterator[Array]:
            for span in self.spans(max(MIN_CHUNK_ROWS, CHUNK_CELLS // len(parameters)), half):
                errors = self.predict(parameters, span)
                errors -= self.y[span]
                errors *= 1 / unit
                np.abs(errors, out=errors)
                weighted = errors if self.weights is None else errors * self.weights[span]
                yield np.array([np.vecdot(weighted, errors), weighted.sum(axis=1)])

        return self.row_mean(sums)
