"""Read a file of any supported format, or a data frame, as a table.

A reader in `formats` turns the content into a `Grid`, and `build_table` then decides each column's
type. The format is told from the content, never from the file's name.
"""

import os
import re
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from typing import BinaryIO

from downslope.errors import InvalidInputError
from downslope.schemas.tables import FileFormat, ReadOptions
from downslope.settings import Settings
from downslope.tables.build import build_table
from downslope.tables.formats.delimited import DECIMAL_NAMES, only, read_delimited
from downslope.tables.formats.detection import (
    decompress,
    find_workbook,
    first_bytes,
    refuse_unsupported,
)
from downslope.tables.formats.frames import read_frame
from downslope.tables.formats.json_files import is_json, read_json
from downslope.tables.formats.npy import read_npy
from downslope.tables.formats.parquet import read_parquet
from downslope.tables.formats.text import TextFile
from downslope.tables.formats.workbook import read_workbook
from downslope.tables.grid import Grid
from downslope.tables.layout.header import no_rows
from downslope.tables.limits import Limits, OnProgress, reporting_to
from downslope.tables.table import Table
from downslope.tables.values.dates import DATE_ORDERS

_PARQUET = re.compile(rb'PAR1[^\w,;\t |"]')
"""This matches the start of a Parquet file, but not a CSV whose first column is named PAR1."""
_WORKBOOKS = ("xlsx", "xlsb", "xls", "ods")
_FORMATS_OF_OPTION = {
    "encoding": ("delimited", "json", "json_lines"),
    "header_row": ("delimited", *_WORKBOOKS),
    "separator": ("delimited",),
    "sheet": _WORKBOOKS,
}
"""These options apply only to some formats. All others apply to every format."""


def read_table(
    file: BinaryIO,
    options: ReadOptions,
    settings: Settings,
    *,
    scratch: Callable[[], BinaryIO] = tempfile.TemporaryFile,
    progress: OnProgress | None = None,
) -> tuple[Table, FileFormat]:
    """Return the table in a seekable file, and a description of how it was read.

    `scratch` opens a temporary file to decompress into. `progress` is called now and then with the
    share of the file that has been read.
    """
    file_bytes = file.seek(0, os.SEEK_END)
    limits = Limits(settings, file_bytes)
    limits.check_unpacked(file_bytes)
    with reporting_to(progress), ExitStack() as stack:
        file, compression = decompress(file, limits, lambda: stack.enter_context(scratch()))
        grid, file_format = _read_grid(file, options, limits)
    table = _build(grid, file_format.type, options, limits)

    # A column's convention starts with its decimal mark or date order.
    conventions = {(column.convention or "").partition(" ")[0] for column in table.columns}
    mark = only(conventions.intersection(DECIMAL_NAMES))
    return table, file_format.model_copy(
        update={
            "compression": compression,
            "decimal": file_format.decimal or DECIMAL_NAMES.get(mark),
            "date_order": only(conventions.intersection(DATE_ORDERS)),
            "notes": grid.notes,
        }
    )


def table_from_frame(frame: object, options: ReadOptions, settings: Settings) -> Table:
    """Return the table in a pandas or Polars frame, or in any object with `__arrow_c_stream__`.

    The levels of a pandas index that have a name become columns, and the others are not read.
    """
    limits = Limits(settings)
    return _build(read_frame(frame, limits), "a data frame", options, limits)


def _read_grid(file: BinaryIO, options: ReadOptions, limits: Limits) -> tuple[Grid, FileFormat]:
    """Hand a file that is not compressed to the reader of its format."""
    if workbook := find_workbook(file):
        return read_workbook(file, *workbook, options, limits)
    start = first_bytes(file)
    if _PARQUET.match(start):
        return read_parquet(file, limits), FileFormat(type="parquet")
    if start.startswith(b"\x93NUMPY"):
        return read_npy(file, limits), FileFormat(type="npy")
    refuse_unsupported(start)
    text = TextFile(file, options.encoding)
    if is_json(text):
        return read_json(text, limits)
    return read_delimited(text, options, limits)


def _build(grid: Grid, format_name: str, options: ReadOptions, limits: Limits) -> Table:
    """Return the grid's table, unless it has no rows or an option does not apply to its format."""
    inapplicable = [
        option
        for option, formats in _FORMATS_OF_OPTION.items()
        if getattr(options, option) is not None and format_name not in formats
    ]
    if inapplicable:
        raise InvalidInputError(
            f"{inapplicable[0]} does not apply to this file, which is {format_name}.",
            remedy="Leave it out.",
            fix={"upload": dict.fromkeys(inapplicable)},
        )
    if not grid.rows:
        raise no_rows()
    return build_table(grid, options, limits)
