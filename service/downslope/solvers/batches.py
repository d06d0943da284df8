"""Which rows each step uses."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from downslope.solvers.arrays import Indices


@dataclass(frozen=True)
class Batching:
    rows: int
    size: int
    shuffle: bool = True
    seed: int = 0
    order: tuple[int, ...] | None = None
    """Row indices to consume in the place of shuffled epochs."""

    @property
    def full(self) -> bool:
        return self.size == self.rows and self.order is None

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.rows // self.size)

    @property
    def last_size(self) -> int:
        return self.rows - (self.steps_per_epoch - 1) * self.size

    @cached_property
    def cycle(self) -> Indices:
        """The batches, (steps, size), that repeat when nothing is shuffled.

        An `order` that goes through the rows once per epoch comes from a program that works in epochs, so each of its
        epochs ends with a short batch. Any other order is cut every `size` rows.
        """
        order = np.arange(self.rows) if self.order is None else np.array(self.order)
        by_epoch = np.sort(np.arange(len(order)) // self.rows * self.rows + order)
        if (by_epoch[1:] == by_epoch[:-1]).any():
            return self.cut(order[None])
        whole = len(order) // self.rows * self.rows
        return np.concatenate([self.cut(order[:whole].reshape(-1, self.rows)), self.cut(order[None, whole:])])

    def cut(self, epochs: Indices) -> Indices:
        """Cut each of (epochs, n) into batches. The index `rows`, which names no row, pads a short one."""
        missing = -epochs.shape[1] % self.size
        if missing:
            epochs = np.hstack([epochs, np.full((len(epochs), missing), self.rows)])
        return epochs.reshape(-1, self.size)


class BatchStream:
    """An endless sequence of batches, which does not depend on how many are taken at a time."""

    def __init__(self, batching: Batching) -> None:
        self._batching = batching
        self._random = np.random.SFC64(batching.seed)
        self._pending: Indices = np.empty((0, batching.size), dtype=np.int64)

    def take(self, steps: int) -> Indices:
        taken, self._pending = self._pending[:steps], self._pending[steps:]
        missing = steps - len(taken)
        if not missing:
            return taken
        batching = self._batching
        if batching.shuffle and batching.order is None:
            fresh = batching.cut(self._permutations(-(-missing // batching.steps_per_epoch)))
        else:
            fresh = np.tile(batching.cycle, (-(-missing // len(batching.cycle)), 1))
        self._pending = fresh[missing:]
        return np.concatenate([taken, fresh[:missing]]) if len(taken) else fresh[:missing]

    def _permutations(self, count: int) -> Indices:
        """Sort random keys whose low bits hold the row: a vectorised sort beats swapping rows one at a time."""
        rows = self._batching.rows
        keys = np.asarray(self._random.random_raw((count, rows))).view(np.int64)
        keys <<= rows.bit_length()
        keys |= np.arange(rows)
        keys.sort(axis=1)
        keys &= (1 << rows.bit_length()) - 1
        return keys
