"""What a table holds besides its data is never fitted without a word."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

import downslope
from downslope.errors import InvalidInputError
from downslope.tables.values.roles import find_missing_code
from tests.tables.samples import choose, contents, read

X = np.arange(1.0, 41)


def as_file(frame):
    return io.BytesIO(frame.to_csv(index=False).encode())


def coded(name, code, count):
    frame = pd.DataFrame({"x": X, "y": 5 + 2 * X})
    frame.loc[3 : 2 + count, name] = code
    return frame


def question(*data, **fields):
    with pytest.raises(InvalidInputError) as caught:
        downslope.fit(*data, **fields)
    return caught.value


@pytest.mark.parametrize("name", ["x", "y"])
@pytest.mark.parametrize(
    ("code", "count"), [(-9999, 1), (-9999, 2), (-9999, 6), (9999, 2), (-200, 2), (-999.9, 30)]
)
@pytest.mark.parametrize("door", [as_file, pd.DataFrame, lambda frame: frame.to_dict("records")])
def test_each_answer_about_a_code_gives_its_fit(door, name, code, count):
    frame = coded(name, code, count)
    missing, real = question(door(frame), target="y").choices
    fit = downslope.fit(door(frame), target="y", **missing.fix["dataset"])
    assert fit.closed_form.parameters == pytest.approx([5, 2])
    assert fit.data.rows_used == len(X) - count
    fit = downslope.fit(door(frame), target="y", **real.fix["dataset"])
    assert fit.closed_form.parameters == pytest.approx(np.polyfit(frame.x, frame.y, 1)[::-1])


@pytest.mark.parametrize("fields", [{"target": "y"}, {"formula": "y ~ x + log(z)"}])
def test_several_codes_in_a_stored_table_are_settled_in_turn(client, fields):
    frame = coded("x", -9999, 2).assign(z=X % 7 + 1)
    frame.loc[[10, 11], "x"] = -8888
    frame.loc[[20, 21], "z"] = [998, 999]
    frame.loc[30, "y"] = -9999
    dataset = fields | {
        "id": client.post("/v1/datasets", content=as_file(frame).read()).json()["id"]
    }
    for _ in range(4):
        problem = client.post("/v1/fit", json={"dataset": dataset}).json()
        dataset |= problem["choices"][0]["fix"]["dataset"]
    reply = client.post("/v1/fit", json={"dataset": dataset}).json()
    assert reply["data"]["rows_used"] == 33
    assert reply["closed_form"]["parameters"] == pytest.approx([5, 2, 0], abs=1e-9)


def test_one_answer_settles_a_code_in_many_columns():
    frame = pd.DataFrame(np.random.default_rng(0).uniform(0, 50, (60, 20))).add_prefix("x")
    frame.iloc[:2] = -200
    fix = question(frame, target="x0").choices[0].fix["dataset"]
    assert downslope.fit(frame, target="x0", **fix).data.rows_used == 58


def test_a_code_is_not_predicted_from():
    fit = downslope.fit(coded("x", -9999, 2), target="y", missing_codes=["x:-9999"])
    with pytest.raises(InvalidInputError, match="marked a gap"):
        fit.predict([{"x": -9999}])


def test_a_code_that_the_fit_does_not_use_as_a_number_is_not_asked_about():
    frame = pd.DataFrame({"x": X, "k": np.resize([1, 2, 3, 99], 40), "y": 5 + 2 * X})
    for fields in ({"features": ["x"]}, {"categorical": ["k"]}):
        assert downslope.fit(frame, target="y", **fields).data.rows_used == 40
    frame.loc[frame.k == 99, "y"] = np.nan
    assert downslope.fit(frame, target="y").data.rows_used == 30


def test_ordinary_columns_hold_no_code():
    draw = np.random.default_rng(0)
    columns = [np.array([199.0, 499, 999] * 9), np.array([-1.0, 1] * 9), np.arange(100.0)]
    for name in ("iris", "wine", "breast_cancer", "digits", "diabetes", "linnerud"):
        columns += list(getattr(datasets, f"load_{name}")().data.T)
    for rows in np.resize([10, 30, 300], 300):
        columns += [draw.normal(8, 6, rows).round(), draw.lognormal(3, 1, rows).round()]
    assert [code for values in columns if (code := find_missing_code(values, ()))] == []


@pytest.mark.parametrize("share", [0.85, 0.97, 1.02, 1.2])
@pytest.mark.parametrize("summed", [["x", "y"], ["y"]])
def test_a_last_row_that_nearly_adds_up_is_asked_about(share, summed):
    x = np.random.default_rng(1).integers(5, 20, 30)
    frame = pd.DataFrame({"x": x, "y": 100 + 12 * x})
    frame.loc[30] = frame.mean().round()
    frame.loc[30, summed] = (share * frame[summed][:30].sum()).round()
    keep, skip = question(as_file(frame), target="y").choices
    assert downslope.fit(as_file(frame), target="y", **keep.fix["upload"]).data.rows_used == 31
    fit = downslope.fit(as_file(frame), target="y", **skip.fix["upload"])
    assert fit.closed_form.parameters == pytest.approx([100, 12])


@pytest.mark.parametrize(
    "values", [[-1, 1], [-1, 0, 1], [-2, -1, 0, 1, 2], [-0.5, 0.5], [-100, 100], range(-5, 6)]
)
def test_small_numbers_that_cancel_are_no_totals(values):
    draw = np.random.default_rng(2)
    for rows in np.resize([6, 8, 12, 30], 120):
        frame = pd.DataFrame({"x": range(rows), "y": draw.choice(values, rows)})
        table, _ = read(frame.to_csv(index=False))
        assert (table.rows, table.doubts) == (rows, ())


@pytest.mark.parametrize("fields", [{"target": "y"}, {"formula": "y ~ ."}])
def test_a_copy_of_the_target_is_no_default_feature(fields):
    y = X + X % 3
    frame = pd.DataFrame({"x": X, "y": y, "again": np.where(X == 2, np.nan, y)})
    fit = downslope.fit(frame, **fields)
    assert fit.closed_form.parameters == pytest.approx(np.polyfit(X, y, 1)[::-1])
    assert [each.name for each in fit.data.columns_left_out] == ["again"]


@pytest.mark.parametrize(
    ("name", "values", "is_feature"),
    [
        ("INDEX", [1, 2, 4, 5, 9, 10], False),
        ("row", [512, 530, 531, 577, 590, 640], False),
        ("index", [100, 102, 105, 106, 110, 113], True),
        ("obs", [3, 17, 45, 8, 21, 30], True),
        ("dose", [1, 2, 4, 5, 9, 10], True),
    ],
)
def test_row_numbers_may_skip_some(name, values, is_feature):
    frame = pd.DataFrame({name: values, "x": [3, 1, 4, 1, 5, 9], "y": [2, 7, 1, 8, 2, 8]})
    assert (name in choose(read(frame.to_csv(index=False))[0], "y").feature_names) == is_feature


@pytest.mark.parametrize(
    "fields", [{"target": "y", "categorical": ["k"]}, {"formula": "y ~ x + C(k)"}]
)
def test_a_column_named_as_categorical_may_mix_numbers_and_words(client, fields):
    effects = {"0": 0, "01": 4, "2": 1, "3+": 7, "none": -2, "": np.nan}
    frame = pd.DataFrame({"x": X, "k": np.resize(list(effects), 40)})
    frame["y"] = 5 + 2 * X + frame.k.map(effects).fillna(100)
    table = {"id": client.post("/v1/datasets", content=as_file(frame).read()).json()["id"]}
    planted = [None if not k else pytest.approx(y) for k, y in zip(frame.k, frame.y, strict=True)]
    for dataset in (table, {"records": frame.to_dict("records")}):
        request = {"dataset": dataset | fields, "predict": table}
        reply = client.post("/v1/fit", json=request).json()
        assert reply["closed_form"]["parameters"] == pytest.approx([5, 2, 4, 1, 7, -2])
        assert reply["predictions"]["closed_form"] == planted
    assert question(as_file(frame), formula="y ~ k").code == "unusable_value"


@pytest.mark.parametrize(
    ("encoding", "names", "levels"),
    [
        ("gbk", ["面积", "城市"], ["北京", "上海"]),
        ("gbk", ["价格", "数量"], ["a", "b"]),
        ("gbk", ["温度", "g"], ["a", "b"]),
        ("euc-kr", ["면적", "도시"], ["서울", "부산"]),
        ("cp949", ["가격", "g"], ["a", "b"]),
        ("cp1252", ["Größe", "Stadt"], ["Köln", "München"]),
        ("cp1252", ["année", "ville"], ["Orléans", "Besançon"]),
        ("cp1252", ["preço", "região"], ["São Paulo", "Goiânia"]),
        ("cp1252", ["µg/m³", "g"], ["a", "b"]),
        ("cp1252", ["Größe", "g"], ["north", "south"]),
        ("cp949", ["매출액", "날짜"], ["north", "south"]),
        ("cp1252", ["°C", "år"], ["a", "b"]),
    ],
)
def test_encodings_are_detected_and_a_guess_is_named(encoding, names, levels):
    frame = pd.DataFrame({names[0]: X, names[1]: np.resize(levels, 40), "y": X % 7})
    content = frame.to_csv(index=False).encode(encoding)
    table, _ = read(content)
    assert contents(table) == frame.to_dict("list")
    assert ["was a guess" in note for note in choose(table, "y").cautions] == [True]
    assert not read(frame.to_csv(index=False))[0].notes
    assert not read(content, encoding=encoding)[0].notes


@pytest.mark.parametrize("rows", [5, 60, 300])
def test_quoted_money_may_end_in_a_space(rows):
    table, _ = read("y,pay\n" + "".join(f'{row},"${row + 2},100 "\n' for row in range(rows)))
    assert contents(table)["pay"] == [1000 * row + 2100 for row in range(rows)]


@pytest.mark.parametrize("separator", [" ", "   ", ", ", "; "])
def test_a_wide_file_may_have_spaces(separator):
    values = np.random.default_rng(3).normal(size=(5, 70)).round(3)
    table, _ = read("\n".join(separator.join(map(str, row)) for row in values))
    assert np.array_equal(table.numbers, values)
