"""What a caller brings to a request besides the request itself."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from downslope.errors import InvalidInputError
from downslope.features.terms import Features
from downslope.optimize.checkpoint import CheckpointStore
from downslope.settings import Settings
from downslope.tables.table import Table

Cache = dict[Hashable, Any]
"""The `cache` of a `Problem`."""


@dataclass(frozen=True)
class Solved:
    """What an operator may want to count about a fit or a comparison."""

    seconds: float
    runs: Sequence[tuple[str, str]]
    """The method and the stop reason of each run."""


class Host(Protocol):
    """What a service adds to the library."""

    def open_table(self, id: str, owner: str | None) -> Table: ...

    def confirm_table(self, id: str) -> None:
        """Raise an error if a stored table has been damaged since it was opened."""

    def cache(self, key: Hashable, width: int) -> Cache:
        """Return the cache that requests for the same problem, of this many parameters, share."""

    def on_solved(self, solved: Solved) -> None: ...


@dataclass(frozen=True)
class Context:
    """The limits on a request, and the service that it came to, if it did."""

    settings: Settings
    host: Host | None = None
    owner: str | None = None
    """The API key whose stored tables may be used."""
    direct: bool = False
    """Whether a client is waiting on the line, so that long work should be sent to a job."""
    checkpoints: CheckpointStore | None = None
    own_cache: Cache | None = None
    """The cache of a caller who will come back with the same problem, as to draw it."""
    stored_features: Features | None = None
    """The features of a stored result, to repeat. Today's defaults might choose others."""

    def open_table(self, id: str) -> Table:
        if self.host is None:
            raise no_service(id)
        return self.host.open_table(id, self.owner)

    def cache(self, key: Hashable | None, width: int) -> Cache:
        """Return a problem's cache. Only stored and generated data have a key."""
        if self.own_cache is not None:
            return self.own_cache
        if self.host is None or key is None:
            return {}
        return self.host.cache(key, width)


def no_service(id: str) -> InvalidInputError:
    """Return the error for the id of an uploaded table in a call that has no service."""
    return InvalidInputError(
        f'The id "{id}" names a table that a service holds. '
        "Use a downslope.Client, or give the file."
    )
