"""How API keys share what is scarce: the storage quota, the queue and the event streams."""

from downslope.settings import Settings

#: So a key alone may fill three quarters, the next three quarters of the rest, and there is always some left.
TIMES_THE_FREE = 3


def sharer(owner: str | None, settings: Settings) -> str | None:
    """The owner, if there are others to share with."""
    return owner if len(settings.api_keys) > 1 else None


def within_share(held: int, free: int) -> bool:
    """Whether a key may come to hold this much, and leave that much free. A first place is never refused."""
    return held <= max(1, TIMES_THE_FREE * free)
