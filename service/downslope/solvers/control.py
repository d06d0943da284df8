"""How the caller of a long computation bounds its time and memory, cancels it and hears of its progress."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass


class CancelledError(Exception):
    """The work must stop. Let it pass: whoever stopped the work knows why, and tells the user."""


@dataclass(frozen=True)
class Progress:
    run: int
    step: int
    max_steps: int
    cost: float
    relative_cost_gap: float


@dataclass(eq=False)
class Control:
    """What every stage of a request answers to, from reading a file to drawing a picture.

    Call `check` between chunks of work that take some tens of milliseconds at most, and `reserve` before building
    anything large. This one stands alone, so it never waits. The service passes an `Admission`, which takes turns.
    """

    deadline: float = math.inf
    """On the `time.monotonic` clock. After it, runs end where they are."""
    cancelled: bool = False
    """Set from any thread to abandon the work."""
    on_progress: Callable[[Progress], None] | None = None

    @property
    def expired(self) -> bool:
        """Whether work that has a result so far should end with it."""
        return time.monotonic() >= self.deadline

    def check(self, ahead: float = 0.0) -> None:
        """Raise `CancelledError` if the work must stop. In the service, also give way to other requests.

        Before one call that cannot be cut into chunks, give its seconds as `ahead`, so that it is not begun too late.
        """
        if self.cancelled:
            raise CancelledError

    def reserve(self, nbytes: int) -> None:
        """Count this much more memory against the request until it ends. Waits for room, and raises as `check` does."""

    def holding(self, lock: threading.Lock) -> AbstractContextManager[object]:
        """Hold a lock that requests share. Taken directly, it would keep a core idle while it is waited for."""
        return lock

    def extend(self, seconds: float) -> None:
        """Allow more time, as for loading a library once, or less."""
        self.deadline += seconds
