"""What typed data declare (zones, text, orders, long ids, masks) reaches the fit, by every door."""

import io
import json
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf

import downslope
from downslope.api.store.tables import TableStore
from downslope.errors import InvalidInputError
from downslope.interface.frames import as_frame, write_parquet
from downslope.schemas.tables import ReadOptions
from downslope.settings import Settings
from downslope.tables.extras import exact_ids
from downslope.tables.read import read_table, table_from_frame
from downslope.tables.records import table_from_records
from downslope.tables.values.dates import utc_offset


def uploaded(frame):
    """Return the file that `Client` sends for a frame."""
    write_parquet(as_frame(frame), file := io.BytesIO())
    return file


def parquet(frame):
    file = io.BytesIO()
    if isinstance(frame, pl.DataFrame):
        frame.write_parquet(file, row_group_size=2)
    else:
        frame.to_parquet(file, row_group_size=2)
    return file


def csv(text):
    return io.BytesIO(text.encode())


def coefficients(result):
    return dict(zip(result.parameter_names, result.closed_form.parameters, strict=True))


DOORS = pytest.mark.parametrize("door", [lambda frame: frame, uploaded, parquet])


def moments(zone):
    """Return the midnight and the last microsecond of days on both sides of each month's end."""
    starts = [datetime(2023, month, 1, tzinfo=zone) for month in range(1, 13)]
    steps = (timedelta(0), timedelta(microseconds=-1), timedelta(days=9, hours=12))
    return [start + step for start in starts for step in steps]


WRITTEN = {
    "zoned frame": lambda times: pd.DataFrame({"t": times}),
    "zoned parquet": lambda times: parquet(pd.DataFrame({"t": times})),
    "objects": lambda times: pd.DataFrame(
        {"t": pd.Series([datetime.fromisoformat(t.isoformat()) for t in times], dtype=object)}
    ),
    "records": lambda times: [{"t": time} for time in times],
    "csv": lambda times: csv("z,t\n" + "\n".join(f"1,{t:%d %b %Y %H:%M:%S.%f %z}" for t in times)),
}


@pytest.mark.parametrize("zone", [ZoneInfo("Europe/Berlin"), timezone(-timedelta(hours=9.5))])
@pytest.mark.parametrize("form", WRITTEN)
def test_rows_to_predict_use_the_calendar_as_written(zone, form):
    days = pd.date_range("2022-01-01", periods=365)
    plain = pd.DataFrame({"t": days, "y": 10.0 * days.month + days.day_of_week})
    result = downslope.fit(plain, formula="y ~ month(t) + weekday(t)")
    times = moments(zone)
    expected = [10 * time.month + time.weekday() for time in times]
    assert result.predict(WRITTEN[form](times)).closed_form == pytest.approx(expected)


@DOORS
def test_a_fit_uses_the_calendar_as_written_and_the_instant_as_a_number(door):
    times = moments(ZoneInfo("America/New_York"))
    y = [3 * time.month**2 + (time.timestamp() - 1.68e9) / 86_400 for time in times]
    frame = pd.DataFrame({"t": times, "y": y})
    found = coefficients(downslope.fit(door(frame), formula="y ~ t + month(t)", skip_rows=[2]))
    assert found["t"] == pytest.approx(1)
    assert found["month(t)=5"] == pytest.approx(72)


def test_a_model_that_was_saved_with_the_utc_calendar_keeps_it(tmp_path):
    rows = [{"t": f"2023-{month:02}-1{day}", "y": month} for month in (1, 12) for day in (0, 1)]
    downslope.fit(rows, formula="y ~ month(t)").save(path := tmp_path / "model.json")
    new_year = [{"t": "2024-01-01T00:00+01:00"}]
    assert downslope.load(path).predict(new_year).closed_form == pytest.approx([1])
    saved = json.loads(path.read_text())
    saved["encoding"]["derived"][0]["steps"] = [0, "month"]
    path.write_text(json.dumps(saved))
    assert downslope.load(path).predict(new_year).closed_form == pytest.approx([12])


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        ("2020-01-05", 0),
        ("05-Jan-20", 0),
        ("2020-01-05 10:30", 0),
        ("2020-01-05T10:30:00Z", 0),
        ("2020-01-05T10:30-00:30", -0.5),
        ("20200105T1030+0545", 5.75),
        ("5 Jan 2020 1:30 pm GMT-08", -8),
    ],
)
def test_the_offset_of_a_written_time(text, hours):
    assert utc_offset(text) == 3600 * hours


@DOORS
@pytest.mark.parametrize("library", [pd, pl])
def test_whole_numbers_typed_as_text_are_categories(door, library):
    frame = library.DataFrame(
        {
            "g": ["1", "2", "3", None, "1", "NA"],
            "day": ["20200131", "20200201", "20200302", "20200403", "20200504", "20200605"],
            "pay": ["$1", "$2", "$3", "$4", "$5", "$7"],
            "share": ["0.5", "1", "2", "3", "4", "5"],
        }
    )
    source = door(frame)
    if source is frame:
        table = table_from_frame(frame, ReadOptions(), Settings())
    else:
        table, _ = read_table(source, ReadOptions(), Settings())
    assert [column.type for column in table.columns] == ["text", "date", "number", "number"]
    assert (table.columns[0].levels, table.columns[0].missing) == (("1", "2", "3"), 2)


@pytest.mark.parametrize("door", [lambda frame: frame, uploaded])
def test_numbers_among_objects_stay_numbers(door):
    frame = pd.DataFrame(
        {"x": pd.Series([1, 2.0, "3", "?", 5], dtype=object), "y": [2, 4, 6, 0, 10]}
    )
    assert coefficients(downslope.fit(door(frame), target="y"))["x"] == pytest.approx(2)


@pytest.mark.parametrize("fields", [{"target": "y"}, {"formula": "x ~ I(y / 4)"}])
def test_text_in_the_place_of_numbers_has_a_fix(fields):
    frame = pd.DataFrame({"x": [1, 2, 3, 5], "y": ["2", "4", "6", "10"]})
    with pytest.raises(InvalidInputError) as refusal:
        downslope.fit(frame, **fields)
    result = downslope.fit(frame, **fields, **refusal.value.fix["upload"])
    assert result.closed_form.parameters[1] == pytest.approx(2)


DOSES = ["unused", "placebo", "low", "high"]
GIVEN = ["high", "low", "placebo", "high", "placebo", "low"]
RESPONSE = [8.0, 3, 1, 8, 1, 3]


@DOORS
@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"g": pd.Categorical(GIVEN, DOSES, ordered=True), "y": RESPONSE}),
        pd.DataFrame({"g": pd.Categorical(GIVEN, DOSES), "y": RESPONSE}),
        pl.DataFrame({"g": pl.Series(GIVEN, dtype=pl.Enum(DOSES)), "y": RESPONSE}),
    ],
)
@pytest.mark.parametrize("fields", [{"target": "y", "categorical": ["g"]}, {"formula": "y ~ g"}])
def test_a_declared_order_is_the_order_of_the_levels(door, frame, fields):
    result = downslope.fit(door(frame), **fields)
    assert result.parameter_names == ["intercept", "g=low", "g=high"]
    assert result.closed_form.parameters == pytest.approx([1, 2, 7])


@DOORS
def test_an_order_that_nobody_chose_is_not_declared(door):
    frame = pl.DataFrame({"g": pl.Series(GIVEN[::-1], dtype=pl.Categorical), "y": RESPONSE})
    assert downslope.fit(door(frame), target="y").data.baseline_levels == {"g": "high"}
    words = pd.Series(["no", "Yes", "no", "Yes", "Yes", "no"], dtype="category")
    frame = pd.DataFrame({"g": pd.Categorical([10, 2, 2, 10, 2, 10]), "y": words})
    data = downslope.fit(door(frame), target="y", model={"loss": "logistic"}).data
    assert (data.classes, data.baseline_levels) == (["no", "Yes"], {"g": "2"})


@pytest.mark.parametrize(
    "terms", ["x:m", "x*m", "m + x:m", "x + x:m", "m:g", "g + m:g", "m:n", "0 + m + x"]
)
def test_booleans_are_coded_as_patsy_codes_them(terms):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({name: random.normal(size=40) for name in "xymn"})
    frame = frame.assign(m=frame.m > 0, n=frame.n > 0, g=random.choice(list("abc"), 40))
    result = downslope.fit(frame, formula=f"y ~ {terms}", predict=frame)
    expected = smf.ols(f"y ~ {terms}", frame).fit()
    assert sorted(result.closed_form.parameters) == pytest.approx(sorted(expected.params))
    assert result.predictions.closed_form == pytest.approx(expected.fittedvalues.to_numpy())


IDS = [
    ["aXk9", "axk9", "a", "A"],
    ["1.1", "1.10", "1.100", "2"],
    ["7", "07", "007", "A7"],
    [2**53, 2**53 + 1, 2**63 - 1, 2**63 - 2],
    [10**30 + step for step in range(4)],
    [str(10**20 + step) for step in range(4)],
]


def same_groups(found, ids):
    return all(
        (found[one] == found[other]) == (ids[one] == ids[other])
        for one in range(len(ids))
        for other in range(len(ids))
    )


@pytest.mark.parametrize("ids", [*IDS, [Decimal(10**20 + step) for step in range(4)]])
@pytest.mark.parametrize("text_columns", [[], ["firm"]])
def test_ids_are_exact_in_frames_files_and_stored_tables(ids, text_columns, tmp_path):
    frame = pd.DataFrame({"firm": ids * 2, "y": range(8)})
    options = ReadOptions(text_columns=text_columns)
    store = TableStore(Settings(data_dir=tmp_path))
    stored = store.add(read_table(uploaded(frame), options, Settings())[0], None, {})
    for table in (table_from_frame(frame, options, Settings()), store.open(stored.id, None)):
        assert same_groups(exact_ids(table, "firm", ""), ids * 2)


@pytest.mark.parametrize("ids", IDS)
def test_ids_are_exact_in_records(ids):
    table = table_from_records([{"firm": each, "y": 1} for each in [*ids, *ids, None]], "")
    found = exact_ids(table, "firm", "")
    assert same_groups(found, ids * 2)
    assert np.isnan(found[-1])


def test_long_ids_in_a_text_file_are_refused_with_a_fix_that_works_for_any_number():
    text = "firm,y\n" + "".join(f"{2**60 + row // 2},{row % 7}\n" for row in range(6000))
    with pytest.raises(InvalidInputError) as refusal:
        exact_ids(read_table(csv(text), ReadOptions(), Settings())[0], "firm", "")
    table, _ = read_table(csv(text), ReadOptions(**refusal.value.fix["upload"]), Settings())
    assert len(np.unique(exact_ids(table, "firm", ""))) == 3000


def test_a_dict_of_series_is_joined_by_index():
    x = pd.Series([1.0, 2, 3, 5, 9])
    result = downslope.fit({"x": x, "y": (2 * x)[[3, 0, 2, 1]]}, target="y")
    assert coefficients(result)["x"] == pytest.approx(2)
    assert result.data.rows_dropped == 1
    with pytest.raises(InvalidInputError, match="different indexes"):
        downslope.fit({"x": x, "y": x[::-1], "z": np.arange(5)}, target="y")


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, dict])
def test_masked_cells_are_missing(make):
    x = [1.0, 2, 3, 4, 6]
    masked = np.ma.array([2, 4, 99, 8, 12], mask=[0, 0, 1, 0, 0])
    for result in (
        downslope.fit(make({"x": x}), masked),
        downslope.fit(make({"x": x}), masked.data, weights=masked[:, None]),
        downslope.fit({"x": x, "y": masked}, target="y"),
        downslope.fit({"x": pd.Series(x), "y": masked}, target="y"),
    ):
        assert coefficients(result)["x"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ('x,y\n"$5,100",5100\n$950,950\n"$1,200.50",1200.5', 'x\n"$5,500"\n"$6,500"', [5500, 6500]),
        ("x,y\n5100,5100\n950,950\n1200.5,1200.5\n", 'x\n"5,500"\n"6,500"', [5500, 6500]),
        ("x;y\n5,1;5,1\n9,25;9,25\n1,5;1,5", 'x\n"5,500"\n"6,500"', [5.5, 6.5]),
        ("x;y\n5.100,5;5100,5\n950;950\n1.200;1200", "x;z\n5.500;1\n6.500;2", [5500, 6500]),
        ("x,y\n01/13/2020,13\n01/20/2020,20\n02/01/2020,32", "x\n01/02/2020\n02/03/2020", [2, 34]),
        ("x,y\n13/01/2020,13\n20/01/2020,20\n01/02/2020,32", "x\n01/02/2020\n02/01/2020", [32, 2]),
    ],
)
def test_a_second_file_takes_what_it_leaves_open_from_the_fit(first, second, expected):
    result = downslope.fit(csv(first), target="y", predict=csv(second))
    assert result.predictions.closed_form == pytest.approx(expected)


def test_a_second_file_is_asked_what_the_fit_did_not_settle():
    with pytest.raises(InvalidInputError, match="ambiguous"):
        downslope.fit(csv("x,y\n1,2\n2,4\n4,9"), target="y", predict=csv('x\n"5,500"\n"6,500"'))


def test_too_many_whole_numbers_as_text_may_be_read_as_amounts():
    frame = pd.DataFrame({"x": map(str, range(3000)), "y": 2.0 * np.arange(3000)})
    with pytest.raises(InvalidInputError) as refusal:
        downslope.fit(frame, target="y", features=["x"])
    result = downslope.fit(frame, target="y", **refusal.value.choices[0].fix["upload"])
    assert coefficients(result)["x"] == pytest.approx(2)
