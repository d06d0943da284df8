"""The formats that are not delimited text, and the limits on all of them."""

import gzip
import json
import pickle
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from downslope.errors import DownslopeError, InvalidInputError, TooLargeError
from downslope.settings import Settings
from tests.tables.samples import choose, contents, expected, houses, read, saved
from tests.tables.writers import parquet, with_parts, workbook

HOUSES = houses()
RECORDS = HOUSES.assign(sold=HOUSES["sold"].dt.strftime("%Y-%m-%d")).to_dict("records")
FILES = {
    "xlsx": saved(HOUSES.to_excel, index=False),
    "parquet": saved(HOUSES.to_parquet),
    "json": json.dumps(RECORDS, indent=1).encode(),
    "json_lines": "\r\n".join(map(json.dumps, RECORDS)).encode("utf-16"),
}


def npy(array):
    return saved(lambda file: np.save(file, array))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("kind", FILES)
def test_each_format_gives_the_same_table(kind, pack):
    table, found = read(pack(FILES[kind]))
    assert contents(table) == expected(HOUSES)
    assert found.type == kind


def test_a_workbook_as_people_lay_it_out():
    rows = [
        ["Prices"],
        [],
        [None, " x ", "y"],
        [None, 1, "2,5"],
        [],
        [None, "#DIV/0!", 4],
        [None, 3, 6.5],
    ]
    content = workbook(
        Notes=[["Read me"], ["Version", 2]],
        Data=[*rows, [None, "Total", 13]],
        Old=[["a", "b"], [1, 2]],
    )
    table, found = read(content)
    assert contents(table) == {"x": [1, None, 3], "y": [2.5, 4, 6.5]}
    assert (found.sheet, found.header_row) == ("Data", 3)
    assert table.columns[0].first_missing.row == "row 2 (sheet row 6)"
    assert contents(read(content, sheet="old")[0]) == {"a": [1], "b": [2]}
    with pytest.raises(InvalidInputError, match='The sheets are "Notes", "Data", "Old"'):
        read(content, sheet="New")


def test_rows_are_numbered_as_in_the_sheet_when_the_table_is_offset():
    table, found = read(saved(HOUSES.to_excel, startrow=3, startcol=2))
    assert found.header_row == 4
    assert choose(table, "price").left_out == {"column_1": "it holds row numbers"}


def test_parquet_types():
    table, _ = read(
        parquet(
            day=[date(1970, 1, 3), None],
            at=pa.array(
                [datetime(1970, 1, 1, 12, tzinfo=UTC), None], pa.timestamp("ns", "Asia/Tokyo")
            ),
            price=[Decimal("0.30"), Decimal("1234567.89")],
            large=pa.array([2**63, None], pa.uint64()),
            flag=[True, None],
            kind=pa.array(["b", "a"]).dictionary_encode(),
            nothing=[None, None],
            tags=[[1], [2]],
        )
    )
    assert contents(table) == {
        "day": [2, None],
        "at": [0.5, None],
        "price": [0.3, 1234567.89],
        "large": [2.0**63, None],
        "flag": [1, None],
        "kind": ["b", "a"],
        "nothing": [None, None],
        "tags": ["[…]", "[…]"],
    }
    assert [column.type for column in table.columns[:6]] == [
        "date",
        "date",
        "number",
        "number",
        "boolean",
        "text",
    ]
    assert "a list or an object" in table.columns[-1].doubts[0].reason


@pytest.mark.parametrize(
    "convert", [np.array, np.asfortranarray, lambda rows: np.array(rows, ">f4")]
)
def test_npy(convert):
    assert contents(read(npy(convert([[1, 2], [3, 4], [5, 7]])))[0]) == {
        "column_1": [1, 3, 5],
        "column_2": [2, 4, 7],
    }


def test_json_as_programs_write_it():
    wrapped = '{"count": 2, "data": [{"x": NaN, "y": 1}, {"y": "2", "x": 3}]}'
    assert contents(read(wrapped)[0]) == {"x": [None, 3], "y": [1, 2]}
    assert contents(read('{"x": 1, "y": 2}\n')[0]) == {"x": [1], "y": [2]}


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy(np.array([[Trap()]])), "2-D array of real numbers"),
        (pickle.dumps(Trap()), "never loaded"),
        (npy(np.zeros(3)), "1 dimensions"),
        (npy(np.zeros((0, 3))), "no rows"),
        (npy(np.zeros((3, 0))), "no values"),
        (npy(np.zeros((9, 9)))[:-8], "cut short"),
        (FILES["parquet"][:-20], "cut short"),
        (FILES["xlsx"][:-20], "cut short"),
        (gzip.compress(b"x,y\n1,2\n")[:-5], "cut short"),
        (workbook(Empty=[]), "no rows"),
        (b'[{"x": 1},\n]', "line 2, column 1|line 1, column 10"),
        (b'{"x": 1}\n{"x": 2}\n{"x": }\n', "line 3"),
        (b"[1, 2, 3]", "Item 1 is not an object"),
        (b"[[1, 2], [3]]", "Row 2 is not a list of 2 values"),
        (b'{"a": [{"x": 1}], "b": [{"x": 2}]}', 'more than one table: "a", "b"'),
        (b'{"file": "x,y\\n1,2\\n", "header_row": 1}', "Send the file itself"),
        (b'{"path": "houses.csv"}', "Send the file itself"),
        (b'{"x": [1, 2, 3], "y": [3, 4]}', '"x" has 3 values, but "y" has 2'),
        (b"[]", "no rows"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_files_are_refused(content, message):
    with pytest.raises(InvalidInputError, match=message):
        read(content)


@pytest.mark.parametrize("content", [*FILES.values(), npy(np.eye(3))], ids=[*FILES, "npy"])
def test_damage_never_gives_another_exception(content):
    chance = random.Random(0)
    refused = 0
    for _ in range(40):
        damaged = bytearray(content)
        for _ in range(3):
            damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        try:
            read(bytes(damaged))
        except DownslopeError:
            refused += 1
    assert refused > 0


BOMBS = {
    "gzip": gzip.compress(b"1,2\n" * 100_000),
    "parquet rows": parquet(x=np.zeros(100_000)),
    "zip": with_parts(FILES["xlsx"], rows="<row/>" * 100_000),
    "far cell": with_parts(
        FILES["xlsx"], rows='<row><c r="A1"><v>1</v></c><c r="CV9000"><v>1</v></c></row>'
    ),
    "shared string": with_parts(
        FILES["xlsx"],
        rows='<row><c t="s"><v>0</v></c></row>' * 100,
        strings=f"<si><t>{'a' * 9000}</t></si>",
    ),
}


@pytest.mark.parametrize("name", BOMBS)
def test_the_size_limit_applies_after_decompression(name):
    assert len(BOMBS[name]) < 10_000
    with pytest.raises(TooLargeError, match="after decompression"):
        read(BOMBS[name], Settings(max_upload_bytes=200_000))


@pytest.mark.parametrize(
    "content", [*FILES.values(), HOUSES.to_csv(), npy(np.eye(20))], ids=[*FILES, "csv", "npy"]
)
def test_the_cell_limit(content):
    with pytest.raises(InvalidInputError, match="DOWNSLOPE_MAX_CELLS"):
        read(content, Settings(max_cells=100))
