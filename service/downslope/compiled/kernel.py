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

from downslope.arrays import Array, Indices
from downslope.compiled.variant import Variant
from downslope.glm.penalty import soft_threshold
from downslope.optimize import rules
from downslope.optimize.proximal import saga
from downslope.optimize.transforms import decayed

OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}
"""No other flag of fastmath, since divergence is seen by its infinities and NaNs."""
AHEAD, LINE, PREFETCHED = 16, 8, 128
"""The row this many places on is fetched early: a cache line of numbers at a time, up to so many."""

# `compile_loop` gives each variant its own values of these, which Numba takes for constants.
RULE: Any = None
GRADIENT: Any = None
FAMILY: Any = None
BLANK: tuple[float, ...] = ()
SLOTS = SINGLE = SAGA = TRANSFORMED = L1 = 0

SHARED: list[Any] = [
    *(function for _, function in inspect.getmembers(rules, inspect.isfunction)),
    soft_threshold,
    decayed,
]
for function in SHARED:
    register_jitable(**OPTIONS)(function)


def loop(
    data: tuple[Array, Array, float],
    vectors: tuple[Array, Array, Array, Array],
    settings: tuple[tuple[float, ...], tuple[float, ...], tuple[float, ...]],
    steps: tuple[int, int, Indices, Array, Array],
    saga_table: Array,
    known: tuple[Indices, Array],
    wanted: Indices,
    out: Array,
    now: Array,
) -> None:
    """Write the snapshots of the wanted steps, each from the last known one before it.

    A snapshot has the shape (2 + SLOTS, width). It holds the position, the sum of its travel from
    `origin`, and the rule's state. `now` has room for one, and a last row in which a batch is summed.

    Empty `weights` are all 1, and an empty `origin` keeps no travel. An empty `saga_table` says that
    the steps have been taken before, and left the table's entries that they met in `replaced`.
    """
    table, weights, offset = data
    l2, l1, zero, origin = vectors
    of_rule, of_family, transforms = settings
    start, size, order, rates, replaced = steps
    known_steps, snapshots = known
    rows = len(table) - 1
    width = table.shape[1] - 1
    if SINGLE:
        size = 1
    family = FAMILY(*of_family)

    step = -1
    nearest = 0
    for index in range(len(wanted)):
        while nearest + 1 < len(known_steps) and known_steps[nearest + 1] <= wanted[index]:
            nearest += 1
        if known_steps[nearest] > step:
            step = known_steps[nearest]
            _copy(snapshots[nearest], now[:-1])

        for at in range(step - start, wanted[index] - start):
            # The gradient of the loss. Unsigned indices spare Numba its test for negative ones.
            row = np.uint64(0)
            multiple = 0.0
            used = 0
            for place in range(at * size, at * size + size):
                _fetch(table, weights, order[np.uint64(min(place + AHEAD, len(order) - 1))])
                row = np.uint64(order[np.uint64(place)])
                if not SINGLE and row == np.uint64(rows):
                    break
                p = offset
                for j in range(width):
                    p += table[row, j] * now[0, j]
                multiple = GRADIENT(family, p, table[row, width])
                used += 1
                if len(weights):
                    multiple = multiple * weights[row] if weights[row] else 0.0
                if not SINGLE:
                    for j in range(width):
                        now[-1, j] += multiple * table[row, j]
            if SAGA:
                if len(saga_table):
                    replaced[at] = saga_table[row]
                    saga_table[row] = multiple
                multiple -= replaced[at]

            # The rule, for one coordinate at a time.
            rate = rates[np.uint64(min(at, len(rates) - 1))]
            number = start + at + 1.0
            share = 1 / used
            for j in range(width):
                x = now[0, j]
                gradient = multiple * table[row, j] if SINGLE else now[-1, j] * share
                state = BLANK
                for slot in range(SLOTS):
                    state = tuple_setitem(state, slot, now[2 + slot, j])
                if SAGA:
                    update, state = RULE(gradient, state, rate, l2[j] * x, rows)
                elif TRANSFORMED:
                    scale, weight_decay, decoupled, dampening, outside = transforms
                    gradient = scale * (gradient + l2[j] * x)
                    decay = weight_decay * (x - zero[j])
                    x, gradient = decayed(
                        x, gradient, decay, rate, number, decoupled != 0, dampening
                    )
                    inner_rate = 1.0 if outside else rate
                    update, state = RULE(gradient, state, inner_rate, number, *of_rule)
                    update *= rate if outside else 1.0
                else:
                    update, state = RULE(gradient + l2[j] * x, state, rate, number, *of_rule)
                now[0, j] = soft_threshold(x - update, rate * l1[j]) if L1 else x - update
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
def _fetch(rows: Array, weights: Array, row: int) -> None:
    width = rows.shape[1]
    for j in range(0, min(width, PREFETCHED), LINE):
        _prefetch(rows, row * width + j)
    _prefetch(rows, row * width + width - 1)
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
        "GRADIENT": jit(variant.family.gradient),
        "FAMILY": namedtuple("Family", variant.family.__match_args__),  # Stands in for `self`.
        "BLANK": (0.0,) * max(1, variant.slots),
        "SLOTS": variant.slots,
        "SINGLE": variant.single,
        "SAGA": variant.rule is saga,
        "TRANSFORMED": variant.transformed,
        "L1": variant.l1,
    }
    function = FunctionType(loop.__code__, globals() | constants)
    # Numba keys its cache by name, and watches only this file. One name for each variant also keeps processes that
    # compile different ones at once from writing the same index.
    sources = {inspect.getfile(each) for each in [*SHARED, variant.rule, variant.family.gradient]}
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
        len(variant.family.__match_args__),
        5,
    )
    return numba.void(
        group([matrix, vector, real]),
        group([vector] * 4),
        group([group([real] * count) for count in counts]),
        group([whole, whole, whole[::1], vector, real[::1]]),
        real[::1],
        group([whole[::1], real[:, :, ::1]]),
        whole[::1],
        real[:, :, ::1],
        real[:, ::1],
    )
