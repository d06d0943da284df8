"""A file of any supported kind as a table. The kind is told by the content, never by the name."""

import gzip
import tempfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from typing import BinaryIO

from downslope.errors import InvalidInputError
from downslope.schemas.tables import FileFormat, ReadOptions
from downslope.settings import Settings
from downslope.tables.formats.delimited import read_delimited
from downslope.tables.formats.json_files import is_json, read_json
from downslope.tables.formats.npy import read_npy
from downslope.tables.formats.parquet import read_parquet
from downslope.tables.formats.text import BLOCK_BYTES, Text
from downslope.tables.formats.workbook import read_workbook
from downslope.tables.grid import Grid
from downslope.tables.layout.header import no_rows
from downslope.tables.limits import OnProgress, check_unpacked
from downslope.tables.table import Table
from downslope.tables.values.columns import Hints, build_table

_GZIP, _ZIP, _PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"PAR1"
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password",
    b"%PDF-": "a PDF",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
    b"\x80\x04\x95": "a pickle, which is never loaded",
    b"\x80\x05\x95": "a pickle, which is never loaded",
    b"SQLite format": "a database",
    b"ARROW1": "an Arrow file",
    b"BZh91AY": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"<!DOCTYPE": "a web page",
    b"<!doctype": "a web page",
    b"<html": "a web page",
    b"<?xml": "XML",
    _GZIP: "compressed twice",
}
# The options that mean something for each kind of file, besides those about cells.
_LAYOUT_OPTIONS = {
    "delimited": {"separator", "header_row", "skip_rows", "encoding"},
    "xlsx": {"sheet", "header_row", "skip_rows"},
    "json": {"encoding"},
    "json_lines": {"encoding"},
}
_CELL_OPTIONS = {"decimal", "date_order", "text_columns"}


def read_table(
    file: BinaryIO,
    options: ReadOptions,
    settings: Settings,
    *,
    scratch: Callable[[], BinaryIO] = tempfile.TemporaryFile,
    progress: OnProgress = lambda share: None,
) -> tuple[Table, FileFormat]:
    """`file` must be seekable. `scratch` opens a temporary file, to decompress into."""
    check_unpacked(file.seek(0, 2), settings)
    with ExitStack() as stack:
        compressed = _start(file).startswith(_GZIP)
        if compressed:
            file = _gunzip(file, stack.enter_context(scratch()), settings, progress)
        grid, found = _read_grid(file, options, settings, progress)
    given = options.model_dump(exclude_defaults=True).keys()
    if idle := given - _CELL_OPTIONS - _LAYOUT_OPTIONS.get(found.type, set()):
        raise InvalidInputError(f"{min(idle)} does not apply to this file, which is {found.type}. Leave it out.")
    if not grid.rows:
        raise no_rows()

    table = build_table(grid, Hints.of(options), settings)
    conventions = {column.convention for column in table.columns}
    marks = [name for name, mark in (("point", "."), ("comma", ",")) if mark in conventions]
    orders = [order for order in ("dmy", "mdy", "ymd") if order in conventions]
    return table, found.model_copy(
        update={
            "compression": "gzip" if compressed else None,
            "decimal": found.decimal or (marks[0] if len(marks) == 1 else None),
            "date_order": orders[0] if len(orders) == 1 else None,
            "notes": grid.notes,
        }
    )


def memory_needed(file: BinaryIO) -> int:
    """A generous guess at the bytes that reading takes, from the size and the kind of the file."""
    start = _start(file).lstrip()
    growth = 30 if start.startswith((_GZIP, _ZIP, _PARQUET)) else 8 if start.startswith((b"[", b"{")) else 3
    return growth * file.seek(0, 2)


def _read_grid(
    file: BinaryIO, options: ReadOptions, settings: Settings, progress: OnProgress
) -> tuple[Grid, FileFormat]:
    start = _start(file)
    if start.startswith(_ZIP):
        return read_workbook(file, options, settings, progress)
    if start.startswith(_PARQUET) and not start[4:5].isalnum() and start[4:5] not in b',;\t |_"':
        return read_parquet(file, settings), FileFormat(type="parquet")
    if start.startswith(b"\x93NUMPY"):
        return read_npy(file, settings), FileFormat(type="npy")
    for magic, what in _UNSUPPORTED.items():
        if start.startswith(magic):
            raise InvalidInputError(
                f"The file is {what}. Send CSV, TSV, xlsx, Parquet, JSON or .npy, plain or gzipped."
            )
    text = Text(file, options.encoding, progress)
    return read_json(text, settings) if is_json(text) else read_delimited(text, options, settings)


def _start(file: BinaryIO) -> bytes:
    file.seek(0)
    start = file.read(16)
    file.seek(0)
    return start


def _gunzip(source: BinaryIO, target: BinaryIO, settings: Settings, progress: OnProgress) -> BinaryIO:
    try:
        with gzip.GzipFile(fileobj=source, mode="rb") as stream:
            while block := stream.read(BLOCK_BYTES):
                check_unpacked(target.tell() + len(block), settings)
                target.write(block)
                progress(0.0)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InvalidInputError(
            "The gzip file is damaged or cut short. Compress it again, and with curl use --data-binary, not -d."
        ) from error
    return target
