"""Small files that ask for much, and the reports by which a caller can stop any reading."""

import gzip
import io
import json
from dataclasses import dataclass

import numpy as np
import openpyxl
import psutil
import pytest

from downslope.control import CancelledError, Control, using
from downslope.errors import DownslopeError, InvalidInputError
from downslope.schemas.tables import ReadOptions
from downslope.settings import MIB, Settings
from downslope.tables.limits import BATCH_SIZE
from downslope.tables.read import read_table
from downslope.tables.records import table_from_records
from downslope.tables.values import inference
from tests.tables.samples import contents, read, saved
from tests.tables.writers import ods, ods_cell, parquet, with_parts, workbook, zipped


@dataclass(eq=False)
class Counting(Control):
    checks: int = 0
    reserved: int = 0
    cancel_at: int = 0

    def check(self, ahead=0.0):
        self.checks += 1
        if self.checks == self.cancel_at:
            raise CancelledError

    def reserve(self, nbytes):
        self.reserved += nbytes


def far_apart(corner, sheets=1):
    book = openpyxl.Workbook()
    for sheet in [book.active, *(book.create_sheet() for _ in range(sheets - 1))]:
        sheet["A1"] = sheet[corner] = 1
    return saved(book.save)


def sheet_of(rows, strings=""):
    return with_parts(workbook(Data=[[1]]), rows=rows, strings=strings)


OWN_KEYS = [{f"key {row}": 1} for row in range(14_000)]
ABSURD = {
    "a far cell": (lambda: far_apart("AD1000000"), "stray cell"),
    "the last cell": (lambda: far_apart("XFD1048576"), "stray cell"),
    "many sheets that each fit": (lambda: far_apart("CV9000", sheets=50), "stray cell"),
    "one long string in every cell": (
        lambda: sheet_of('<row><c t="s"><v>0</v></c></row>' * 9000, f"<si><t>{'a' * MIB}</t></si>"),
        "after decompression",
    ),
    "repeated cells": (
        lambda: ods(
            [ods_cell(1, 'table:number-columns-repeated="900"')],
            'table:number-rows-repeated="100000"',
        ),
        "after decompression",
    ),
    "keys of their own": (lambda: json.dumps(OWN_KEYS), "nearly all gaps"),
    "empty records": (lambda: gzip.compress(b"{}\n" * 10**6), "nearly all gaps"),
    "zeros": (
        lambda: parquet(**dict.fromkeys("abcdefghijklmnopqrst", np.zeros(10**6))),
        "nearly all of them repeat",
    ),
    "a long list of files": (
        lambda: zipped({f"{name:0999}": "" for name in range(1100)}),
        "thousands of files",
    ),
}


@pytest.mark.parametrize("name", ABSURD)
def test_an_absurd_file_is_refused(name):
    if not psutil.LINUX and name in (
        "the last cell",
        "one long string in every cell",
        "repeated cells",
    ):
        pytest.skip("only Linux caps the memory of the workbook reader")
    make, message = ABSURD[name]
    with pytest.raises(DownslopeError, match=message):
        read(make())


def test_inline_records_are_bounded_too():
    with pytest.raises(InvalidInputError, match="nearly all gaps"):
        table_from_records(OWN_KEYS, "/r")
    with using(Counting(cancel_at=3)), pytest.raises(CancelledError):
        table_from_records([{"x": 1}] * 10**4, "/r")


def test_records_with_missing_values_agree_with_a_plain_loop():
    random = np.random.default_rng(1)
    records = [
        {
            key: str(random.choice(["ab", "cd"])) if key > "c" else random.normal()
            for key in random.choice([*"abcde"], 2)
        }
        for _ in range(200)
    ]
    assert contents(table_from_records(records, "")) == {
        key: [row.get(key) for row in records] for key in "abcde"
    }


def test_reading_many_different_texts_can_be_stopped(monkeypatch):
    control, cells_read = Counting(), []

    def read_cell(*cell):
        cells_read.append(cell)
        control.cancel_at = control.checks + 1 if len(cells_read) > 5000 else 0
        return 1.0

    monkeypatch.setattr(inference, "read_cell", read_cell)
    with using(control), pytest.raises(CancelledError):
        table_from_records([{"x": f"${row}"} for row in range(3 * BATCH_SIZE)], "/r")
    assert len(cells_read) < 2 * BATCH_SIZE


VALUES = np.random.default_rng(0).normal(size=100_000)
LONG = {
    "xlsx": lambda: sheet_of("".join(f"<row><c><v>{value}</v></c></row>" for value in VALUES)),
    "parquet": lambda: parquet(x=VALUES),
    "json columns": lambda: json.dumps({"x": VALUES.tolist()}).encode(),
    "json lines": lambda: "".join(f'{{"x": {value}}}\n' for value in VALUES).encode(),
    "zip": lambda: zipped({"x.csv": "\n".join(map(str, VALUES))}),
}


@pytest.mark.parametrize("name", LONG)
def test_reading_declares_its_memory_and_can_be_stopped(name):
    content, whole, children = LONG[name](), Counting(), psutil.Process().children()
    with using(whole):
        table, _ = read_table(io.BytesIO(content), ReadOptions(), Settings())
    assert table.numbers[:, 0].tolist() == VALUES.tolist()
    assert whole.reserved > table.numbers.nbytes
    with using(Counting(cancel_at=4)), pytest.raises(CancelledError):
        read_table(io.BytesIO(content), ReadOptions(), Settings())
    assert set(psutil.Process().children()) <= set(children)
