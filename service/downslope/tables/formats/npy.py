"""Two-dimensional NumPy arrays. Nothing is ever unpickled."""

import tokenize
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from downslope.errors import InvalidInputError
from downslope.tables.grid import Grid
from downslope.tables.limits import Limits, damaged, report_progress

_BLOCK = 2**20


def read_npy(file: BinaryIO, limits: Limits) -> Grid:
    try:
        read_header = (
            npy.read_array_header_1_0
            if npy.read_magic(file) == (1, 0)
            else npy.read_array_header_2_0
        )
        shape, by_column, dtype = read_header(file)
        if len(shape) != 2 or dtype.kind not in "biuf":
            raise InvalidInputError(
                f"The .npy file has {len(shape)} dimensions of type {dtype.name}. Save a 2-D array of real numbers, "
                "with one row for each observation."
            )
        if min(shape) < 0:
            raise ValueError("a negative length")
        limits.reserve_table(*shape)
        grid = Grid(None, np.empty(shape[::-1]))
        lines = grid.numbers if by_column else grid.numbers.T  # As they lie in the file.
        step = _BLOCK // max(1, lines.shape[1]) + 1
        for start in range(0, len(lines) if lines.size else 0, step):
            report_progress(start / len(lines))
            part = lines[start : start + step]
            with np.errstate(over="ignore", invalid="ignore"):
                part[:] = np.frombuffer(file.read(part.size * dtype.itemsize), dtype).reshape(
                    part.shape
                )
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
