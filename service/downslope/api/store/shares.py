"""How API keys share what is limited: the storage quota, the job queue and the event streams."""

from collections.abc import Callable
from dataclasses import dataclass

from downslope.errors import DownslopeError, UnavailableError
from downslope.settings import Settings

TIMES_THE_FREE = 3
"""A key may hold up to this many times what it leaves free. So one key can fill three quarters,
the next three quarters of the rest, and there is always some left."""


@dataclass(frozen=True)
class Capacity:
    """A limited amount of something, and the words of the error for asking too much of it."""

    settings: Settings
    size: int
    unit: str
    problem: str
    code: str
    remedy: str
    error: type[DownslopeError] = UnavailableError

    def check(self, used: int, held: Callable[[], int], wanted: int = 1) -> None:
        """Raise unless `wanted` more fit beside `used`, and within the share of the caller's key.

        `held` counts what that key holds already. It can be slow, so it is called only if all that
        is used would be too much for one key.
        """
        free = self.size - used - wanted
        if free < 0:
            reason = f"{self.problem}: {used:,} of {self.size:,} are in use."
            raise self.error(f"{reason} {self.remedy}", code=self.code)
        share = max(1, TIMES_THE_FREE * free)  # A key's first place is never refused.
        if self.settings.has_several_keys and used + wanted > share:
            own = held()
            if own + wanted > share:
                raise self.error(
                    f"This would pass this API key's share: it holds {own:,} of {self.size:,} "
                    f"{self.unit}, and the rest is kept for other keys. {self.remedy}",
                    code="share_used_up",
                )
