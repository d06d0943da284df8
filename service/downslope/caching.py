"""`cached_property` as Python 3.12 has it."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

T = TypeVar("T", covariant=True)


class cached_property(functools.cached_property[T]):  # noqa: TID251
    """Python 3.11's takes one lock for all instances, so a request that gave way inside it would block every other."""

    def __init__(self, func: Callable[[Any], T]) -> None:
        super().__init__(func)
        self.lock = nullcontext()
