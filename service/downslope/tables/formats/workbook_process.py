"""A script that parses one workbook for `workbook.py`, in a process with a cap on its memory.

Calamine allocates the whole rectangle that a sheet's cells span, and a copy of a shared string for
each cell that uses it, so a few kilobytes can ask for terabytes. It cannot be interrupted, and a
failed allocation ends its process. The script imports nothing of ours, so that it starts quickly.

Its arguments are the workbook's format and the cap in bytes. Messages are pickled:

    it receives        it sends
    the file's bytes   whether each sheet is visible, by name
    a sheet's name     the sheet's height, width and merged ranges; batches of its rows; then None
"""

import io
import pickle
import re
import sys
import zipfile
from contextlib import suppress
from typing import Any
from xml.etree.ElementTree import iterparse

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

DAMAGED = 3
"""The exit status if the file cannot be parsed. Any other status means that memory ran out."""

_Merge = tuple[int, int, int]
"""The top row, the left column and the bottom row of a merged range, from 0."""
_BATCH_CELLS = 2**14
"""The receiver handles this many cells between two checks for cancellation."""
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def serve(kind: str) -> None:
    """Receive a workbook, and send each sheet that is asked for until the process is ended."""
    file = io.BytesIO(pickle.load(sys.stdin.buffer))
    if kind != "xls" and zipfile.ZipFile(file).testzip():  # Calamine does not verify checksums.
        sys.exit(DAMAGED)
    file.seek(0)
    workbook = CalamineWorkbook.from_filelike(file)
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    _send({sheet.name: sheet.visible == SheetVisibleEnum.Visible for sheet in sheets})
    ods_merges = _ods_merges(file) if kind == "ods" else None
    while True:
        name = pickle.load(sys.stdin.buffer)
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=ods_merges is None)
        if ods_merges is None:
            merges = [(*start, end[0]) for start, end in sheet.merged_cell_ranges]
        else:
            merges = ods_merges.get(name, [])
        _send_sheet(sheet, merges)


def _send_sheet(sheet: Any, merges: list[_Merge]) -> None:
    """Send a sheet, with rows numbered from 1 and columns counted from its first filled one."""
    top, left = sheet.start or (0, 0)
    merges = [(first + 1, column - left, last + 1) for first, column, last in merges]
    _send((top + sheet.height, sheet.width, merges))
    batch = []
    if sheet.start:
        for line, cells in enumerate(sheet.iter_rows(empty_as_none=True), 1):
            if cells.count(None) < len(cells):
                batch.append((line, cells))
            if len(batch) * sheet.width >= _BATCH_CELLS:
                _send(batch)
                batch = []
    _send(batch)
    _send(None)


def _ods_merges(file: io.BytesIO) -> dict[str, list[_Merge]]:
    """Return the merged ranges of each sheet. Calamine reads them from every format but ods."""
    xml = zipfile.ZipFile(file).read("content.xml")
    if not re.search(rb'rows-spanned="(?!1")', xml):  # Most files need not be parsed again.
        return {}
    sheets = {}
    merges = []
    row = column = 0
    for _, element in iterparse(io.BytesIO(xml)):
        if element.tag.endswith("table-cell"):
            if span := element.get(f"{_TABLE}number-rows-spanned"):
                merges.append((row, column, row + int(span) - 1))
            column += int(element.get(f"{_TABLE}number-columns-repeated", 1))
        elif element.tag == f"{_TABLE}table-row":
            row += int(element.get(f"{_TABLE}number-rows-repeated", 1))
            column = 0
        elif element.tag == f"{_TABLE}table":
            sheets[element.get(f"{_TABLE}name", "")] = merges
            merges = []
            row = 0
        element.clear()
    return sheets


def _send(message: object) -> None:
    pickle.dump(message, sys.stdout.buffer)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    # Windows has no such caps, and the system's own may be lower.
    with suppress(ImportError, ValueError):
        import resource

        max_memory = int(sys.argv[2])
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (max_memory, max_memory))
    try:
        serve(sys.argv[1])
    except BaseException as error:  # A panic in Rust is not an `Exception`.
        if isinstance(error, MemoryError) or "limit exceeded" in str(error):
            sys.exit(1)
        sys.exit(DAMAGED)
