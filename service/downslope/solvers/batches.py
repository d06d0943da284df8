"""Which rows each step uses. The index `rows`, which names no row, pads a short batch."""

from collections.abc import Hashable
from dataclasses import dataclass
from math import log

import numpy as np

from downslope import control
from downslope.caching import cached_property
from downslope.solvers.arrays import Array, Indices

USUAL_BATCH_SIZE = 64
SKIPPED_AT_ONCE = 2**24


@dataclass(frozen=True, eq=False)
class Batching:
    rows: int
    size: int
    shuffle: bool = True
    seed: int = 0
    order: Indices | None = None
    """Row indices to consume in the place of shuffled epochs."""
    cuts: Indices | None = None
    """Where in `order` each batch starts, and where the last ends, if that is given. `size` is then the longest."""

    @property
    def full(self) -> bool:
        return self.size == self.rows and self.order is None

    @property
    def shuffled(self) -> bool:
        return self.shuffle and self.order is None and not self.full

    @property
    def key(self) -> Hashable:
        """Equal for runs that use the same batches."""
        given = (indices.tobytes() for indices in (self.order, self.cuts) if indices is not None)
        return self.size, self.shuffle, self.seed, *given

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.rows // self.size)

    @property
    def last_size(self) -> int:
        return self.rows - (self.steps_per_epoch - 1) * self.size

    @property
    def order_steps(self) -> int:
        """How long `order` lasts."""
        return len(self._bounds) - 1

    @property
    def recut(self) -> bool:
        """Whether `order` was cut at the ends of epochs, and so not every `size` rows."""
        return (
            self.order is not None
            and self.cuts is None
            and bool((self._bounds[:-1] % self.size).any())
        )

    @cached_property
    def _bounds(self) -> Indices:
        """Where in `order` each batch starts, and where the last ends.

        An order that goes through the rows once per epoch comes from a program that works in epochs, so each of its
        epochs ends with a short batch. Any other order is cut every `size` rows.
        """
        assert self.order is not None
        if self.cuts is not None:
            return self.cuts
        length = len(self.order)
        by_epoch = np.sort(np.arange(length) // self.rows * self.rows + self.order)
        period = length if (by_epoch[1:] == by_epoch[:-1]).any() else min(self.rows, length)
        starts = np.add.outer(np.arange(0, length, period), np.arange(0, period, self.size))
        return np.append(starts[starts < length], length)

    def sizes(self, steps: int | Indices) -> Indices:
        """The rows in each of these steps, counted from 0."""
        if self.order is None:
            return np.asarray(
                np.minimum(self.size, self.rows - steps % self.steps_per_epoch * self.size)
            )
        return np.asarray(
            self._bounds[steps % self.order_steps + 1] - self._bounds[steps % self.order_steps]
        )

    def unshuffled(self, steps: Indices) -> Indices:
        """The batches (steps, size) of a run that shuffles nothing. They repeat once they are used up."""
        if self.order is None:
            places: Indices = (steps % self.steps_per_epoch * self.size)[:, None] + np.arange(
                self.size
            )
            return np.minimum(places, self.rows, out=places)
        steps = steps % self.order_steps
        places = self._bounds[steps, None] + np.arange(self.size)
        return np.where(
            places < self._bounds[steps + 1, None], self.order.take(places, mode="clip"), self.rows
        )


class BatchStream:
    """An endless sequence of batches, which does not depend on how many are taken or skipped at a time."""

    def __init__(self, batching: Batching) -> None:
        self._batching = batching
        self._random = np.random.SFC64(batching.seed)
        self._pending: Indices = np.empty((0, batching.size), dtype=np.int64)
        self._step = 0

    @cached_property
    def _rows(self) -> Indices:
        return np.arange(self._batching.rows)

    def take(self, steps: int) -> Indices:
        self._step += steps
        if not self._batching.shuffled:
            return self._batching.unshuffled(np.arange(self._step - steps, self._step))
        taken, self._pending = self._pending[:steps], self._pending[steps:]
        missing = steps - len(taken)
        if not missing:
            return taken
        fresh = self._epochs(-(-missing // self._batching.steps_per_epoch))
        self._pending = fresh[missing:]
        return np.concatenate([taken, fresh[:missing]]) if len(taken) else fresh[:missing]

    def skip_to(self, step: int) -> None:
        """The epochs in between cost only their random keys, which the generator cannot jump over."""
        batching, ahead = self._batching, step - self._step - len(self._pending)
        if batching.shuffled and ahead > 0:
            epochs, within = divmod(ahead, batching.steps_per_epoch)
            for left in range(epochs * batching.rows, 0, -SKIPPED_AT_ONCE):
                control.check()
                self._random.random_raw(min(left, SKIPPED_AT_ONCE), output=False)
            self._pending = self._epochs(1)[within:]
        else:
            self._pending = self._pending[step - self._step :]
        self._step = step

    def _epochs(self, count: int) -> Indices:
        """Sort random keys whose low bits hold the row: a vectorised sort beats swapping rows one at a time."""
        rows, size = self._batching.rows, self._batching.size
        keys = np.asarray(self._random.random_raw((count, rows))).view(np.int64)
        keys <<= rows.bit_length()
        keys |= self._rows
        keys.sort(axis=1)
        keys &= (1 << rows.bit_length()) - 1
        if missing := -rows % size:
            keys = np.hstack([keys, np.full((count, missing), rows)])
        return keys.reshape(-1, size)


def shares(batches: Indices, rows: int) -> Array:
    """One over the true size of each batch in (..., size)."""
    result = np.full(batches.shape[:-1], 1 / batches.shape[-1])
    if batches.shape[-1] > 1:
        short = batches[..., -1] == rows
        result[short] = 1 / np.count_nonzero(batches[short] != rows, axis=-1)
    return result


def even_batch_size(rows: int, near: int = USUAL_BATCH_SIZE) -> int:
    """A size near this one that leaves the last batch nearly full, since a short one overweights its rows.

    >>> even_batch_size(129), even_batch_size(640), even_batch_size(50)
    (43, 64, 50)
    >>> even_batch_size(20_000_000, 15_000_000)
    10000000
    """
    if rows <= near:
        return rows

    def drawback(size: int) -> float:
        # The excess weight's variance, relative to the gap that counts as converged, against the distance from `near`.
        last = Batching(rows, size).last_size
        return (size - last) ** 2 / last / rows**2 / 1e-8 + abs(log(size / near))

    # The sizes next to this one, and those that divide the rows into about as many batches.
    nearby = range(-USUAL_BATCH_SIZE // 2, USUAL_BATCH_SIZE // 2 + 1)
    sizes = {near + shift for shift in nearby} | {
        -(-rows // max(2, rows // near + shift)) for shift in nearby
    }
    return min(
        sorted(size for size in sizes if near / 2 <= size <= 1.5 * near and size < rows),
        key=drawback,
    )
