"""Working ahead on other threads. numpy releases the interpreter lock in calls of this size."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from itertools import islice
from typing import TypeVar

T = TypeVar("T")

THREADS = 2
FIRST_IN_LINE = 3
"""A run that ends within these pieces starts no thread."""


def ahead(tasks: Iterator[Callable[[], T]]) -> Iterator[T]:
    """The results of the tasks, in order."""
    for task in islice(tasks, FIRST_IN_LINE):
        yield task()
    pool = ThreadPoolExecutor(THREADS, "downslope-ahead")
    pending: deque[Future[T]] = deque()
    try:
        for task in tasks:
            pending.append(pool.submit(copy_context().run, task))  # The context holds numpy's error settings.
            if len(pending) > THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
