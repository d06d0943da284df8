"""Excel workbooks: choose the sheet, and find the table on it."""

import zipfile
import zlib
from collections.abc import Sequence
from itertools import islice
from typing import BinaryIO
from xml.parsers import expat

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from downslope.errors import InvalidInputError
from downslope.schemas.tables import FileFormat, ReadOptions
from downslope.settings import Settings
from downslope.tables.formats.workbook_size import check_workbook
from downslope.tables.grid import Grid
from downslope.tables.layout.header import HEAD_ROWS, Row, find_layout, is_value
from downslope.tables.limits import OnProgress
from downslope.tables.names import NameIndex
from downslope.tables.values.cells import as_cell
from downslope.wording import quoted, quoted_list

_SheetRows = list[tuple[int, Sequence[object]]]
_DAMAGE = (zipfile.BadZipFile, zlib.error, expat.ExpatError, CalamineError, EOFError, OSError, RuntimeError)


def read_workbook(
    file: BinaryIO, options: ReadOptions, settings: Settings, progress: OnProgress
) -> tuple[Grid, FileFormat]:
    try:
        with zipfile.ZipFile(file) as archive:
            check_workbook(archive, settings, progress)
        file.seek(0)
        with CalamineWorkbook.from_filelike(file) as workbook:
            sheet, rows, others = _choose_sheet(workbook, options.sheet)
    except BaseException as error:
        # A panic in the Rust reader arrives as a BaseException whose class cannot be imported.
        if isinstance(error, (*_DAMAGE, ValueError, LookupError, OverflowError)) or "Panic" in type(error).__name__:
            raise InvalidInputError("The workbook is damaged, cut short or locked. Save it again as .xlsx.") from error
        raise

    skipped = set(options.skip_rows)
    rows = [(line, cells) for line, cells in rows if line not in skipped]
    layout = find_layout(_head(rows, HEAD_ROWS + min(options.header_row or 0, len(rows))), options.header_row)
    lines, body = zip(*(row for row in rows if row[0] >= layout.first_data_line), strict=True)
    grid = Grid.of_columns(layout.labels, list(zip(*body, strict=True)))
    grid.lines, grid.line_word = np.array(lines), "sheet row"
    grid.notes += layout.notes
    if others:
        grid.notes.append(f"Read the sheet {quoted(sheet)}. Set sheet to read another: {quoted_list(others)}.")
    return grid, FileFormat(type="xlsx", sheet=sheet, header_row=layout.header_line)


def _choose_sheet(workbook: CalamineWorkbook, wanted: str | None) -> tuple[str, _SheetRows, list[str]]:
    """The sheet's name and rows, and the names of the others that might have been meant."""
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is not None:
        if not (found := NameIndex(names).matches(wanted)):
            raise InvalidInputError(f"There is no sheet {quoted(wanted)}. The sheets are {quoted_list(names)}.")
        return names[found[0]], _rows(workbook, names[found[0]]), []

    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible] or names
    best: tuple[int, str, _SheetRows] = (-1, "", [])
    for name in visible:
        rows = _rows(workbook, name)
        numeric_rows = (row for row in _head(rows, 100) if row.filled > 1 and any(map(is_value, row.cells)))
        if (score := len(list(islice(numeric_rows, 5)))) > best[0]:
            best = score, name, rows
        if score == 5:
            break
    return best[1], best[2], [name for name in visible if name != best[1]]


def _rows(workbook: CalamineWorkbook, name: str) -> _SheetRows:
    """The rows that are not empty, by number. Empty and error cells are None."""
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    rows = enumerate(sheet.to_python(empty_as_none=True), 1 + (sheet.start or (0, 0))[0])
    return [(line, cells) for line, cells in rows if any(as_cell(cell) != "" for cell in cells)]


def _head(rows: _SheetRows, count: int) -> list[Row]:
    return [Row(line, [as_cell(cell) for cell in cells]) for line, cells in rows[:count]]
