"""Every test here runs twice: in this process, and through a client of a live service."""

import io
import json
import pickle
from datetime import date
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf

import downslope
from downslope.schemas.encoding import encode
from downslope.schemas.replies import FitResponse
from tests.oracles import Objective, noisy_plane
from tests.tables.samples import houses

X, Y = noisy_plane(30, 2)
FRAME = pd.DataFrame({"a": X[:, 0], "id": np.arange(30) % 7, "g": list("uvw") * 10, "price": Y})


def refusal(call, *data, **fields):
    with pytest.raises(downslope.DownslopeError) as caught:
        call(*data, **fields)
    return caught.value


@pytest.mark.parametrize(
    "form",
    [
        np.array,
        np.ndarray.tolist,
        np.asfortranarray,
        list,
        lambda x: tuple(map(tuple, x)),
        lambda x: x.astype(object),
    ],
)
def test_numbers_in_any_container_give_the_reply_of_the_service(door, client, form):
    result = door.fit(
        form(X), Y, model={"l2": np.float32(0.5)}, optimizer={"initial_parameters": np.ones(3)}
    )
    request = {"dataset": {"x": X.tolist(), "y": Y.tolist()}, "model": {"l2": 0.5}}
    reply = client.post(
        "/v1/fit", json=request | {"optimizer": {"initial_parameters": [1, 1, 1]}}
    ).json()
    assert isinstance(result, FitResponse)
    assert result.parameters == pytest.approx(Objective(X, Y, l2=0.5).optimum(), rel=1e-5)
    assert json.loads(encode(result)).keys() == reply.keys()
    assert result.history.parameters == pytest.approx(
        np.array(reply["history"]["parameters"]), rel=1e-12
    )


def test_a_replys_optimizer_repeats_its_run(door):
    first = door.fit(X, Y, optimizer={"method": "minibatch", "epochs": np.int64(3)})
    assert (
        door.fit(X, Y, optimizer=first.optimizer).parameters.tolist() == first.parameters.tolist()
    )


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_a_frame_with_a_target_or_with_a_series(door, library):
    frame, new = library(FRAME.to_dict("list")), library({"a": [1.0], "id": [2], "g": ["v"]})
    by_name = door.fit(frame, target="price", predict=new)
    peer = smf.ols("price ~ g + a", FRAME).fit()
    assert by_name.parameter_names == ["intercept", "a", "g=v", "g=w"]
    assert by_name.predictions.closed_form == pytest.approx(
        peer.predict(pd.DataFrame({"a": [1], "g": ["v"]})).tolist()
    )

    weights = np.arange(1.0, 31)
    apart = door.fit(frame[["g", "a", "id"]], frame["price"], weights=weights)
    assert (apart.data.target, apart.parameter_names[-1]) == ("price", "id")
    assert apart.closed_form.parameters == pytest.approx(
        smf.wls("price ~ g + a + id", FRAME, weights=weights).fit().params.tolist()
    )
    assert door.fit(frame["a"], frame["price"]).parameter_names == ["intercept", "a"]
    assert door.fit(X, frame["price"]).closed_form.parameters == pytest.approx(
        Objective(X, Y).optimum()
    )


def test_what_only_pandas_has(door):
    days = pd.period_range("2024-01-01", periods=6, name="day")
    frame = pd.DataFrame(
        {0: [1, "2", 4.5, 3, None, 9], "wait": pd.to_timedelta([5, 1, 4, 1, 5, 9], "s")}, days
    )
    frame["y"] = 2 * np.arange(6) + 3 * frame["wait"].dt.seconds
    result = door.fit(frame, "y", predict=frame.iloc[:2])
    assert (result.parameter_names, result.data.rows_dropped) == (
        ["intercept", "day", "0", "wait"],
        1,
    )
    assert result.predictions.closed_form == pytest.approx([15, 5])
    assert refusal(door.fit, frame[["wait"]], frame["y"][::-1]).code == "unaligned_rows"


def test_records_columns_and_generated_data(door):
    records = [{"day": date(2024, 1, day), "y": np.int64(2 * day)} for day in (1, 2, 4)]
    assert door.fit(
        records, "y", predict={"day": date(2024, 1, 9)}
    ).predictions.closed_form == pytest.approx([18])
    assert door.fit({"x": [1, 2, 4], "y": [3, 5, 9]}, "y").closed_form.parameters.tolist() == [1, 2]
    assert door.fit(synthetic={"rows": 9}).cost == door.fit(dataset={"synthetic": {"rows": 9}}).cost


def test_a_path_or_an_open_file_with_reading_options(door, tmp_path):
    (path := tmp_path / "a.csv").write_text("x;y\n1,234;5\n2,234;7\n")
    question = refusal(door.fit, path, target="y")
    slopes = [
        door.fit(path, target="y", **choice.fix["upload"]).parameters[1]
        for choice in question.choices
    ]
    assert sorted(slopes) == pytest.approx([0.002, 2])
    assert door.fit(io.BytesIO(path.read_bytes()), "y", decimal="comma").parameters[
        1
    ] == pytest.approx(2)
    assert "absent.csv" in refusal(door.fit, tmp_path / "absent.csv", "y").detail
    assert '"rb"' in refusal(door.fit, io.StringIO("x,y"), "y").detail
    assert refusal(door.fit, tmp_path / "absent.csv", "y", model={"degre": 2}).fix == {
        "model": {"degre": None, "degree": 2}
    }


@pytest.mark.parametrize(
    ("x", "pointer", "words"),
    [
        (np.ones((3, 1, 1)), "", "3 dimensions"),
        (np.array([[1.0], [np.nan], [2]]), "/1/0", "finite number, not nan"),
        ([1, 2, float("inf")], "/2", "finite number"),
        (np.ma.masked_equal([1, 2, 3], 2), "/1", "finite number"),
        (np.array([1j, 2, 3]), "", "complex"),
        (np.arange(3).astype("datetime64[ns]"), "", "datetime64"),
        (np.array(["1", "2", "3"]), "/0", "valid number"),
        ([1, None, 3], "/1", "valid number"),
        ([[1], [2, 3], [4]], "/1", "length 2"),
        (np.empty((3, 0)), "/0", "at least 1"),
        ([], "", "at least 1"),
        (object(), "", "list"),
    ],
)
def test_arrays_are_checked_like_json(door, x, pointer, words):
    error = refusal(door.fit, x, [1, 2, 3])
    assert (error.status, error.faults[0].pointer) == (422, f"/dataset/x{pointer}")
    assert words in error.detail


def test_data_that_do_not_go_together(door):
    assert "predict itself" in refusal(door.fit, FRAME, FRAME["price"]).detail
    assert "LazyFrame" in refusal(door.fit, pl.LazyFrame({"a": [1]}), "a").detail
    for y in [[1], [1, 2]], [1, "a", None], [1, 2]:
        assert (
            refusal(door.fit, pl.DataFrame({"a": [1, 2, 3]}), y).faults[0].pointer == "/dataset/y"
        )


def test_an_error_from_the_fit_itself_has_its_code_and_its_fix(door):
    error = refusal(door.fit, FRAME.assign(a=[None, *range(29)]), "price", missing="error")
    assert (error.code, error.fix) == ("missing_values", {"dataset": {"missing": "drop"}})
    assert error.detail == f"{error.reason} {error.remedy}"


def test_results_show_as_tables_in_which_names_stay_text(door):
    name = "<b>$a$\x1b"
    results = [
        door.fit(X, Y, feature_names=[name, "面積"]),
        door.compare(X, Y, optimizers=[{"label": name}, {"learning_rate": 9}]),
        door.analyze(FRAME.rename(columns={"price": name}), name),
    ]
    for result, words in zip(results, ["std. error", "diverged", "stable below"], strict=True):
        page = ElementTree.fromstring(result._repr_html_())
        assert page.find(".//b") is None
        for text in (repr(result), "".join(page.itertext())):
            assert words in text
            assert r"<b>$a$\x1b" in text


def test_results_draw_themselves(door, tmp_path):
    result = door.fit(houses(), "price")
    picture = result.plot("contour", tmp_path / "a.svg", parameters=["area", 0])
    assert {"area", "intercept"} <= {
        word
        for text in ElementTree.parse(tmp_path / "a.svg").getroot().itertext()
        for word in text.split()
    }
    assert (
        picture._repr_mimebundle_()["image/svg+xml"].encode() == (tmp_path / "a.svg").read_bytes()
    )
    assert (
        door.compare(X, Y, optimizers=[{}, {"method": "adam"}])
        .plot("cost", width=300)
        .content.startswith(b"\x89PNG")
    )

    copy = pickle.loads(pickle.dumps(result))
    assert str(copy) == str(result)
    assert "original" in refusal(copy.plot).detail
