"""What each format can hold, as the programs that write it do."""

import gzip
import io
import json
import uuid
import warnings
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from downslope.errors import DownslopeError, InvalidInputError
from downslope.interface.frames import write_parquet
from downslope.schemas.tables import ReadOptions
from downslope.settings import Settings
from downslope.tables.read import table_from_frame
from tests.tables.samples import contents, expected, houses, read, saved
from tests.tables.writers import ods, ods_cell, parquet, workbook, zipped

HOUSES = houses()
CSV = HOUSES.to_csv(index=False)
FIXTURES = Path(__file__).parent / "fixtures"


def of_frame(frame, **options):
    return table_from_frame(frame, ReadOptions(**options), Settings())


def written(table, **options):
    return saved(lambda file: pq.write_table(pa.table(table), file, **options))


def to_json(frame, **options):
    with warnings.catch_warnings(
        action="ignore"
    ):  # pandas means to stop writing dates as milliseconds.
        return frame.to_json(**options)


@pytest.mark.parametrize(("name", "kind"), [("days.xls.gz", "xls"), ("days.xlsb", "xlsb")])
def test_binary_workbooks(name, kind):
    table, found = read((FIXTURES / name).read_bytes(), sheet="data")
    assert contents(table) == {
        "g": ["a", "a", "b"],
        "day": [19723, 19724, 19725],
        "y": [1.5, 2.5, 3.5],
    }
    assert found.type == kind


def test_ods_with_merged_and_repeated_cells():
    twice = 'table:number-columns-repeated="2"'
    rows = [
        "".join(map(ods_cell, "xyg")),
        ods_cell(1, twice) + ods_cell("a", 'table:number-rows-spanned="2"'),
        ods_cell(2, twice) + "<table:covered-table-cell/>",
        ods_cell(3, twice),
    ]
    table, found = read(ods(rows))
    assert contents(table) == {"x": [1, 2, 3], "y": [1, 2, 3], "g": ["a", "a", None]}
    assert found.type == "ods"


def test_a_merged_label_covers_its_rows_and_a_merged_title_stays_one():
    book = openpyxl.Workbook()
    for row in [
        ["Yields"],
        [],
        ["g", "y"],
        ["a", 1],
        [None, 2],
        [None, 3],
        ["b", 4],
        [None, 5],
        [None, 6],
    ]:
        book.active.append([None, *row])
    for cells in ("B1:C2", "B4:B6", "B7:B8"):
        book.active.merge_cells(cells)
    table, _ = read(saved(book.save))
    assert contents(table) == {"g": ["a", "a", "a", "b", "b", None], "y": [1, 2, 3, 4, 5, 6]}
    assert any("merged" in note for note in table.notes)


TIMES = {
    "took": [timedelta(seconds=90), timedelta(hours=30), None],
    "at": [time(0, 1), None, time(13, 0, 5)],
}


@pytest.mark.parametrize(
    "make",
    [
        lambda: read(workbook(Data=[list(TIMES), *zip(*TIMES.values(), strict=True)]))[0],
        lambda: read(parquet(**TIMES))[0],
        lambda: of_frame(
            pa.table(TIMES).cast(pa.schema({"took": pa.duration("ns"), "at": pa.time32("s")}))
        ),
        lambda: of_frame(pd.DataFrame(TIMES)),
    ],
)
def test_durations_and_times_are_seconds(make):
    table = make()
    assert contents(table) == {"took": [90, 108_000, None], "at": [60, None, 46_805]}
    assert all("seconds" in column.notes[0] for column in table.columns)


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_text_in_every_encoding(encoding):
    columns = {"g": ["NA", None, "é"], "raw": [b"abc", b"caf\xe9", None]}
    table, _ = read(
        written(columns, use_dictionary=False, column_encoding=encoding, row_group_size=2)
    )
    assert contents(table) == {"g": ["NA", None, "é"], "raw": ["abc", r"caf\xe9", None]}


def test_parquet_uuids():
    ids = [uuid.UUID(int=7), uuid.UUID(int=2**127)]
    assert contents(read(parquet(key=pa.array([key.bytes for key in ids], pa.uuid())))[0]) == {
        "key": [*map(str, ids)]
    }


def test_int96_dates_far_from_today():
    days = [datetime(1500, 1, 1), datetime(9999, 12, 31)]
    table, _ = read(written({"day": days}, use_deprecated_int96_timestamps=True))
    assert contents(table) == {"day": [(day - datetime(1970, 1, 1)).days for day in days]}


def test_a_page_that_fails_its_checksum_is_refused():
    content = written({"x": [1.0, 2.5, 4.0]}, write_page_checksum=True, compression="none")
    with pytest.raises(InvalidInputError, match="damaged"):
        read(content.replace(np.float64(2.5).tobytes(), np.float64(3.5).tobytes()))


def test_long_columns_are_joined_from_their_pieces():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": random.normal(size=70_000), "g": np.sort(random.choice(list("abcdef"), 70_000))}
    )
    assert contents(read(saved(frame.to_parquet, row_group_size=50_000))[0]) == frame.to_dict(
        "list"
    )


RECORDS = [{"x": x, "tags": ["a"], "about": {"k": x}, "y": 2 * x} for x in (1, 2, 4)]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(RECORDS),
        "\n".join(map(json.dumps, RECORDS)),
        written(pa.Table.from_pylist(RECORDS)),
    ],
)
def test_nested_columns_are_left_out_of_an_upload(client, content):
    dataset = {"id": client.post("/v1/datasets", content=content).json()["id"], "target": "y"}
    assert client.post("/v1/fit", json={"dataset": dataset}).json()["parameters"] == pytest.approx(
        [0, 2], abs=1e-6
    )


@pytest.mark.parametrize("dates", ["epoch", "iso"])
@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table", "values"])
@pytest.mark.parametrize("index", [range(24), range(99, 75, -1), [f"r{row}" for row in range(24)]])
def test_json_in_every_orient(orient, dates, index):
    table, _ = read(
        to_json(
            HOUSES.set_axis(index), orient=orient, date_format="iso" if orient == "table" else dates
        )
    )
    assert list(contents(table).values()) == list(expected(HOUSES).values())
    assert orient == "values" or list(contents(table)) == list(HOUSES)


@pytest.mark.parametrize(
    "document",
    [
        {"x": [1, 2], "g": ["ab", float("nan")]},
        [["x", "g"], [1, "ab"], [2, None]],
        {"range": "A1:B3", "values": [["x", "g"], [1, "ab"], [2, None]]},
        {"x": {"0": 1, "1": 2}, "g": {"0": "ab"}},
        [{"x": 1, "g": "ab"}, {"x": 2}],
    ],
)
def test_other_shapes_of_json(document):
    assert contents(read(json.dumps(document))[0]) == {"x": [1, 2], "g": ["ab", None]}


def test_json_with_numbers_both_ways_has_the_default_orient():
    assert contents(read(pd.DataFrame([[1, 2, 3], [4, 5, 7]]).to_json())[0]) == {
        "0": [1, 4],
        "1": [2, 5],
        "2": [3, 7],
    }


def test_large_round_amounts_are_no_dates():
    amounts = [1.2e12, 1.5e12, 2.7e12, 1.8e12, 2.1e12]
    table, _ = read(json.dumps({"gdp": amounts, "created_at": [1.7e12 + 1] * 5}))
    assert [column.type for column in table.columns] == ["number", "date"]


@pytest.mark.parametrize(
    "content", [CSV, gzip.compress(CSV.encode()), saved(HOUSES.to_excel, index=False)], ids=len
)
def test_a_zip_with_one_table(content):
    litter = dict.fromkeys(
        ["data/", "__MACOSX/data/._houses", "data/.DS_Store", "README.txt", "data/paper.pdf"], "?"
    )
    table, found = read(zipped(litter | {"data/houses": content}))
    assert (contents(table), found.compression) == (expected(HOUSES), "zip")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"train.csv": CSV, "test.csv": CSV}), '"train.csv", "test.csv"'),
        (zipped({"a.zip": zipped({"a.csv": CSV})}), "compressed twice"),
        (zipped({"a.csv": CSV}, zipfile.ZIP_BZIP2), "unusual compression"),
        (b"+1 1:0.5 3:-1e-3\n-1 2:1\n", "LIBSVM.*load_svmlight_file"),
        (b"12 1:1 2:1\r\n14 1:2 2:0\r\n", "LIBSVM"),
        (b"% Iris\n\n@RELATION iris\n@attribute x numeric\n@data\n1\n", "ARFF.*loadarff"),
        (saved(HOUSES.to_stata, version=114), "Stata.*read_stata"),
        (saved(HOUSES.to_stata, version=118), "Stata"),
        (b"$FL2@(#) IBM SPSS STATISTICS", "SPSS"),
        (gzip.compress(b"X\n\0\0\0\3\0\4"), "RDS"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (saved(HOUSES.to_feather), "Feather"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats_are_refused_by_name(content, message):
    with pytest.raises(InvalidInputError, match=message) as refusal:
        read(content)
    assert refusal.value.code == "unsupported_format"


def test_times_of_day_are_not_libsvm():
    assert read("1 10:30\n2 11:45\n3 12:00\n")[0].rows == 3


def test_a_pandas_frame_keeps_its_types():
    frame = pd.DataFrame(
        {
            "grade": pd.Categorical([3, 1, None]),
            "band": pd.cut([1, 5, 9], [0, 4, 10]),
            "count": pd.array([1, None, 3], "Int64"),
            "flag": pd.array([True, None, False], "boolean"),
            "day": pd.to_datetime(["1970-01-02", None, "1970-01-04"]),
            "month": pd.period_range("1970-01", periods=3, freq="M"),
            "region": ["NA", None, "EU"],
            "mixed": [np.int64(1), "2.5", pd.NA],
            "words": ["a", date, float("nan")],
            "when": [date(1970, 1, 2), datetime(1970, 1, 2, 12), pd.NaT],
            7: [Decimal("0.1"), None, Decimal(2)],
        }
    )
    table = of_frame(frame, text_columns=["count"])
    assert contents(table) == {
        "grade": ["3", "1", None],
        "band": ["(0, 4]", "(4, 10]", "(4, 10]"],
        "count": ["1", None, "3"],
        "flag": [1, None, 0],
        "day": [1, None, 3],
        "month": [0, 31, 59],
        "region": ["NA", None, "EU"],
        "mixed": [1, 2.5, None],
        "words": ["a", str(date), None],
        "when": [1, 1.5, None],
        "7": [0.1, None, 2],
    }
    assert [column.type for column in table.columns[3:6]] == ["boolean", "date", "date"]


@pytest.mark.parametrize("make", [of_frame, lambda frame: read(saved(frame.to_parquet))[0]])
def test_only_an_index_with_a_name_is_a_column(make):
    frame = pd.DataFrame({"y": [1.5, 2.5, 4], "grade": pd.Categorical([3, 1, 3])})
    plain = {"y": [1.5, 2.5, 4], "grade": ["3", "1", "3"]}
    assert contents(make(frame.set_axis([7, 2, 3]))) == plain
    assert contents(make(frame.set_axis(pd.RangeIndex(2001, 2004, name="year")))) == plain | {
        "year": [2001, 2002, 2003]
    }
    dated = make(frame.set_axis(pd.date_range("2024", periods=3)))
    assert contents(dated) == plain
    assert "reset_index" in dated.notes[0]


def test_a_frame_is_read_alike_here_and_after_an_upload():
    frame = pd.DataFrame(
        {
            "grade": pd.Categorical([3, 1, None]),
            "band": pd.cut([1, 5, 9], [0, 4, 10]),
            "y": [1, "2", 4],
        }
    )
    uploaded, _ = read(saved(lambda file: write_parquet(frame, file)))
    assert contents(uploaded) == contents(of_frame(frame))
    assert contents(uploaded)["grade"] == ["3", "1", None]


def test_any_arrow_stream_is_a_table():
    views = pa.array(["b", None, "a"], pa.string_view())
    source = pa.table(
        {
            "g": views,
            "kind": pa.DictionaryArray.from_arrays(pa.array([2, 0, None], pa.uint32()), views),
        }
    )
    assert contents(of_frame(source.to_reader(2))) == {
        "g": ["b", None, "a"],
        "kind": ["a", "b", None],
    }
    with pytest.raises(InvalidInputError, match="BytesIO cannot be read as a table"):
        of_frame(io.BytesIO())


def test_no_damaged_byte_of_a_parquet_footer_ends_the_process():
    content = written(
        {"g": ["a", None]},
        use_dictionary=False,
        column_encoding="DELTA_BYTE_ARRAY",
        store_schema=False,
    )
    refused = 0
    for at in range(len(content)):
        for byte in (0, 0x16, 0x36):
            try:
                read(content[:at] + bytes([byte]) + content[at + 1 :])
            except DownslopeError:
                refused += 1
    assert refused > 100
