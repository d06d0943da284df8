"""What the fits of one process share, and what one call brings along."""

import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from cachetools import LRUCache

from downslope.api.store.tables import TableStore
from downslope.settings import Settings
from downslope.solvers.checkpoint import CheckpointStore
from downslope.solvers.regression import Findings


@dataclass(frozen=True)
class Solved:
    """What an operator may want to count about a fit or a comparison."""

    seconds: float
    runs: Sequence[tuple[str, str]]
    """The method and the stop reason of each."""


class Workspace:
    def __init__(
        self, settings: Settings, on_solved: Callable[[Solved], None] = lambda _: None
    ) -> None:
        self.settings = settings
        self.on_solved = on_solved
        self.tables = TableStore(settings)
        self._findings: LRUCache[Hashable, Findings] = LRUCache(settings.cache_bytes, _footprint)
        self._findings_lock = threading.Lock()

    def findings(self, key: Hashable | None, examine: Callable[[], Findings]) -> Findings:
        """The pass over the data, made once for each key. Data that came in the request have none."""
        with self._findings_lock:
            found = self._findings.get(key)
        if found is None:
            found = examine()
            if key is not None:
                with (
                    self._findings_lock,
                    suppress(ValueError),
                ):  # Raised for one that is larger than the whole cache.
                    self._findings[key] = found
        return found


def _footprint(findings: Findings) -> int:
    """With all three bowls and their spectra, about sixteen square matrices."""
    return 16 * 8 * len(findings.closed_form.parameters) ** 2 + 2**15


@dataclass(frozen=True)
class Context:
    workspace: Workspace
    owner: str | None = None
    """Whose stored tables may be used."""
    direct: bool = False
    """Whether a client is waiting on the line, so that long work should be sent to jobs."""
    checkpoints: CheckpointStore | None = None
    examined: list[Findings] | None = None
    """For a caller who comes back with the same request, as to draw it: the pass over its data, once that is made."""

    @property
    def settings(self) -> Settings:
        return self.workspace.settings
