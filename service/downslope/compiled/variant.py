"""The variants of the compiled loop, and the thread that loads Numba and compiles them.

Numba cannot be interrupted, so it works on a thread of its own. A request that waits for that
thread can still be cancelled, and the wait does not count against its time limit.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from importlib.metadata import distributions
from typing import Any, TypeVar

from downslope import control
from downslope.glm.families import Family
from downslope.optimize.rules import Update

T = TypeVar("T")
logger = logging.getLogger("downslope")

POLL_SECONDS = 0.05
OLDEST_NUMBA = (0, 68)

POSITION = 0
TRAVEL = 1
STATE = 2
"""These index the rows of a snapshot, which is all that the loop needs to go on from a step. They
hold the position, the sum of the positions less the run's first, and from `STATE` on the rule's
state."""


@dataclass(frozen=True)
class Variant:
    """Everything that is fixed when a loop is compiled. Runs that agree in it share one loop."""

    rule: Callable[..., Update]
    slots: int
    """The number of vectors in the rule's state."""
    family: type[Family]
    single: bool
    """Whether each batch is one row."""
    transformed: bool
    """Whether the rule has transforms around it."""
    l1: bool
    """Whether the penalty has a lasso term."""

    @property
    def name(self) -> str:
        flags = [flag for flag in ("single", "transformed", "l1") if getattr(self, flag)]
        return "_".join([self.rule.__name__, self.family.name, *flags])


@cache
def installed() -> bool:
    """Return whether a recent Numba is installed and switched on, without importing it."""
    if os.environ.get("NUMBA_DISABLE_JIT", "0") != "0":
        return False
    return any(
        tuple(map(int, each.version.split(".")[:2])) >= OLDEST_NUMBA
        for each in distributions(name="numba")
    )


def numba_loads() -> bool:
    """Return whether Numba can be imported. The first call takes about half a second."""
    return _compiler.result("numba", _load_numba)


def loop_for(variant: Variant) -> Callable[..., None]:
    """Return `kernel.loop`, compiled for this variant."""
    return _compiler.result(variant, partial(_compile, variant))


def _load_numba() -> bool:
    try:
        import_module("downslope.compiled.kernel")
    except Exception as error:  # A broken installation raises OSError and others too.
        logger.warning("Numba cannot be imported, so the numpy engines are used: %r", error)
        return False
    return True


def _compile(variant: Variant) -> Callable[..., None]:
    from downslope.compiled.kernel import compile_loop

    return compile_loop(variant)


class _Compiler:
    """A thread that does each task once and keeps its result."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.busy = threading.Lock()
        self._thread = ThreadPoolExecutor(1, "downslope-compiler")
        self._results: dict[Hashable, Future[Any]] = {}

    def result(self, key: Hashable, task: Callable[[], T]) -> T:
        """Return the result that is kept under this key, and wait for the task if there is none."""
        if key not in self._results:
            self._results[key] = self._thread.submit(self._run, task)
        future: Future[T] = self._results[key]
        while not future.done():
            began = time.monotonic()
            wait([future], POLL_SECONDS)
            control.extend(time.monotonic() - began)
            control.check()
        return future.result()

    def _run(self, task: Callable[[], T]) -> T:
        with self.busy:
            return task()


_compiler = _Compiler()

# A forked child inherits no threads, so it needs a compiler of its own. The fork first waits for
# the task in hand, or else the child would find Numba's locks held for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _compiler.busy.acquire(),
        after_in_parent=lambda: _compiler.busy.release(),
        after_in_child=_compiler.reset,
    )
