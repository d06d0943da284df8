"""Working ahead on other threads, for tasks that spend their time in calls which release the interpreter lock."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def ahead(tasks: Iterator[Callable[[], T]], threads: int, in_line: int = 0) -> Iterator[T]:
    """The results of the tasks, in order. Work that ends within the first `in_line` of them starts no thread."""
    for task in islice(tasks, in_line):
        yield task()
    pool = ThreadPoolExecutor(threads, "downslope-ahead")
    pending: deque[Future[T]] = deque()
    try:
        for task in tasks:
            pending.append(
                pool.submit(copy_context().run, task)
            )  # The context holds numpy's error settings.
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def usable_cores() -> int:
    """Return the number of cores that this process may run on, which can be fewer than exist."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
