"""`cached_property` without a lock, as Python 3.12 has it."""

import functools
from typing import TYPE_CHECKING, Any, TypeVar

T = TypeVar("T", covariant=True)


class cached_property(functools.cached_property[T]):  # noqa: TID251
    """A property that is computed once.

    Python 3.11's takes one lock for all instances, so a request that gave way to others inside it
    would block them all.
    """

    if not TYPE_CHECKING:  # The inherited signatures are the more exact.

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self.attrname] = self.func(instance)
            return value
