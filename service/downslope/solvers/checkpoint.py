"""Saving runs on their way, so that another process can take them on to the same result."""

import io
import time
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from downslope.solvers.history import Columns
from downslope.solvers.monitor import Monitor
from downslope.solvers.stretch import Resumption

LAYOUT = 3
"""Raise it with any change to what is saved, or to how engines cut their stretches. Runs then start again."""


class CheckpointStore(Protocol):
    """For one request. It answers for the bytes being whole."""

    @property
    def every_seconds(self) -> float: ...

    def load(self) -> bytes | None: ...

    def save(self, data: bytes) -> None: ...


class Checkpoints:
    """A checkpoint is an .npz of plain arrays, named `run/name` for a monitor's and `run/carry/k` for its engine's."""

    def __init__(
        self, store: CheckpointStore, monitors: Sequence[Monitor], engines: Sequence[str]
    ) -> None:
        self._store, self._monitors = store, monitors
        self._layout = np.array([str(LAYOUT), *engines])
        self._due = time.monotonic() + store.every_seconds

    def restore(self) -> dict[int, Resumption]:
        """Put the monitors back, and say where each run that had begun goes on."""
        if (data := self._store.load()) is None:
            return {}
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            if not np.array_equal(arrays["layout"], self._layout):
                return {}
            runs: dict[int, Columns] = {}
            for key in arrays.files[1:]:
                run, _, name = key.partition("/")
                runs.setdefault(int(run), {})[name] = arrays[key]
        resumed = {}
        for index, saved in runs.items():
            carry = tuple(saved.pop(name)[()] for name in list(saved) if name.startswith("carry/"))
            resumed[index] = Resumption(int(saved.pop("next_step")), carry)
            self._monitors[index].restore(saved)
        return resumed

    def save_if_due(self, reached: dict[int, Resumption]) -> None:
        if time.monotonic() < self._due:
            return
        arrays: Columns = {"layout": self._layout}
        for index, place in reached.items():
            carry = {f"carry/{slot}": np.asarray(value) for slot, value in enumerate(place.carry)}
            saved = self._monitors[index].saved() | carry | {"next_step": np.array(place.step)}
            arrays |= {f"{index}/{name}": values for name, values in saved.items()}
        np.savez(data := io.BytesIO(), allow_pickle=False, **arrays)
        self._store.save(data.getvalue())
        self._due = time.monotonic() + self._store.every_seconds
