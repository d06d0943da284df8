"""Read a workbook (xlsx, xlsb, xls or ods): choose the sheet, and find the table on it.

The file is parsed by `workbook_process`, whose docstring says why and lists its messages.
"""

import pickle
import subprocess
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from itertools import compress, islice
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from downslope import control
from downslope.errors import InvalidInputError, TooLargeError
from downslope.schemas.tables import FileFormat, FileKind, ReadOptions
from downslope.settings import MIB
from downslope.tables.doubts import among
from downslope.tables.formats import workbook_process
from downslope.tables.grid import Grid
from downslope.tables.layout.header import HEAD_ROWS, Row, find_layout, is_value
from downslope.tables.limits import CancellableList, Limits, damaged, report_progress
from downslope.tables.names import NameIndex
from downslope.tables.records import grid_of_rows
from downslope.tables.values.cells import as_cell
from downslope.wording import counted, quoted, quoted_list

_BYTES_PER_CELL = 32
"""Calamine takes this much for each cell in the rectangle that a sheet spans, filled or not."""
_BASE_MEMORY = 128 * MIB
_MEMORY_PER_BYTE = {"xlsx": 6, "ods": 4, "xlsb": 10, "xls": 24}
"""Beyond the base, the parser may take this much memory for each byte of the unpacked file."""
_ENOUGH_ROWS = 5
"""A sheet with this many rows of values is taken for the table, without a look at later sheets."""


class _Sheet(NamedTuple):
    name: str
    rows: dict[int, list[object]]
    """The rows that are not empty, by their number from 1. An empty or error cell is None."""
    merges: list[tuple[int, int, int]]
    """Each merged range has the number of its first row, its column, and that of its last row."""

    def head(self, count: int) -> list[Row]:
        """Return the first rows, with their values as cells."""
        rows = islice(self.rows.items(), count)
        return [Row(line, list(map(as_cell, CancellableList(values)))) for line, values in rows]


def read_workbook(
    file: BinaryIO, kind: FileKind, unpacked_bytes: int, options: ReadOptions, limits: Limits
) -> tuple[Grid, FileFormat]:
    """Return the grid of the sheet that the options name, or else of the first with a table."""
    limits.check_unpacked(unpacked_bytes)
    max_memory = min(
        _BASE_MEMORY + _MEMORY_PER_BYTE[kind] * unpacked_bytes,
        limits.settings.memory_budget_bytes // 2,
    )
    control.reserve(max_memory)
    with _parser_process(kind, max_memory) as ask:
        file.seek(0)
        names = _candidate_sheets(ask(file.read()), options.sheet)
        sheet = _first_table(_read_sheets(ask, names, max_memory, limits))

    for line in list(compress(sheet.rows, among(np.array(list(sheet.rows)), options.skip_rows))):
        del sheet.rows[line]
    head = sheet.head(HEAD_ROWS + min(options.header_row or 0, len(sheet.rows)))
    layout = find_layout(head, options)
    lines = [line for line in sheet.rows if line >= layout.first_data_line]
    rows = [sheet.rows[line] for line in lines]
    merged = _fill_merged_cells(rows, lines, sheet.merges)

    grid = grid_of_rows(layout.labels, rows, len(rows[0]), limits)
    grid.lines = np.array(lines)
    grid.line_word = "sheet row"
    grid.has_nulls = False
    grid.notes += layout.notes
    if merged:
        grid.notes.append(
            "Gave each row the value of the merged cell that covers it "
            f"({counted(merged, 'cell')})."
        )
    if others := [name for name in names if name != sheet.name]:
        grid.notes.append(
            f"Read the sheet {quoted(sheet.name)}. Set sheet to read another: "
            f"{quoted_list(others)}."
        )
    return grid, FileFormat(type=kind, sheet=sheet.name, header_row=layout.header_line)


def _candidate_sheets(is_visible: dict[str, bool], wanted: str | None) -> list[str]:
    """Return the name of the wanted sheet, or else those of the visible sheets, or else all."""
    names = list(is_visible)
    if wanted is None:
        return list(filter(is_visible.get, names)) or names
    if matches := NameIndex(names).matches(wanted):
        return [names[matches[0]]]
    raise InvalidInputError(
        f"There is no sheet {quoted(wanted)}. The sheets are {quoted_list(names)}."
    )


def _fill_merged_cells(
    rows: list[list[object]], lines: list[int], merges: list[tuple[int, int, int]]
) -> int:
    """Copy each cell that is merged down the data into the rows it covers. Return how many."""
    count = 0
    for first, position, last in merges:
        if lines[0] <= first < last and 0 <= position < len(rows[0]):
            control.check()
            count += 1
            covered = rows[bisect_left(lines, first) : bisect_right(lines, last)]
            for row in covered:
                row[position] = covered[0][position]
    return count


@contextmanager
def _parser_process(kind: str, max_memory: int) -> Iterator[Callable[..., Any]]:
    """Start `workbook_process`, and yield a function that returns its next message.

    The function first sends its argument, if it is given one. It can be cancelled while it waits,
    since the pipes are served by another thread.
    """
    command = [sys.executable, "-P", workbook_process.__file__, kind, str(max_memory)]
    child: Any = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )

    def exchange(message: object) -> object:
        if message is not None:
            pickle.dump(message, child.stdin)
            child.stdin.flush()
        return pickle.load(child.stdout)

    def ask(message: object = None) -> Any:
        answer = pool.submit(exchange, message)
        while not wait([answer], timeout=0.05).done:
            control.check()
        try:
            return answer.result()
        except (EOFError, OSError, pickle.UnpicklingError):
            if child.wait() != workbook_process.DAMAGED:
                raise _out_of_memory(max_memory) from None
            raise damaged(
                "workbook",
                "Copy the table alone to a new workbook with no password, or save it as CSV.",
            ) from None

    with suppress(BrokenPipeError), child, ThreadPoolExecutor(1) as pool:
        try:
            yield ask
        finally:
            child.kill()


def _read_sheets(
    ask: Callable[..., Any], names: list[str], max_memory: int, limits: Limits
) -> Iterator[_Sheet]:
    """Yield the named sheets as they are wanted. The limits apply to all of them together."""
    spanned_bytes = text_bytes = 0
    for name in names:
        height, width, merges = ask(name)
        # The rectangle may be mostly empty, so it is not compared with the size of the file.
        Limits(limits.settings).check_table(height, width)
        spanned_bytes += _BYTES_PER_CELL * height * width
        limits.check_unpacked(spanned_bytes)
        if spanned_bytes > max_memory:
            raise _out_of_memory(max_memory)
        rows = {}
        for batch in iter(ask, None):
            letters = sum(len(cell) for _, cells in batch for cell in cells if type(cell) is str)
            text_bytes += letters
            limits.check_unpacked(text_bytes)
            control.reserve(letters + len(batch) * (200 + 48 * width))  # As Python objects.
            for line, cells in batch:
                if any(as_cell(cell) != "" for cell in cells):
                    rows[line] = cells
            report_progress(min(1, len(rows) / (height or 1)))
        yield _Sheet(name, rows, merges)


def _first_table(sheets: Iterator[_Sheet]) -> _Sheet:
    """Return the first sheet with enough rows of values near its top, or the one with the most."""
    best = _Sheet("", {}, [])
    best_count = -1
    for sheet in sheets:
        rows = (row for row in sheet.head(100) if row.filled > 1 and any(map(is_value, row.cells)))
        count = len(list(islice(rows, _ENOUGH_ROWS)))
        if count == _ENOUGH_ROWS:
            return sheet
        if count > best_count:
            best = sheet
            best_count = count
    return best


def _out_of_memory(max_memory: int) -> TooLargeError:
    return TooLargeError(
        f"The workbook takes over {max_memory // MIB:,} MiB after decompression, as happens when a "
        "stray cell lies far from the table. Copy the table alone to a new workbook, or save it as "
        "CSV."
    )
