"""Keeping BLAS on one thread while passes over the rows use all cores themselves.

Its own threads would fight with theirs. They also spin for a while after each call, so it is not
enough to stop them during a pass. A logistic fit of a million rows took up to five times as long.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock = threading.Lock()
_limit = ExitStack()
_users = 0


@contextmanager
def on_one_thread() -> Iterator[None]:
    """Limit BLAS inside the block. The limit is the whole process's, so the last user lifts it."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
