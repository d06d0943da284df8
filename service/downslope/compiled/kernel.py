"""The loop that Numba compiles: a loss's slope for each row of a batch, and then a rule for each coordinate."""

import hashlib
import inspect
import pickle
from collections import namedtuple
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core.cgutils import get_or_insert_function
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.extending import intrinsic, register_jitable

from downslope.compiled.variant import Variant
from downslope.solvers import rules
from downslope.solvers.arrays import Array, Indices
from downslope.solvers.objective import soft_threshold
from downslope.solvers.proximal import saga
from downslope.solvers.transforms import decayed

OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}
"""No other flag of fastmath, since divergence is seen by its infinities and NaNs."""
AHEAD, LINE, PREFETCHED = 16, 8, 128
"""The row this many places on is fetched early: a cache line of numbers at a time, up to so many."""

# `compile_loop` gives each variant its own values of these, which Numba takes for constants.
RULE: Any = None
SLOPE: Any = None
LOSS: Any = None
BLANK: tuple[float, ...] = ()
SLOTS = SINGLE = SAGA = CHAINED = L1 = 0

SHARED: list[Any] = [
    *(function for _, function in inspect.getmembers(rules, inspect.isfunction)),
    soft_threshold,
    decayed,
]
for function in SHARED:
    register_jitable(**OPTIONS)(function)


def loop(
    data: tuple[Array, Array, Array],
    per_place: tuple[Array, Array, Array, Array],
    settings: tuple[tuple[float, ...], tuple[float, ...], tuple[float, ...]],
    steps: tuple[int, int, Indices, Array, Array],
    table: Array,
    known: tuple[Indices, Array],
    wanted: Indices,
    out: Array,
    now: Array,
) -> None:
    """Write the wanted steps' snapshots, each worked out from the last known one before it.

    A snapshot is (2 + SLOTS, width): the position, the sum of its travel from `origin`, and the rule's state.
    `now` is room for one, and a last row of zeros in which to sum a batch.
    An empty array stands for targets of 0, weights of 1, no average and, as SAGA's table, for steps taken before.
    """
    (rows, y, weights), (penalty, l1, zero, origin), (start, size, order, rates, forgotten) = (
        data,
        per_place,
        steps,
    )
    (of_rule, of_loss, transforms), (known_steps, snapshots) = settings, known
    count, width, size = len(rows) - 1, rows.shape[1], 1 if SINGLE else size
    loss = LOSS(*of_loss)
    step, nearest = -1, 0
    for index in range(len(wanted)):
        while nearest + 1 < len(known_steps) and known_steps[nearest + 1] <= wanted[index]:
            nearest += 1
        if known_steps[nearest] > step:
            step = known_steps[nearest]
            _copy(snapshots[nearest], now[:-1])
        for at in range(step - start, wanted[index] - start):
            row, slope, used = np.uint64(0), 0.0, 0
            for place in range(at * size, at * size + size):
                _fetch(rows, y, weights, order[np.uint64(min(place + AHEAD, len(order) - 1))])
                row, p = np.uint64(order[np.uint64(place)]), 0.0
                if not SINGLE and row == np.uint64(count):
                    break
                for j in range(width):
                    p += rows[row, j] * now[0, j]
                slope, used = SLOPE(loss, p, y[row] if len(y) else 0.0), used + 1
                if len(weights):
                    slope = slope * weights[row] if weights[row] else 0.0
                if not SINGLE:
                    for j in range(width):
                        now[-1, j] += slope * rows[row, j]
            if SAGA:
                if len(table):
                    forgotten[at], table[row] = table[row], slope
                slope -= forgotten[at]

            rate, number, share = (
                rates[np.uint64(min(at, len(rates) - 1))],
                start + at + 1.0,
                1 / used,
            )
            for j in range(width - 1):
                x, state = now[0, j], BLANK
                gradient = slope * rows[row, j] if SINGLE else now[-1, j] * share
                for slot in range(SLOTS):
                    state = tuple_setitem(state, slot, now[2 + slot, j])
                if SAGA:
                    change, state = RULE(gradient, state, rate, penalty[j] * x, count)
                elif CHAINED:
                    scale, decay, decoupled, dampening, outside = transforms
                    gradient = scale * (gradient + penalty[j] * x)
                    x, gradient = decayed(
                        x, gradient, decay * (x - zero[j]), rate, number, decoupled != 0, dampening
                    )
                    change, state = RULE(
                        gradient, state, 1.0 if outside else rate, number, *of_rule
                    )
                    change *= rate if outside else 1.0
                else:
                    change, state = RULE(gradient + penalty[j] * x, state, rate, number, *of_rule)
                now[0, j] = soft_threshold(x - change, rate * l1[j]) if L1 else x - change
                for slot in range(SLOTS):
                    now[2 + slot, j] = state[slot]
                if not SINGLE:
                    now[-1, j] = 0.0
            for j in range(len(origin)):
                now[1, j] += now[0, j] - origin[j]
        step = wanted[index]
        _copy(now, out[index])


@numba.njit(inline="always")
def _copy(source: Array, target: Array) -> None:
    """A slice assignment would need to allocate."""
    for slot in range(len(target)):
        for j in range(target.shape[1]):
            target[slot, j] = source[slot, j]


@numba.njit(inline="always")
def _fetch(rows: Array, y: Array, weights: Array, row: int) -> None:
    width = rows.shape[1]
    for j in range(0, min(width, PREFETCHED), LINE):
        _prefetch(rows, row * width + j)
    _prefetch(rows, row * width + width - 1)
    if len(y):
        _prefetch(y, row)
    if len(weights):
        _prefetch(weights, row)


@intrinsic
def _prefetch(_: Any, array: Any, offset: Any) -> Any:
    """A hint to the cache, which is harmless past the end of the array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.gep(
            context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]]
        )
        address, word = builder.bitcast(address, ir.IntType(8).as_pointer()), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        builder.call(
            get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"),
            [address, *map(word, (0, 3, 1))],
        )

    return numba.void(array, offset), emit


def compile_loop(variant: Variant) -> Callable[..., None]:
    """From Numba's cache on disk, if any process has compiled it before."""
    jit = numba.njit(forceinline=True, **OPTIONS)
    constants = {
        "RULE": jit(variant.rule),
        "SLOPE": jit(variant.loss.slope),
        "LOSS": namedtuple("Loss", variant.loss.__match_args__),  # Stands in for `self`.
        "BLANK": (0.0,) * max(1, variant.slots),
        "SLOTS": variant.slots,
        "SINGLE": variant.single,
        "SAGA": variant.rule is saga,
        "CHAINED": variant.chained,
        "L1": variant.l1,
    }
    function = FunctionType(loop.__code__, globals() | constants)
    # Numba keys its cache by name, and watches only this file. One name for each variant also keeps processes that
    # compile different ones at once from writing the same index.
    sources = {inspect.getfile(each) for each in [*SHARED, variant.rule, variant.loss.slope]}
    digest = hashlib.sha256(b"".join(Path(path).read_bytes() for path in sorted(sources)))
    function.__qualname__ = f"{variant.name}_{digest.hexdigest()[:16]}"
    compiled = numba.njit(nogil=True, _nrt=False, **OPTIONS)(
        function
    )  # Counting references is slow.
    with suppress(RuntimeError):  # No folder can be written to.
        compiled.enable_caching()
    try:
        compiled.compile(_signature(variant))
    except (
        OSError,
        EOFError,
        pickle.UnpicklingError,
    ):  # The disk is full, or the cache is damaged.
        with suppress(OSError):
            compiled.recompile()  # Which empties the cache.
        if not compiled.signatures:
            compiled.compile(_signature(variant))
    compiled.disable_compile()
    return cast(Callable[..., None], compiled)


def _signature(variant: Variant) -> Any:
    real, whole, group = numba.float64, numba.int64, numba.types.Tuple
    vector, matrix = (numba.types.Array(real, axes, "C", readonly=True) for axes in (1, 2))
    counts = (
        len(inspect.getfullargspec(variant.rule).kwonlyargs),
        len(variant.loss.__match_args__),
        5,
    )
    return numba.void(
        group([matrix, vector, vector]),
        group([vector] * 4),
        group([group([real] * count) for count in counts]),
        group([whole, whole, whole[::1], vector, real[::1]]),
        real[::1],
        group([whole[::1], real[:, :, ::1]]),
        whole[::1],
        real[:, :, ::1],
        real[:, ::1],
    )
