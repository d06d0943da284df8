"""The loop that Numba compiles.

Each step finds the gradient of the loss on a batch, row by row, and then calls the update rule for
each coordinate. The rule and the family's gradient are the very functions that numpy runs on whole
arrays, so both engines take the same steps.

Indices are made unsigned in the hot loops, which spares Numba its test for negative ones.
"""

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
from downslope.compiled.variant import POSITION, STATE, TRAVEL, Variant
from downslope.glm.penalty import soft_threshold
from downslope.optimize import rules
from downslope.optimize.proximal import saga
from downslope.optimize.transforms import decayed

OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}
"""The other flags of fastmath assume finite numbers, and divergence shows as infinities and NaN."""
NO_ALLOCATION = OPTIONS | {"_nrt": False}
"""Code that allocates no array need not count references to arrays, which is slow."""
ROWS_AHEAD = 16
"""The processor is asked to fetch the row that the loop will visit this many rows later."""
PREFETCHED_COLUMNS = 128
CACHE_LINE = 8
"""One cache line holds this many numbers."""
BATCH_SUM = -1
"""The gradients of a batch's rows are summed in this row of `now`, below the snapshot."""

Data = tuple[Array, Array, float]
"""The table, the rows' weights and the predictor's offset. The table's last column is the target,
and its last row pads a short batch. Empty weights are all 1."""
Vectors = tuple[Array, Array, Array, Array]
"""The ridge and lasso strengths, the position at which the user's parameters are zero, and the
run's first position. The last is empty if no travel is to be summed."""
Settings = tuple[tuple[float, ...], tuple[float, ...], tuple[float, ...]]
"""The settings of the rule, of the family and of the transforms."""
Steps = tuple[int, int, Indices, Array, Array]
"""A stretch's first step, its batch size, the rows of all its batches, its learning rates, and room
for the entry of SAGA's table that each step replaces. A constant rate is given only once."""

# `compile_loop` gives each variant its own values of these, which Numba takes for constants.
RULE: Any = None
GRADIENT: Any = None
FAMILY: Any = None
ZERO_STATE: tuple[float, ...] = ()
SLOTS = 0
SINGLE = SAGA = TRANSFORMED = L1 = False

SHARED_WITH_NUMPY: list[Any] = [
    *(function for _, function in inspect.getmembers(rules, inspect.isfunction)),
    soft_threshold,
    decayed,
]
for function in SHARED_WITH_NUMPY:
    register_jitable(**OPTIONS)(function)


def loop(
    data: Data,
    vectors: Vectors,
    settings: Settings,
    steps: Steps,
    saga_table: Array,
    known: tuple[Indices, Array],
    wanted: Indices,
    out: Array,
    now: Array,
) -> None:
    """Write the snapshots of the `wanted` steps to `out`, each from the last known one before it.

    `known` has some steps and their snapshots. `now` is working memory for one snapshot and one
    more row. An empty `saga_table` means that the steps have been taken before, so that the
    entries which they replaced are already in `steps`.
    """
    start, size, order, rates, replaced = steps
    known_steps, snapshots = known
    first_position = vectors[3]
    family = FAMILY(*settings[1])
    if SINGLE:
        size = 1  # As a constant, it removes the loop over the batch.

    step = -1
    nearest = 0
    for index in range(len(wanted)):
        while nearest + 1 < len(known_steps) and known_steps[nearest + 1] <= wanted[index]:
            nearest += 1
        if known_steps[nearest] > step:
            step = known_steps[nearest]
            _copy(snapshots[nearest], now[:BATCH_SUM])

        for taken in range(step - start, wanted[index] - start):
            row, derivative, count = _visit_batch(data, family, order, taken * size, size, now)
            if SAGA:
                if len(saga_table):
                    replaced[taken] = saga_table[row]
                    saga_table[row] = derivative
                derivative -= replaced[taken]
            rate = rates[np.uint64(min(taken, len(rates) - 1))]
            number = start + taken + 1.0
            _move(data[0], vectors, settings, row, derivative, 1 / count, rate, number, now)
            for j in range(len(first_position)):
                now[TRAVEL, j] += now[POSITION, j] - first_position[j]
        step = wanted[index]
        _copy(now, out[index])


def _visit_batch(
    data: Data, family: Any, order: Indices, first: int, size: int, now: Array
) -> tuple[np.uint64, float, int]:
    """Sum the gradients of the rows `order[first : first + size]` in `now[BATCH_SUM]`.

    Return the last row, its weighted ∂ℓ/∂p and the number of rows. A single row is not summed,
    since its gradient is that derivative times the row.
    """
    table, weights, offset = data
    padding = np.uint64(len(table) - 1)
    width = table.shape[1] - 1
    row = np.uint64(0)
    derivative = 0.0
    count = 0
    for place in range(first, first + size):
        _prefetch_row(table, weights, order[np.uint64(min(place + ROWS_AHEAD, len(order) - 1))])
        row = np.uint64(order[np.uint64(place)])
        if not SINGLE and row == padding:
            break
        p = offset
        for j in range(width):
            p += table[row, j] * now[POSITION, j]
        derivative = GRADIENT(family, p, table[row, width])
        count += 1
        if len(weights):  # A row of weight zero adds nothing, even if its derivative overflows.
            derivative = derivative * weights[row] if weights[row] else 0.0
        if not SINGLE:
            for j in range(width):
                now[BATCH_SUM, j] += derivative * table[row, j]
    return row, derivative, count


def _move(
    table: Array,
    vectors: Vectors,
    settings: Settings,
    row: np.uint64,
    derivative: float,
    share: float,
    rate: float,
    number: float,
    now: Array,
) -> None:
    """Take step `number` in `now`, one coordinate at a time, and clear the batch's sum.

    `share` is 1 over the number of rows in the batch.
    """
    l2, l1, zero, _ = vectors
    rule_settings, _, transforms = settings
    for j in range(table.shape[1] - 1):
        x = now[POSITION, j]
        if SINGLE:
            gradient = derivative * table[row, j]
        else:
            gradient = now[BATCH_SUM, j] * share
            now[BATCH_SUM, j] = 0.0
        state = ZERO_STATE
        for slot in range(SLOTS):
            state = tuple_setitem(state, slot, now[STATE + slot, j])

        if SAGA:
            update, state = RULE(gradient, state, rate, l2[j] * x, len(table) - 1)
        elif TRANSFORMED:
            scale, weight_decay, decoupled, dampening, rate_outside = transforms
            gradient = scale * (gradient + l2[j] * x)
            decay = weight_decay * (x - zero[j])
            x, gradient = decayed(x, gradient, decay, rate, number, decoupled != 0, dampening)
            inner_rate = 1.0 if rate_outside else rate
            update, state = RULE(gradient, state, inner_rate, number, *rule_settings)
            if rate_outside:
                update *= rate
        else:
            update, state = RULE(gradient + l2[j] * x, state, rate, number, *rule_settings)

        x -= update
        if L1:
            x = soft_threshold(x, rate * l1[j])
        now[POSITION, j] = x
        for slot in range(SLOTS):
            now[STATE + slot, j] = state[slot]


@numba.njit(inline="always")
def _copy(source: Array, target: Array) -> None:
    """Fill `target` from the first rows of `source`. Assigning to a slice would allocate."""
    for slot in range(len(target)):
        for j in range(target.shape[1]):
            target[slot, j] = source[slot, j]


@numba.njit(inline="always")
def _prefetch_row(table: Array, weights: Array, row: int) -> None:
    """Ask the processor to bring a row's first columns, target and weight into its cache."""
    columns = table.shape[1]
    for j in range(0, min(columns, PREFETCHED_COLUMNS), CACHE_LINE):
        _prefetch(table, row * columns + j)
    _prefetch(table, row * columns + columns - 1)
    if len(weights):
        _prefetch(weights, row)


@intrinsic
def _prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Emit LLVM's prefetch of `array.flat[offset]`, which is harmless past the array's end."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = context.make_array(array)(context, builder, arguments[0]).data
        element = builder.gep(start, [arguments[1]])
        address = builder.bitcast(element, ir.IntType(8).as_pointer())
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        prefetch = get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        # The three flags mean: for reading, into every level of the cache, as data.
        builder.call(prefetch, [address, int32(0), int32(3), int32(1)])

    return numba.void(array, offset), emit


def compile_loop(variant: Variant) -> Callable[..., None]:
    """Return `loop` compiled for a variant, from Numba's cache on disk if it is there."""
    compiled = numba.njit(nogil=True, **NO_ALLOCATION)(_specialized(variant))
    with suppress(RuntimeError):  # Numba raises this if it finds no folder to write to.
        compiled.enable_caching()
    signature = _signature(variant)
    try:
        compiled.compile(signature)
    except (OSError, EOFError, pickle.UnpicklingError):  # The disk is full, or the cache damaged.
        with suppress(OSError):
            compiled.recompile()  # This empties the cache.
        if not compiled.signatures:
            compiled.compile(signature)
    compiled.disable_compile()
    return cast(Callable[..., None], compiled)


def _specialized(variant: Variant) -> FunctionType:
    """Return a copy of `loop` in which it and its helpers see the variant's constants."""
    inlined = numba.njit(forceinline=True, **NO_ALLOCATION)
    namespace = globals() | {
        "RULE": inlined(variant.rule),
        "GRADIENT": inlined(variant.family.gradient),
        "FAMILY": namedtuple("Family", variant.family.__match_args__),  # It stands in for `self`.
        "ZERO_STATE": (0.0,) * max(1, variant.slots),
        "SLOTS": variant.slots,
        "SINGLE": variant.single,
        "SAGA": variant.rule is saga,
        "TRANSFORMED": variant.transformed,
        "L1": variant.l1,
    }
    for helper in (_visit_batch, _move):
        namespace[helper.__name__] = inlined(FunctionType(helper.__code__, namespace))
    specialized = FunctionType(loop.__code__, namespace)
    specialized.__qualname__ = _cache_name(variant)
    return specialized


def _cache_name(variant: Variant) -> str:
    """Return the name under which Numba caches a variant.

    Numba notices changes to this file only, so the name has a digest of the other sources. A name
    for each variant also keeps processes that compile different ones from writing the same file.
    """
    parts = [*SHARED_WITH_NUMPY, Variant, variant.rule, variant.family.gradient]
    paths = sorted({inspect.getfile(part) for part in parts})
    digest = hashlib.sha256(b"".join(Path(path).read_bytes() for path in paths))
    return f"{variant.name}_{digest.hexdigest()[:16]}"


def _signature(variant: Variant) -> Any:
    """Return the Numba types of the arguments of `loop`."""
    real = numba.float64
    integer = numba.int64
    group = numba.types.Tuple
    vector = numba.types.Array(real, 1, "C", readonly=True)
    matrix = numba.types.Array(real, 2, "C", readonly=True)
    rule_settings = group([real] * len(inspect.getfullargspec(variant.rule).kwonlyargs))
    family_settings = group([real] * len(variant.family.__match_args__))
    return numba.void(
        group([matrix, vector, real]),  # data
        group([vector] * 4),  # vectors
        group([rule_settings, family_settings, group([real] * 5)]),  # settings
        group([integer, integer, integer[::1], vector, real[::1]]),  # steps
        real[::1],  # saga_table
        group([integer[::1], real[:, :, ::1]]),  # known
        integer[::1],  # wanted
        real[:, :, ::1],  # out
        real[:, ::1],  # now
    )
