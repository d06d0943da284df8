"""Two-dimensional NumPy arrays. Nothing is ever unpickled."""

import tokenize
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from downslope.errors import InvalidInputError
from downslope.settings import Settings
from downslope.tables.grid import Grid
from downslope.tables.limits import check_size


def read_npy(file: BinaryIO, settings: Settings) -> Grid:
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, by_column, dtype = read_header(file)
        if len(shape) != 2 or dtype.kind not in "biuf":
            raise InvalidInputError(
                f"The .npy file has {len(shape)} dimensions of type {dtype.name}. Save a 2-D array of real numbers, "
                "with one row for each observation."
            )
        if min(shape) < 0:
            raise ValueError("a negative length")
        check_size(shape[0], shape[1], settings)
        values = np.frombuffer(file.read(shape[0] * shape[1] * dtype.itemsize), dtype)
        values = values.reshape(shape, order="F" if by_column else "C")
    except (ValueError, TypeError, SyntaxError, OverflowError, RecursionError, tokenize.TokenError) as error:
        raise InvalidInputError("The .npy file is damaged or cut short. Save it again with numpy.save.") from error
    with np.errstate(over="ignore", invalid="ignore"):
        return Grid(None, np.array(values.T, dtype=np.float64, order="C"))
