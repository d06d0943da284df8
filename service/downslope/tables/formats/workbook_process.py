"""A script that holds one workbook open for `workbook.py`, and imports nothing of ours so that it starts quickly.

Calamine allocates the whole rectangle that a sheet's cells span, and a copy of a shared string for each cell that uses
it, so a few kilobytes can ask for terabytes. It cannot be interrupted, and a failed allocation ends its process. Hence
this one, with a cap on its memory. It sends the sheets' names, and then for each name that it is sent the sheet's shape
and merged ranges, batches of the rows that hold anything, and None.
"""

import io
import pickle
import re
import sys
import zipfile
from contextlib import suppress
from xml.etree.ElementTree import iterparse

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

#: The top row, the left column and the bottom row of a merged range, from 0.
Merge = tuple[int, int, int]

DAMAGED = 3
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def serve(kind: str) -> None:
    content = pickle.load(sys.stdin.buffer)
    if (
        kind != "xls" and zipfile.ZipFile(io.BytesIO(content)).testzip()
    ):  # Calamine stops short of the checksums.
        sys.exit(DAMAGED)
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    _send({sheet.name: sheet.visible == SheetVisibleEnum.Visible for sheet in sheets})
    spans = _ods_merges(content) if kind == "ods" else None
    while True:
        sheet = workbook.get_sheet_by_name(
            pickle.load(sys.stdin.buffer), load_merged_cells=spans is None
        )
        top, left = sheet.start or (0, 0)
        merges = (
            [(*a, b[0]) for a, b in sheet.merged_cell_ranges]
            if spans is None
            else spans.get(sheet.name, [])
        )
        _send(
            (
                top + sheet.height,
                sheet.width,
                [(first + 1, at - left, last + 1) for first, at, last in merges],
            )
        )
        batch = []
        for line, cells in enumerate(sheet.iter_rows(empty_as_none=True) if sheet.start else (), 1):
            if cells.count(None) < len(cells):
                batch.append((line, cells))
            if len(batch) * sheet.width >= 2**14:
                _send(batch)
                batch = []
        _send(batch)
        _send(None)


def _ods_merges(content: bytes) -> dict[str, list[Merge]]:
    """By sheet. Calamine reads them from every format but this."""
    xml = zipfile.ZipFile(io.BytesIO(content)).read("content.xml")
    sheets: dict[str, list[Merge]] = {}
    merges, row, column = [], 0, 0
    for _, element in (
        iterparse(io.BytesIO(xml)) if re.search(rb'rows-spanned="(?!1")', xml) else ()
    ):
        if element.tag.endswith("table-cell"):
            if span := element.get(_TABLE + "number-rows-spanned"):
                merges.append((row, column, row + int(span) - 1))
            column += int(element.get(_TABLE + "number-columns-repeated", 1))
        elif element.tag == _TABLE + "table-row":
            row, column = row + int(element.get(_TABLE + "number-rows-repeated", 1)), 0
        elif element.tag == _TABLE + "table":
            sheets[element.get(_TABLE + "name", "")], merges, row = merges, [], 0
        element.clear()
    return sheets


def _send(message: object) -> None:
    pickle.dump(message, sys.stdout.buffer)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    with suppress(
        ImportError, ValueError
    ):  # Windows has no such caps, and the system's own may be lower.
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[2]),) * 2)
    try:
        serve(sys.argv[1])
    except BaseException as error:  # A panic in Rust is no Exception.
        sys.exit(1 if isinstance(error, MemoryError) or "limit exceeded" in str(error) else DAMAGED)
