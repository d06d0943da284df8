"""Workbooks (xlsx, xlsb, xls and ods): choose the sheet, and find the table on it."""

import pickle
import subprocess
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import compress, islice
from typing import Any, BinaryIO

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

_BYTES_A_CELL = 32
#: The memory that calamine may take for each byte of the unpacked file, beyond a fixed allowance.
_GROWTH, _ALLOWANCE = {"xlsx": 6, "ods": 4, "xlsb": 10, "xls": 24}, 128 * MIB
_Ask = Callable[[object], Any]


@dataclass(frozen=True)
class _Sheet:
    name: str
    #: Those that are not empty, by number. Empty and error cells are None.
    rows: list[tuple[int, list[object]]]
    #: The first row's number, the column and the last row's number of each merged range.
    merges: list[tuple[int, int, int]]


def read_workbook(
    file: BinaryIO, kind: FileKind, unpacked: int, options: ReadOptions, limits: Limits
) -> tuple[Grid, FileFormat]:
    limits.check_unpacked(unpacked)
    cap = min(_ALLOWANCE + _GROWTH[kind] * unpacked, limits.settings.memory_budget_bytes // 2)
    control.reserve(cap)
    with _calamine(kind, cap, limits) as ask:
        file.seek(0)
        visible: dict[str, bool] = ask(file.read())
        names = [name for name in visible if visible[name]] or list(visible)
        if options.sheet is not None:
            names = [
                list(visible)[at] for at in NameIndex(list(visible)).matches(options.sheet)[:1]
            ]
            if not names:
                known = quoted_list(list(visible))
                raise InvalidInputError(
                    f"There is no sheet {quoted(options.sheet)}. The sheets are {known}."
                )
        sheet = _first_table(_sheets(ask, names, cap, limits))

    rows = list(
        compress(sheet.rows, ~among(np.array([line for line, _ in sheet.rows]), options.skip_rows))
    )
    top = rows[: HEAD_ROWS + min(options.header_row or 0, len(rows))]
    head = [Row(line, list(map(as_cell, CancellableList(cells)))) for line, cells in top]
    layout = find_layout(head, options)
    rows = [row for row in rows if row[0] >= layout.first_data_line]
    lines, width = [line for line, _ in rows], len(rows[0][1])
    merges = [
        merge for merge in sheet.merges if lines[0] <= merge[0] < merge[2] and 0 <= merge[1] < width
    ]
    for first, at, last in merges:
        control.check()
        covered = rows[bisect_left(lines, first) : bisect_right(lines, last)]
        for _, cells in covered:
            cells[at] = covered[0][1][at]
    grid = grid_of_rows(layout.labels, [cells for _, cells in rows], width, limits)
    grid.lines, grid.line_word, grid.has_nulls = np.array(lines), "sheet row", False
    grid.notes += layout.notes
    if merges:
        grid.notes.append(
            f"Gave each row the value of the merged cell that covers it ({counted(len(merges), 'cell')})."
        )
    if others := [name for name in names if name != sheet.name]:
        grid.notes.append(
            f"Read the sheet {quoted(sheet.name)}. Set sheet to read another: {quoted_list(others)}."
        )
    return grid, FileFormat(type=kind, sheet=sheet.name, header_row=layout.header_line)


@contextmanager
def _calamine(kind: str, cap: int, limits: Limits) -> Iterator[_Ask]:
    """A function that sends its argument, unless that is None, to the reader's process and awaits the next message."""
    command = [sys.executable, "-P", workbook_process.__file__, kind, str(cap)]
    child = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )

    def exchange(question: object) -> object:
        assert child.stdin
        assert child.stdout
        if question is not None:
            pickle.dump(question, child.stdin)
            child.stdin.flush()
        return pickle.load(child.stdout)

    def ask(question: object) -> Any:
        answer = pool.submit(exchange, question)
        while not wait([answer], 0.05).done:
            control.check()
        try:
            return answer.result()
        except (EOFError, OSError, pickle.UnpicklingError):
            if child.wait() != workbook_process.DAMAGED:
                raise _too_scattered(cap) from None
            raise damaged(
                "workbook",
                "Copy the table alone to a new workbook with no password, or save it as CSV.",
            ) from None

    with suppress(BrokenPipeError), child, ThreadPoolExecutor(1) as pool:
        try:
            yield ask
        finally:
            child.kill()


def _sheets(ask: _Ask, names: list[str], cap: int, limits: Limits) -> Iterator[_Sheet]:
    spanned = text = 0
    for name in names:
        height, width, merges = ask(name)
        Limits(limits.settings).check_table(height, width)
        spanned += _BYTES_A_CELL * height * width
        limits.check_unpacked(spanned)
        if spanned > cap:
            raise _too_scattered(cap)
        rows = []
        while (batch := ask(None)) is not None:
            letters = sum(len(cell) for _, cells in batch for cell in cells if type(cell) is str)
            limits.check_unpacked(text := text + letters)
            control.reserve(letters + len(batch) * (200 + 48 * width))
            rows += [row for row in batch if any(as_cell(cell) != "" for cell in row[1])]
            report_progress(min(1, len(rows) / (height or 1)))
        yield _Sheet(name, rows, merges)


def _first_table(sheets: Iterator[_Sheet]) -> _Sheet:
    """The first with five rows of numbers, or else the one with the most."""
    best, most = _Sheet("", [], []), -1
    for sheet in sheets:
        head = (Row(line, [as_cell(cell) for cell in cells]) for line, cells in sheet.rows[:100])
        numeric_rows = (row for row in head if row.filled > 1 and any(map(is_value, row.cells)))
        if (score := len(list(islice(numeric_rows, 5)))) > most:
            best, most = sheet, score
        if score == 5:
            break
    return best


def _too_scattered(cap: int) -> TooLargeError:
    return TooLargeError(
        f"The workbook takes over {cap // MIB:,} MiB after decompression, as happens when a stray cell lies far from "
        "the table. Copy the table alone to a new workbook, or save it as CSV."
    )
