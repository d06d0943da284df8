"""Read a two-dimensional NumPy array. Nothing is ever unpickled."""

import tokenize
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from downslope.errors import InvalidInputError
from downslope.tables.grid import Grid
from downslope.tables.limits import Limits, damaged, report_progress

_BATCH_CELLS = 2**20
"""This many values are copied at once, which takes milliseconds and a few megabytes."""


def read_npy(file: BinaryIO, limits: Limits) -> Grid:
    """Return the array as a grid of numbers without labels."""
    try:
        if npy.read_magic(file) == (1, 0):
            shape, fortran_order, dtype = npy.read_array_header_1_0(file)
        else:
            shape, fortran_order, dtype = npy.read_array_header_2_0(file)
        if len(shape) != 2 or dtype.kind not in "biuf":
            raise InvalidInputError(
                f"The .npy file has {len(shape)} dimensions of type {dtype.name}. Save a 2-D array "
                "of real numbers, with one row for each observation."
            )
        if min(shape) < 0:
            raise ValueError("a negative length")
        limits.reserve_table(*shape)
        grid = Grid(None, np.empty(shape[::-1]))
        if not grid.numbers.size:
            return grid
        # The rows of this view are in the order of the file.
        target = grid.numbers if fortran_order else grid.numbers.T
        step = _BATCH_CELLS // target.shape[1] + 1
        for start in range(0, len(target), step):
            report_progress(start / len(target))
            batch = target[start : start + step]
            values = np.frombuffer(file.read(batch.size * dtype.itemsize), dtype)
            with np.errstate(over="ignore", invalid="ignore"):
                batch[:] = values.reshape(batch.shape)
    except (
        ValueError,
        TypeError,
        SyntaxError,
        OverflowError,
        RecursionError,
        tokenize.TokenError,
    ) as error:
        raise damaged(".npy file", "Save it again with numpy.save.") from error
    return grid
