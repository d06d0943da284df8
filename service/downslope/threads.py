"""Running numpy work on several cores. It pays where the work releases the interpreter lock.

Each task runs in a copy of its caller's context, which holds the current `Control` and numpy's
error settings.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    """Return the number of cores that this process may run on, which can be fewer than exist."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_parallel(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield `function(item)` for each item in order, working on every usable core.

    The calling thread takes its share of the items, because the service measures a request's work
    by that thread's clock, and can pause only that thread.
    """
    cores = min(usable_cores(), len(items))
    if cores <= 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(cores - 1, "downslope-pass")
    try:
        futures = {
            index: pool.submit(copy_context().run, function, item)
            for index, item in enumerate(items)
            if index % cores
        }
        for index, item in enumerate(items):
            if index in futures:
                yield futures.pop(index).result()
            else:
                yield function(item)
    finally:
        pool.shutdown(cancel_futures=True)


def ahead(
    tasks: Iterator[Callable[[], Result]], threads: int, in_line: int = 0
) -> Iterator[Result]:
    """Yield the results of the tasks in order, while other threads already run the next ones.

    The first `in_line` tasks run on the calling thread, so that short work starts no thread.
    """
    for task in islice(tasks, in_line):
        yield task()
    pool = ThreadPoolExecutor(threads, "downslope-ahead")
    pending: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            pending.append(pool.submit(copy_context().run, task))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
