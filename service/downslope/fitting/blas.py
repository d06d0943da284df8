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
_limiting = threading.Lock()


@contextmanager
def on_one_thread() -> Iterator[None]:
    """Limit BLAS inside the block, unless another fit is already doing so.

    The limit is the whole process's. A second fit would take it for the setting to go back to.
    """
    with ExitStack() as undo:
        if _limiting.acquire(blocking=False):
            undo.callback(_limiting.release)
            undo.enter_context(_controller().limit(limits=1, user_api="blas"))
        yield
