"""Cancellation, deadlines, memory and progress for the work that is under way.

Long computations call the functions of this module between chunks of work. Those answer to the
`Control` that the caller installed with `using`, which travels in a context variable and so is in
no signature. Where nobody installed one, the work is never stopped.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


class CancelledError(Exception):
    """The work must stop. Let it pass: whoever stopped the work knows why, and tells the user."""


@dataclass(frozen=True)
class Progress:
    """How far one run of an optimizer has come."""

    run: int
    step: int
    max_steps: int
    cost: float
    relative_cost_gap: float


@dataclass(eq=False)
class Control:
    """The limits on one piece of work.

    This one stands alone, so it never waits. The service installs a subclass that makes its
    requests take turns. The functions below say what each method does.
    """

    deadline: float = math.inf
    """The time on the `time.monotonic` clock after which runs end where they are."""
    cancelled: bool = False
    """Any thread may set this to abandon the work."""
    on_progress: Callable[[Progress], None] | None = None

    def check(self, ahead: float = 0.0) -> None:
        if self.cancelled:
            raise CancelledError

    def reserve(self, nbytes: int) -> None:
        """Work that stands alone shares its memory with nobody, so nothing is counted."""

    def holding(self, lock: threading.Lock) -> AbstractContextManager[object]:
        return lock

    def extend(self, seconds: float) -> None:
        self.deadline += seconds


_UNLIMITED = Control()
_current = ContextVar("downslope_control", default=_UNLIMITED)


@contextmanager
def using(control: Control) -> Iterator[None]:
    """Put the work inside the block under this control."""
    token = _current.set(control)
    try:
        yield
    finally:
        _current.reset(token)


def current() -> Control:
    """Return the control that the running code answers to."""
    return _current.get()


def check(ahead: float = 0.0) -> None:
    """Raise `CancelledError` if the work must stop. In the service, also let other requests run.

    Call it every few tens of milliseconds. Before one call that cannot be cut into chunks, give its
    expected seconds as `ahead`, so that it is not begun too late.
    """
    _current.get().check(ahead)


def reserve(nbytes: int) -> None:
    """Count this much more memory against the work until it ends, waiting for room if need be."""
    _current.get().reserve(nbytes)


def expired() -> bool:
    """Return whether the deadline has passed, so that work with a partial result should end."""
    return time.monotonic() >= _current.get().deadline


def holding(lock: threading.Lock) -> AbstractContextManager[object]:
    """Hold a lock that requests share, without keeping a core idle while it is waited for."""
    return _current.get().holding(lock)


def extend(seconds: float) -> None:
    """Move the deadline: later, as after loading a library once, or earlier."""
    _current.get().extend(seconds)
