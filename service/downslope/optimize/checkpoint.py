"""Saving runs on their way, so that another process can take them on to the same result."""

import io
import time
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from downslope.optimize.engines import Resumption
from downslope.optimize.history import Columns
from downslope.optimize.monitor import Monitor

LAYOUT = 4
"""Raise this with any change to what is saved, or to how engines cut their stretches. A run whose
checkpoint has another layout starts again."""


class CheckpointStore(Protocol):
    """The place for one request's checkpoint. It returns only bytes that were saved whole."""

    @property
    def every_seconds(self) -> float: ...

    def load(self) -> bytes | None: ...

    def save(self, data: bytes) -> None: ...


class Checkpoints:
    """Saves and restores the monitors of some runs, and where their engines had got to.

    A checkpoint is an .npz file of plain arrays. A monitor's are named `RUN/NAME`, and those of its
    engine `RUN/carry/SLOT`. `engines` describes the engines, which must be the same on restoring.
    """

    def __init__(
        self, store: CheckpointStore, monitors: Sequence[Monitor], engines: Sequence[str]
    ) -> None:
        self._store = store
        self._monitors = monitors
        self._layout = np.array([str(LAYOUT), *engines])
        self._due = time.monotonic() + store.every_seconds

    def restore(self) -> dict[int, Resumption]:
        """Put the monitors back, and return where each run that had begun goes on."""
        data = self._store.load()
        if data is None:
            return {}
        runs: dict[int, Columns] = {}
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            if not np.array_equal(arrays["layout"], self._layout):
                return {}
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
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, **arrays)
        self._store.save(file.getvalue())
        self._due = time.monotonic() + self._store.every_seconds
