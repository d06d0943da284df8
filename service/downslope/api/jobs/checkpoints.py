"""A job's checkpoints, as the solvers see them."""

import struct
import time
from contextlib import suppress

from downslope.api.store.jobs import JobStore
from downslope.errors import DownslopeError

#: However large a checkpoint and however slow the disk, the job runs this many times as long as it saves.
RUN_TO_SAVE = 20
_SECONDS = struct.Struct("<d")


class JobCheckpoints:
    """Each holds the time that the job has run so far, and then the solvers' state."""

    def __init__(self, store: JobStore, stem: str, attempt: int, every_seconds: float) -> None:
        self._store, self._stem, self._attempt = store, stem, attempt
        self._least = self.every_seconds = every_seconds
        self._found = store.checkpoint(stem, attempt)
        self.began: float = time.monotonic() - (
            _SECONDS.unpack_from(self._found)[0] if self._found else 0
        )
        """When the job would have begun, had it never been interrupted."""
        self.saved = False

    def load(self) -> bytes | None:
        found, self._found = self._found, None
        return found and found[_SECONDS.size :]

    def save(self, data: bytes) -> None:
        now = time.monotonic()
        with suppress(DownslopeError):  # A job that cannot save is better off going on.
            self._store.add_checkpoint(
                self._stem, self._attempt, _SECONDS.pack(now - self.began), data
            )
            if not self.saved:
                self._store.drop_checkpoints(self._stem, self._attempt - 1)
            self.saved = True
        self.every_seconds = max(self._least, RUN_TO_SAVE * (time.monotonic() - now))
