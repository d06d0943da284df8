"""A file of any supported kind, or a data frame, as a table. A file's kind is told by its content, never its name."""

import gzip
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from typing import BinaryIO

from downslope.errors import InvalidInputError
from downslope.schemas.tables import FileFormat, ReadOptions
from downslope.settings import Settings
from downslope.tables.build import build_table
from downslope.tables.formats.archives import (
    DAMAGE,
    GZIP,
    WORKBOOKS,
    ZIP,
    only_table,
    open_zip,
    unpack,
)
from downslope.tables.formats.delimited import read_delimited
from downslope.tables.formats.foreign import refuse_foreign
from downslope.tables.formats.frames import read_frame
from downslope.tables.formats.json_files import is_json, read_json
from downslope.tables.formats.npy import read_npy
from downslope.tables.formats.parquet import read_parquet
from downslope.tables.formats.text import Text
from downslope.tables.formats.workbook import read_workbook
from downslope.tables.grid import Grid
from downslope.tables.layout.header import no_rows
from downslope.tables.limits import Limits, OnProgress, damaged, report_progress, reporting_to
from downslope.tables.table import Table

_SHEET_OPTIONS = {"sheet", "header_row"}
# The options that mean something for each kind of file. Those about cells apply to all.
_LAYOUT_OPTIONS = {
    "delimited": {"separator", "header_row", "encoding"},
    "json": {"encoding"},
    "json_lines": {"encoding"},
} | dict.fromkeys(("xlsx", "xlsb", "xls", "ods"), _SHEET_OPTIONS)


def read_table(
    file: BinaryIO,
    options: ReadOptions,
    settings: Settings,
    *,
    scratch: Callable[[], BinaryIO] = tempfile.TemporaryFile,
    progress: OnProgress = lambda share: None,
) -> tuple[Table, FileFormat]:
    """`file` must be seekable. `scratch` opens a temporary file, to decompress into."""
    limits = Limits(settings, file.seek(0, 2))
    limits.check_unpacked(file.tell())
    with reporting_to(progress), ExitStack() as stack:
        grid, found = _read_packed(file, options, limits, lambda: stack.enter_context(scratch()))
    table = _built(grid, found.type, options, limits)
    conventions = {(column.convention or "").partition(" ")[0] for column in table.columns}
    marks = [name for name, mark in (("point", "."), ("comma", ",")) if mark in conventions]
    orders = [order for order in ("dmy", "mdy", "ymd") if order in conventions]
    return table, found.model_copy(
        update={
            "decimal": found.decimal or (marks[0] if len(marks) == 1 else None),
            "date_order": orders[0] if len(orders) == 1 else None,
            "notes": grid.notes,
        }
    )


def table_from_frame(frame: object, options: ReadOptions, settings: Settings) -> Table:
    """`frame` is a pandas or Polars frame, an Arrow table, or anything else with `__arrow_c_stream__`.

    The levels of a pandas index that have a name become columns, and the others are not read.
    """
    limits = Limits(settings)
    return _built(read_frame(frame, limits), "a data frame", options, limits)


def _built(grid: Grid, kind: str, options: ReadOptions, limits: Limits) -> Table:
    given = options.model_dump(exclude_defaults=True).keys() & set().union(
        *_LAYOUT_OPTIONS.values()
    )
    if idle := given - _LAYOUT_OPTIONS.get(kind, set()):
        raise InvalidInputError(
            f"{min(idle)} does not apply to this file, which is {kind}.",
            remedy="Leave it out.",
            fix={"upload": dict.fromkeys(sorted(idle))},
        )
    if not grid.rows:
        raise no_rows()
    return build_table(grid, options, limits)


def _read_packed(
    file: BinaryIO, options: ReadOptions, limits: Limits, scratch: Callable[[], BinaryIO]
) -> tuple[Grid, FileFormat]:
    """Unwrap one gzip and one zip, in either order. What is still packed then is a workbook, or is refused."""
    layers: list[str] = []
    workbook = None
    try:
        while not workbook:
            if _start(file).startswith(GZIP) and "gzip" not in layers:
                layers.append("gzip")
                file = unpack(gzip.GzipFile(fileobj=file, mode="rb"), scratch(), limits)
            elif _start(file).startswith(ZIP):
                archive = open_zip(file)
                if kinds := [WORKBOOKS[name] for name in archive.namelist() if name in WORKBOOKS]:
                    workbook = kinds[0], sum(member.file_size for member in archive.infolist())
                elif "zip" in layers:
                    break
                else:
                    layers.append("zip")
                    file = unpack(archive.open(only_table(archive)), scratch(), limits)
            elif _start(file).startswith(b"\xd0\xcf\x11\xe0"):
                workbook = "xls", file.seek(0, 2)
            else:
                break
    except DAMAGE as error:
        raise damaged(
            "compressed file", "Save it again, and with curl use --data-binary, not -d."
        ) from error
    grid, found = (
        read_workbook(file, *workbook, options, limits)
        if workbook
        else _read_plain(file, options, limits)
    )
    return grid, found.model_copy(update={"compression": layers[0] if layers else None})


def _read_plain(file: BinaryIO, options: ReadOptions, limits: Limits) -> tuple[Grid, FileFormat]:
    start = _start(file)
    if start.startswith(b"PAR1") and not start[4:5].isalnum() and start[4:5] not in b',;\t |_"':
        return read_parquet(file, limits), FileFormat(type="parquet")
    if start.startswith(b"\x93NUMPY"):
        return read_npy(file, limits), FileFormat(type="npy")
    refuse_foreign(start)
    text = Text(file, options.encoding, report_progress)
    return read_json(text, limits) if is_json(text) else read_delimited(text, options, limits)


def _start(file: BinaryIO) -> bytes:
    file.seek(0)
    start = file.read(2**16)
    file.seek(0)
    return start
