"""How the caller of a long computation bounds it, cancels it and hears of its progress."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass


class CancelledError(Exception):
    """Nobody wants the result any more."""


@dataclass(frozen=True)
class Progress:
    run: int
    step: int
    max_steps: int
    cost: float
    relative_cost_gap: float


@dataclass
class Control:
    """Consulted between chunks of work, which take some tens of milliseconds at most."""

    deadline: float = math.inf
    """On the `time.monotonic` clock. After it, runs end where they are."""
    cancelled: bool = False
    """Set from any thread to abandon the work."""
    on_progress: Callable[[Progress], None] | None = None

    def check(self) -> None:
        if self.cancelled:
            raise CancelledError

    @property
    def expired(self) -> bool:
        return time.monotonic() >= self.deadline
