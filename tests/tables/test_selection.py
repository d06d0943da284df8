import subprocess
import sys

import msgspec
import numpy as np
import pandas as pd
import pytest

from downslope.errors import InvalidInputError
from downslope.features.encoding import Encoding
from downslope.settings import Settings
from downslope.tables.records import table_from_records
from tests.tables.samples import choose, expected, houses, read


def table_of(**columns):
    return table_from_records(
        [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)], "/r"
    )


def refusal(action, *arguments, **options):
    with pytest.raises(InvalidInputError) as caught:
        action(*arguments, **options)
    return caught.value.faults[0].pointer, caught.value.detail


def test_the_features_are_those_that_pandas_makes():
    frame = houses()
    frame.loc[[0, 5], "area"] = np.nan
    frame.loc[0, "city"] = (
        "Aachen"  # Only a dropped row has it, so it must not be the level left out.
    )
    selection = choose(read(frame.to_csv(index=False))[0], "price")

    oracle = pd.get_dummies(
        pd.DataFrame(expected(frame)).dropna(), prefix_sep="=", drop_first=True, dtype=float
    )
    assert selection.feature_names == ("sold", "city=Malmö", "city=San José", "area", "change")
    np.testing.assert_array_equal(
        np.hstack(selection.groups), oracle[list(selection.feature_names)]
    )
    np.testing.assert_array_equal(selection.y, oracle["price"])
    assert selection.rows_dropped == 2
    assert selection.dropped_because == '2 of 24 rows were dropped for missing values: 2 in "area".'


def test_complete_numeric_columns_are_views():
    table = table_of(a=[1, 2], b=[3, 5], y=[1, 0], c=[7, 9], unused=[None, "x"])
    selection = choose(table, "y", ["a", "b", "c"])
    assert [block.tolist() for block in selection.groups] == [[[1, 3], [2, 5]], [[7], [9]]]
    assert all(np.shares_memory(array, table.numbers) for array in (*selection.groups, selection.y))


def test_what_is_left_out_by_default_and_why():
    rows = range(1, 61)
    table = table_of(
        **{
            "": [2 * row for row in rows],
            "Row No": rows,
            "customerId": [row % 7 for row in rows],
            "x": rows,
        },
        index=[row / 7 for row in rows],
        paid=[row % 3 for row in rows],
        name=[f"person {row}" for row in rows],
        ticket=[f"PC {row} b{row}" if row % 5 < 2 else row for row in rows],
        same=["a"] * 60,
        blank=[None] * 60,
        tags=[[row] for row in rows],
        y=[row * row for row in rows],
    )
    selection = choose(table, "y")
    assert selection.feature_names == ("x", "index", "paid")
    assert {name: reason.split(",")[0] for name, reason in selection.left_out.items()} == {
        "column_1": "it holds row numbers",
        "Row No": "it holds row numbers",
        "customerId": "it is an identifier",
        "name": "it is an identifier or free text",
        "ticket": "it mixes numbers with 24 different words",
        "same": "it is constant",
        "blank": "it is empty",
        "tags": "it holds lists or objects",
    }
    assert choose(table, "y", ["customerId"]).feature_names == ("customerId",)


@pytest.mark.parametrize(
    ("x", "value", "row"),
    [
        ([1, 2, "abc", 4], "abc", 2),
        ([1.5, "<LOD", "<LOD", "<LOD", "<LOD", 2.5, 3.5], "<LOD", 1),
        (["1.5 kg", "2 kg", "700 g"], "1.5 kg", 0),
        ([1, 2.5, True], "true", 2),
        ([1, 2, {"a": 1}], "{…}", 2),
        ([1, "inf", 3], "inf", 1),
        ([1, 10**400, 3], "inf", 1),
        (["2020-01-01", "2020-02-30", "2020-03-01"], "2020-02-30", 1),
        (["01/01/2020", "03/04/2020"], "03/04/2020", 1),
        ([1, 2, "\x1b[2J"], r"\x1b[2J", 2),
    ],
)
def test_a_bad_cell_is_named_only_if_its_column_is_used(x, value, row):
    table = table_of(x=x, z=range(len(x)), y=range(len(x)))
    pointer, detail = refusal(choose, table, "y")
    assert pointer == f"/r/{row}/x"
    assert all(part in detail for part in ('"x"', f'"{value}"', f"row {row + 1}"))
    assert choose(table, "y", ["z"]).rows_dropped == 0


TABLE = table_of(
    **{"Floor area": [1, 2, 4], "k": [1, 2, 2], "K": [5, 3, 1]},
    g=["a", "b", "b"],
    one=["u", "u", "u"],
    w=[1, -2, 1],
    zero=[0, 0, 0],
    gap=[1, None, 2],
    blank=[None] * 3,
    money=["$1", "€2", "$3"],
    y=[3, 5, 8],
)


@pytest.mark.parametrize(
    ("options", "pointer", "message"),
    [
        ({"target": "flor area"}, "target", 'The closest: "Floor area"'),
        ({"target": "g"}, "target", 'text values, such as "a"'),
        ({"features": ["g", "ｋ"]}, "features/1", 'any of the columns "k", "K"'),
        ({"features": ["g", " G"]}, "features/1", "already a feature"),
        ({"features": ["y"]}, "features/0", "already the target"),
        ({"features": ["one"]}, "features/0", "nothing to compare"),
        ({"features": ["money"]}, "features/0", "mixes the currencies"),
        ({"features": ["blank"]}, "", "Every row has a missing value"),
        ({"features": []}, "", "No feature is left"),
        ({"features": ["k", "g"], "max_columns": 1}, "", '"g" has 2 levels'),
        ({"features": ["k", "g"], "max_cells": 5}, "", "3 rows of 2 columns"),
        ({"features": ["k"], "weights": "y"}, "weights", "cannot also"),
        ({"features": ["k"], "weights": "zero"}, "weights", "Every weight"),
    ],
)
def test_refusals_point_into_the_request(options, pointer, message):
    found, detail = refusal(choose, TABLE, **{"target": "y"} | options)
    assert found == f"/dataset/{pointer}".rstrip("/")
    assert message in detail


def test_gaps_and_negative_weights_are_named_by_row():
    assert refusal(choose, TABLE, "y", ["gap"], missing="error")[0] == "/r/1/gap"
    assert "the weight -2 in row 2" in refusal(choose, TABLE, "y", ["k"], weights="w")[1]


def test_names_may_differ_in_case_and_padding():
    selection = choose(TABLE, " Y", ["floor  AREA", "K"], weights="GAP")
    assert (selection.target, selection.feature_names) == ("y", ("Floor area", "K"))
    assert selection.weights.tolist() == [1, 2]


def test_spellings_of_one_word_are_one_level_in_training_and_prediction():
    table = table_of(g=["lyon", "Lyon", "Lyon", "No", "No", "NO."], y=range(6))
    selection = choose(table, "y")
    assert table.columns[0].preview[0] == "Lyon"
    assert selection.feature_names == ("g=No",)
    assert selection.groups[0].ravel().tolist() == [0, 0, 0, 1, 1, 1]
    assert '"lyon" as "Lyon", "NO." as "No"' in selection.cautions[0]
    assert selection.encoding.encode([{"g": "LYON"}, {"g": "no"}], "/p").tolist() == [[0], [1]]


@pytest.mark.parametrize(("upper", "lower"), [("M", "m"), ("MW", "mW"), ("AABB", "AaBb")])
def test_codes_that_differ_in_case_are_refused_unless_kept_as_written(upper, lower):
    content = f"g,y\n{upper},1\n{lower},2\n{upper},4\n"
    assert "text_columns" in refusal(choose, read(content)[0], "y")[1]
    assert choose(read(content, text_columns=["g"])[0], "y").feature_names == (f"g={lower}",)


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("Order Date", [43861, 43862, 43890, 43891, 44196]),
        ("createdAt", [43861, 43862, 43890, 43891, 44196]),
        ("x", [20200131, 20200201, 20200229, 20200301, 20201231]),
    ],
)
def test_dates_saved_as_numbers_are_dates_in_training_and_prediction(name, numbers):
    selection = choose(table_of(**{name: numbers}, y=range(5)), "y")
    assert selection.groups[0].ravel().tolist() == [18292, 18293, 18321, 18322, 18627]
    assert "is read as dates" in selection.cautions[0]
    assert selection.encoding.encode([{name: numbers[0]}, {name: "2020-02-01"}], "/p").tolist() == [
        [18292],
        [18293],
    ]


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("salary", [43861, 44196]),
        ("speed", [43861, 44196]),
        ("sales_to_date", [43861, 44196]),
        ("timestamp", [100, 44196]),
        ("date", [18292, 18627]),
        ("date", [20200131, 20200230]),
        ("order", list(range(20200101, 20200120))),
    ],
)
def test_other_numbers_stay_as_they_are(name, numbers):
    assert (
        choose(table_of(**{name: numbers}, y=range(len(numbers))), "y").groups[0].ravel().tolist()
        == numbers
    )


def test_columns_that_could_be_read_two_ways_are_refused():
    assert "serial numbers" in refusal(choose, table_of(shipped=[43861, 44196], y=[1, 2]), "y")[1]
    assert (
        'plain numbers, such as "45"' in refusal(choose, table_of(x=["30%", 45], y=[1, 2]), "y")[1]
    )


def test_sparse_records_are_refused_before_they_are_filled_in():
    records = [{f"key {row}": 1} for row in range(10_000)]
    assert refusal(table_from_records, records, "/r", Settings(max_cells=1000))[0] == "/r"
    assert refusal(table_from_records, [{}], "/r")[0] == "/r"


TRAINING = (
    "day;city;area;new;y\n"
    "31/01/2020;Lyon;1.200,5;TRUE;1\n"
    "03/04/2020;Nice;80;false;2\n"
    "05/04/2020;Lyon;9;true;4\n"
)


def test_prediction_encodes_as_training_did_even_after_storage():
    selection = choose(read(TRAINING)[0], "y")
    encoding = msgspec.json.decode(msgspec.json.encode(selection.encoding), type=Encoding)
    records = [
        {"day": "2020-01-31", "city": "Lyon", "area": "1.200,5", "new": True, "other": []},
        {"DAY": "03/04/2020", " City": "Nice ", "area": 80, "new": "False"},
    ]
    assert encoding == selection.encoding
    np.testing.assert_array_equal(encoding.encode(records, "/p"), np.hstack(selection.groups)[:2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"city": "Paris"},
            '"Paris" for "city", a level that the fit has not seen. Use one of "Lyon", "Nice"',
        ),
        ({"area": None}, 'no value for "area"'),
        ({"area": "big"}, "finite JSON number"),
        ({"area": 10**400}, "finite JSON number"),
        ({"day": 5}, "a date such as"),
    ],
)
def test_prediction_names_what_it_cannot_encode(change, message):
    good = {"day": "2020-01-31", "city": "Lyon", "area": 1, "new": True}
    pointer, detail = refusal(
        choose(read(TRAINING)[0], "y").encoding.encode, [good, good | change], "/p"
    )
    assert pointer == f"/p/1/{next(iter(change))}"
    assert message in detail


def test_plain_numeric_features():
    encoding = Encoding.of_numbers(["a", "b"])
    assert encoding.encode([{"b": 2, "a": "1.234"}], "/p").tolist() == [[1.234, 2]]
    assert "ambiguous" in refusal(encoding.encode, [{"a": "1,234", "b": 1}], "/p")[1]
    assert refusal(encoding.encode, [{"a": 1}], "/p")[0] == "/p/0"


def test_fitting_a_stored_table_or_records_needs_no_file_reader():
    code = "import sys, downslope.features.from_table, downslope.api.store.tables\n"
    code += "print({'pandas', 'pyarrow'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
