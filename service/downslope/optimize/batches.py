"""Which rows each step uses.

Batches are arrays of row indices, of shape (steps, size). The index `rows`, which names no row,
pads a short batch.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from math import log

import numpy as np

from downslope import control
from downslope.arrays import Array, Indices
from downslope.caching import cached_property

USUAL_BATCH_SIZE = 64
SKIPPED_AT_ONCE = 2**24
"""Skipping this many random numbers takes a few tens of milliseconds."""


@dataclass(frozen=True, eq=False)
class Batching:
    """How a run goes through the rows."""

    rows: int
    size: int
    """The number of rows in a full batch."""
    shuffle: bool = True
    seed: int = 0
    order: Indices | None = None
    """The user's own row indices, which are used in the place of shuffled epochs."""
    cuts: Indices | None = None
    """If the user also gave the batches, where each starts in `order`, and where the last ends."""

    @property
    def full(self) -> bool:
        """Whether every step uses all rows."""
        return self.size == self.rows and self.order is None

    @property
    def shuffled(self) -> bool:
        return self.shuffle and self.order is None and not self.full

    @property
    def key(self) -> Hashable:
        """A value that is equal for runs that use the same batches."""
        given = (indices.tobytes() for indices in (self.order, self.cuts) if indices is not None)
        return self.size, self.shuffle, self.seed, *given

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.rows // self.size)

    @property
    def last_size(self) -> int:
        """The number of rows in an epoch's last batch."""
        return self.rows - (self.steps_per_epoch - 1) * self.size

    @property
    def order_steps(self) -> int:
        """The number of steps for which `order` lasts."""
        return len(self._bounds) - 1

    @property
    def recut(self) -> bool:
        """Whether `order` was also cut at the ends of epochs, and so not every `size` rows."""
        if self.order is None or self.cuts is not None:
            return False
        return bool((self._bounds[:-1] % self.size).any())

    @cached_property
    def _bounds(self) -> Indices:
        """Where each batch starts in `order`, and where the last ends.

        An order that goes through the rows once in each epoch comes from a program that works in
        epochs, so each of its epochs ends with a short batch. Any other is cut every `size` rows.
        """
        assert self.order is not None
        if self.cuts is not None:
            return self.cuts
        length = len(self.order)
        by_epoch = np.sort(np.arange(length) // self.rows * self.rows + self.order)
        period = min(self.rows, length)
        if (by_epoch[1:] == by_epoch[:-1]).any():  # Some row comes twice within an epoch.
            period = length
        starts = np.add.outer(np.arange(0, length, period), np.arange(0, period, self.size))
        return np.append(starts[starts < length], length)

    def sizes(self, steps: int | Indices) -> Indices:
        """Return the number of rows in each of these steps, which count from 0."""
        if self.order is None:
            rows_left = self.rows - steps % self.steps_per_epoch * self.size
            return np.asarray(np.minimum(self.size, rows_left))
        steps = steps % self.order_steps
        return np.asarray(self._bounds[steps + 1] - self._bounds[steps])

    def unshuffled(self, steps: Indices) -> Indices:
        """Return the batches of a run that shuffles nothing. They repeat once they are used up."""
        if self.order is None:
            starts = steps % self.steps_per_epoch * self.size
            rows: Indices = starts[:, None] + np.arange(self.size)
            return np.minimum(rows, self.rows, out=rows)
        steps = steps % self.order_steps
        places = self._bounds[steps, None] + np.arange(self.size)
        in_batch = places < self._bounds[steps + 1, None]
        return np.where(in_batch, self.order.take(places, mode="clip"), self.rows)


class BatchStream:
    """An endless sequence of batches, which is the same however many are taken at a time."""

    def __init__(self, batching: Batching) -> None:
        self._batching = batching
        self._random = np.random.SFC64(batching.seed)
        self._pending: Indices = np.empty((0, batching.size), dtype=np.int64)
        self._step = 0

    @cached_property
    def _rows(self) -> Indices:
        return np.arange(self._batching.rows)

    def take(self, steps: int) -> Indices:
        """Return the batches of this many further steps."""
        self._step += steps
        if not self._batching.shuffled:
            return self._batching.unshuffled(np.arange(self._step - steps, self._step))
        taken = self._pending[:steps]
        self._pending = self._pending[steps:]
        missing = steps - len(taken)
        if not missing:
            return taken
        fresh = self._shuffle(epochs=-(-missing // self._batching.steps_per_epoch))
        self._pending = fresh[missing:]
        if not len(taken):
            return fresh[:missing]
        return np.concatenate([taken, fresh[:missing]])

    def skip_to(self, step: int) -> None:
        """Go on from a later step. The epochs in between cost only their random numbers."""
        batching = self._batching
        unshuffled_steps = step - self._step - len(self._pending)
        if batching.shuffled and unshuffled_steps > 0:
            epochs, within = divmod(unshuffled_steps, batching.steps_per_epoch)
            for left in range(epochs * batching.rows, 0, -SKIPPED_AT_ONCE):
                control.check()
                self._random.random_raw(min(left, SKIPPED_AT_ONCE), output=False)
            self._pending = self._shuffle(epochs=1)[within:]
        else:
            self._pending = self._pending[step - self._step :]
        self._step = step

    def _shuffle(self, epochs: int) -> Indices:
        """Return the batches of some epochs.

        Random keys, whose low bits hold the row, are sorted. numpy's vectorised sort is quicker
        than a shuffle that swaps rows one at a time.
        """
        rows = self._batching.rows
        keys = np.asarray(self._random.random_raw((epochs, rows))).view(np.int64)
        keys <<= rows.bit_length()
        keys |= self._rows
        keys.sort(axis=1)
        keys &= (1 << rows.bit_length()) - 1
        padding = -rows % self._batching.size
        if padding:
            keys = np.hstack([keys, np.full((epochs, padding), rows)])
        return keys.reshape(-1, self._batching.size)


def shares(batches: Indices, rows: int) -> Array:
    """Return one over the number of real rows in each batch, from shape (..., size) to (...)."""
    result = np.full(batches.shape[:-1], 1 / batches.shape[-1])
    if batches.shape[-1] > 1:
        short = batches[..., -1] == rows
        result[short] = 1 / np.count_nonzero(batches[short] != rows, axis=-1)
    return result


def even_batch_size(rows: int, near: int = USUAL_BATCH_SIZE) -> int:
    """Return a batch size near this one that leaves the last batch nearly full.

    A short last batch counts as much as a full one, and so overweights its rows.

    >>> even_batch_size(129), even_batch_size(640), even_batch_size(50)
    (43, 64, 50)
    >>> even_batch_size(20_000_000, 15_000_000)
    10000000
    """
    if rows <= near:
        return rows

    def drawback(size: int) -> float:
        """Add the distance from `near` to the gap, in units of 1e-8, that the last batch causes."""
        last = Batching(rows, size).last_size
        return (size - last) ** 2 / last / rows**2 / 1e-8 + abs(log(size / near))

    shifts = range(-USUAL_BATCH_SIZE // 2, USUAL_BATCH_SIZE // 2 + 1)
    neighbours = {near + shift for shift in shifts}
    dividing = {-(-rows // max(2, rows // near + shift)) for shift in shifts}
    sizes = [size for size in neighbours | dividing if near / 2 <= size <= 1.5 * near]
    return min(sorted(size for size in sizes if size < rows), key=drawback)
