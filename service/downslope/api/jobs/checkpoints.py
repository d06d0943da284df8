"""A job's checkpoints, in the form in which the solvers save and load them."""

import struct
import time
from contextlib import suppress

from downslope.api.store.jobs import JobStore
from downslope.errors import DownslopeError

RUN_TO_SAVE = 20
"""However slow the disk, a job runs at least this many times as long as it spends saving."""
_SECONDS = struct.Struct("<d")


class JobCheckpoints:
    """One attempt's checkpoints. Each holds the seconds run so far, then the solvers' state."""

    def __init__(self, store: JobStore, stem: str, attempt: int, every_seconds: float) -> None:
        self._store = store
        self._stem = stem
        self._attempt = attempt
        self._shortest_interval = self.every_seconds = every_seconds
        self.began = time.monotonic()
        """When the job would have begun, had it never been interrupted."""
        self._state = store.checkpoint(stem, attempt)
        if self._state:
            self.began -= _SECONDS.unpack_from(self._state)[0]
            self._state = self._state[_SECONDS.size :]

    def load(self) -> bytes | None:
        """Return the state that an earlier attempt saved, and let go of its memory."""
        state = self._state
        self._state = None
        return state

    def save(self, data: bytes) -> None:
        now = time.monotonic()
        with suppress(DownslopeError):  # A job that cannot save is better off going on.
            seconds = _SECONDS.pack(now - self.began)
            self._store.add_checkpoint(self._stem, self._attempt, seconds, data)
            self._store.drop_checkpoints(self._stem, self._attempt - 1)
        self.every_seconds = max(self._shortest_interval, RUN_TO_SAVE * (time.monotonic() - now))
