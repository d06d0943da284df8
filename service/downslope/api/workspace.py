"""What the requests of one process share: the stored tables, and the passes already made."""

import threading
from collections.abc import Callable, Hashable

from cachetools import LRUCache

from downslope.api.store.tables import TableStore
from downslope.fitting.context import Cache, Context, Solved
from downslope.optimize.checkpoint import CheckpointStore
from downslope.settings import Settings
from downslope.tables.table import Table

CACHED_MATRICES = 16
"""A problem's cache holds about this many square matrices once it has used all three scalings."""


class Workspace:
    """The service as the library's `Host`."""

    def __init__(
        self, settings: Settings, on_solved: Callable[[Solved], None] = lambda solved: None
    ) -> None:
        self.settings = settings
        self.tables = TableStore(settings)
        self._on_solved = on_solved
        self._caches: LRUCache[Hashable, tuple[Cache, int]] = LRUCache(
            settings.cache_bytes, getsizeof=lambda entry: entry[1]
        )
        self._lock = threading.Lock()

    def context(
        self,
        owner: str | None = None,
        *,
        direct: bool = False,
        checkpoints: CheckpointStore | None = None,
    ) -> Context:
        return Context(self.settings, self, owner, direct, checkpoints)

    def open_table(self, id: str, owner: str | None) -> Table:
        return self.tables.open(id, owner)

    def confirm_table(self, id: str) -> None:
        self.tables.confirm(id)

    def cache(self, key: Hashable, width: int) -> Cache:
        size = 8 * CACHED_MATRICES * width**2 + 2**15
        if size > self._caches.maxsize:
            return {}
        with self._lock:
            return self._caches.setdefault(key, ({}, size))[0]

    def on_solved(self, solved: Solved) -> None:
        self._on_solved(solved)
