"""What a compiled loop is specialised to, and the wait for one."""

import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distributions

from downslope import control
from downslope.glm.families import Family
from downslope.optimize.rules import Update

POLL_SECONDS = 0.05
OLDEST_NUMBA = (0, 68)


@dataclass(frozen=True)
class Variant:
    rule: Callable[..., Update]
    slots: int
    family: type[Family]
    single: bool
    """Whether each batch is one row."""
    transformed: bool
    """Whether the rule has transforms around it."""
    l1: bool

    @property
    def name(self) -> str:
        flags = [flag for flag in ("single", "transformed", "l1") if vars(self)[flag]]
        return "_".join([self.rule.__name__, self.family.name, *flags])


@cache
def installed() -> bool:
    """Without importing it. An older Numba, which came with something else, is left alone."""
    if os.environ.get("NUMBA_DISABLE_JIT", "0") != "0":
        return False
    return any(
        tuple(map(int, each.version.split(".")[:2])) >= OLDEST_NUMBA
        for each in distributions(name="numba")
    )


_compiler = ThreadPoolExecutor(1, "downslope-compiler")
_loops: dict[Variant, Future[Callable[..., None]]] = {}


def loop_for(variant: Variant) -> Callable[..., None]:
    """The compiler cannot be stopped, so it has a thread of its own. The wait does not count against the deadline."""
    if variant not in _loops:
        _loops[variant] = _compiler.submit(_compile, variant)
    while not _loops[variant].done():
        began = time.monotonic()
        wait([_loops[variant]], POLL_SECONDS)
        control.extend(time.monotonic() - began)
        control.check()
    return _loops[variant].result()


def _compile(variant: Variant) -> Callable[..., None]:
    from downslope.compiled.kernel import compile_loop  # Numba takes half a second to load.

    return compile_loop(variant)
