"""What the fits of one process share, and what one call brings along."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from cachetools import LRUCache

from downslope.errors import UnavailableError
from downslope.settings import Settings
from downslope.solvers.control import Control
from downslope.solvers.problem import Findings
from downslope.store.tables import TableStore


@dataclass(frozen=True)
class Solved:
    """What an operator may want to count about a fit or a comparison."""

    seconds: float
    runs: Sequence[tuple[str, str]]
    """The method and the stop reason of each."""


class Workspace:
    def __init__(self, settings: Settings, on_solved: Callable[[Solved], None] = lambda _: None) -> None:
        self.settings = settings
        self.on_solved = on_solved
        self.tables = TableStore(settings)
        self._findings: LRUCache[Hashable, Findings] = LRUCache(settings.cache_bytes, _footprint)
        self._findings_lock = threading.Lock()
        self._free_bytes = settings.memory_budget_bytes
        self._memory_freed = threading.Condition()

    def findings(self, key: Hashable | None, examine: Callable[[], Findings]) -> Findings:
        """The pass over the data, made once for each key. Data that came in the request have none."""
        with self._findings_lock:
            found = self._findings.get(key)
        if found is None:
            found = examine()
            if key is not None:
                with self._findings_lock, suppress(ValueError):  # Raised for one that is larger than the whole cache.
                    self._findings[key] = found
        return found

    @contextmanager
    def memory(self, needed: int, control: Control) -> Iterator[None]:
        """Wait until this many bytes of the budget are free. A fit larger than the whole budget runs alone."""
        needed = min(needed, self.settings.memory_budget_bytes)
        began = time.monotonic()
        with self._memory_freed:
            while not self._memory_freed.wait_for(lambda: self._free_bytes >= needed, timeout=0.05):
                control.check()
                if time.monotonic() - began > self.settings.max_wait_seconds:
                    raise UnavailableError("Other fits are using the memory that this one needs. Try again shortly.")
            self._free_bytes -= needed
        control.deadline += time.monotonic() - began
        try:
            yield
        finally:
            with self._memory_freed:
                self._free_bytes += needed
                self._memory_freed.notify_all()


def _footprint(findings: Findings) -> int:
    """With all three frames and their spectra, about sixteen square matrices."""
    return 16 * 8 * len(findings.closed_form.parameters) ** 2 + 2**15


@dataclass(frozen=True)
class Context:
    workspace: Workspace
    control: Control = field(default_factory=Control)
    owner: str | None = None
    """Whose stored tables may be used."""
    direct: bool = False
    """Whether a client is waiting on the line, so that long work should be sent to jobs."""

    @property
    def settings(self) -> Settings:
        return self.workspace.settings
