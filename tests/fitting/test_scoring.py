"""A second file, and a kept model, through every door."""

import csv
import io
import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import downslope
from downslope.cli import main
from tests.jobs.stored_fixture import ARCHIVES

FORMULA = "log(y) ~ rate + log(x) * g"
TRAIN = "x,rate,g,y\n" + "".join(
    f"{1 + i % 7},{5 + i % 16}%,{'ab'[i % 2]},{3 + i * i % 11}\n" for i in range(40)
)
GOOD = [{"x": 2, "rate": 0.1, "g": "b"}, {"x": 3, "rate": 12, "g": "a"}]
NEW = "G,x,rate\nb,2,0.1\n=cmd(),2,0.1\na,0,0.1\na,,0.1\na,2,high\na,3,12\n" + "b,2,0.1\n" * 20
NOTES = ["", "not seen", "no finite value", 'value for "x"', 'for "rate"', "far outside"]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    (tmp_path / "train.csv").write_text(TRAIN)
    (tmp_path / "new.csv").write_text(NEW)
    return tmp_path


def expected():
    return downslope.fit(
        "train.csv", formula=FORMULA, inference={"covariance": "HC1"}, predict=GOOD
    ).predictions


def check_json(found):
    assert ([each.row for each in found.unscored], found.units) == ([2, 3, 4, 5], "log(y)")
    assert np.isnan(found.closed_form[1:5]).all()
    np.testing.assert_allclose(found.prediction_intervals[[0, 5]], expected().prediction_intervals)


def check_csv(text):
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["prediction"] == "" for row in rows] == [False, True, True, True, True] + [
        False
    ] * 21
    assert all(words in row["note"] for words, row in zip(NOTES, rows, strict=False)), rows
    assert not any(row["note"].startswith("=") for row in rows)
    np.testing.assert_allclose(
        [float(rows[at]["confidence_low"]) for at in (0, 5)], expected().confidence_intervals[:, 0]
    )


def test_python_and_client(files, client):
    asked = {"formula": FORMULA, "inference": {"covariance": "HC1"}, "predict": "new.csv"}
    with downslope.Client(str(client.base_url)) as remote:
        job = remote.submit("train.csv", **asked)
        for result in (
            downslope.fit("train.csv", **asked),
            remote.fit("train.csv", **asked),
            job.result(),
        ):
            check_json(result.predictions)
            assert {"extrapolation", "rows_not_predicted"} <= {
                warning.code for warning in result.warnings
            }
            result.save("model.json")
            check_json(downslope.load("model.json").predict("new.csv"))
            check_json(result.predict(pd.read_csv("new.csv")))
            for kind in ("residuals", "coefficients", "summary"):
                assert result.plot(kind, width=300).content.startswith(b"\x89PNG")
        train, new = remote.upload("train.csv"), remote.upload("new.csv")
        for rows in (new, "new.csv", pd.read_csv("new.csv")):
            check_json(job.predict(rows))
        chosen = remote.select(
            train, target="y", candidates=[{"model": {"degree": n}} for n in (1, 2)]
        )
        assert "degree 2" in str(chosen)
        assert b"degree 2" in chosen.plot(format="svg").content
    request = {
        "dataset": {"id": train.id, "formula": FORMULA},
        "inference": asked["inference"],
        "predict": {"id": new.id},
    }
    for path, body in (("/v1/fit", request), (f"/v1/jobs/{job.id}/predict", request["predict"])):
        check_csv(
            client.post(path, json=body, headers={"Accept": "text/csv"}).raise_for_status().text
        )


def test_the_command_line(files, capfd):
    fit = [
        "fit",
        "train.csv",
        "--formula",
        FORMULA,
        "--covariance",
        "HC1",
        "--predict",
        "new.csv",
        "--output",
    ]
    assert main([*fit, "scored.csv", "--save", "model.json"]) == 0
    check_csv((files / "scored.csv").read_text())
    assert "4 rows could not be predicted" in capfd.readouterr().err
    assert main(["predict", "model.json", "new.csv"]) == 0
    check_csv(capfd.readouterr().out)
    assert (main([*fit, "new.csv"]), (files / "new.csv").read_text()) == (2, NEW)


def test_long_tables_are_scored_in_stretches(files, monkeypatch):
    monkeypatch.setattr("downslope.fitting.scoring.BLOCK_CELLS", 1)
    (files / "long.csv").write_text("x,rate,g\n" + "2,0.1,b\n" * 600 + "2,0.1,q\n")
    model = downslope.fit("train.csv", formula=FORMULA).fitted_model()
    assert [each.row for each in model.predict("long.csv").unscored] == [601]
    (warning,) = model.score("long.csv", "out.csv")
    assert "Row 601" in warning.message
    assert [
        line.split(",")[0] for line in (files / "out.csv").read_text().splitlines()[1:]
    ] == list(map(str, range(1, 602)))


def test_a_target_named_like_a_spreadsheet_formula_stays_text(files):
    model = downslope.fit(
        [{"x": i, "=A1": i * i} for i in (1, 2, 4, 7)], "=A1", features=["x"]
    ).fitted_model()
    model.score([{"x": 1}], file := io.BytesIO())
    assert b',"\'=A1",' in file.getvalue()


@pytest.mark.parametrize(
    "change", [{"version": 3}, {"closed_form": [1.0]}, {"terms": [[[99, 0.0]]]}, "eval"]
)
def test_a_damaged_model_is_refused(files, change):
    downslope.fit("train.csv", formula=FORMULA).save(path := files / "model.json")
    text = path.read_text()
    path.write_text(
        text.replace('"log"', '"eval"')
        if change == "eval"
        else json.dumps(json.loads(text) | change)
    )
    with pytest.raises(downslope.DownslopeError) as caught:
        downslope.load(path)
    assert caught.value.code == "damaged_file"


def test_a_model_of_version_1_predicts_what_statsmodels_did():
    """The file is as it was first saved, but with whole floats as JavaScript writes them."""
    found = downslope.load(Path(__file__).with_name("model_1.json")).predict(
        [{"x": 3, "g": "b", "day": "2024-02-09"}]
    )
    np.testing.assert_allclose(
        found.prediction_intervals[0], [1.46420494886, 3.94664478912], rtol=1e-9
    )
    assert found.units == "log(y)"


def test_the_model_of_a_format_1_job_can_be_kept(serve, files):
    with tarfile.open(ARCHIVES / "0.1.0-defaults.tar.gz") as archive:
        archive.extractall(files, filter="data")
    then = json.loads((files / "answers.json").read_text())
    (files / "model.json").write_bytes(serve().get(f"{then['location']}/model").content)
    found = downslope.load("model.json").predict(then["rows"])
    np.testing.assert_allclose(found.closed_form, then["predictions"]["closed_form"])


def test_a_second_file_is_read_as_the_first_was(files):
    rows = "".join(
        f"0213{i % 2},{-200 if i == 5 else 50 * i},{50 * i + i % 2}\n" for i in range(30)
    )
    (files / "train.csv").write_text("zip,x,y\n" + rows)
    (files / "new.csv").write_text("zip,x\n02131,10\n02130,-200\n7\n02130,30\n")
    result = downslope.fit(
        "train.csv",
        "y",
        features=["zip", "x"],
        text_columns=["zip"],
        na_values=["-200"],
        predict="new.csv",
    )
    result.save("model.json")
    for found in (result.predictions, downslope.load("model.json").predict("new.csv")):
        np.testing.assert_allclose(found.closed_form, [11, np.nan, np.nan, 30])
        assert "lack a field" in found.unscored[1].reason
    with pytest.raises(downslope.DownslopeError, match="marked a gap"):
        result.predict({"zip": "02130", "x": -200})


@pytest.mark.parametrize(("value", "far"), [(0.12, True), (3, False), (30, False), (40, True)])
def test_what_is_far_outside(value, far):
    result = downslope.fit([5, 10, 20], [1, 2, 5], predict=[value])
    assert [warning.code for warning in result.warnings] == ["extrapolation"] * far


def test_a_row_that_looks_like_a_total_is_predicted():
    found = downslope.fit([1, 2, 10], [2, 4, 20]).predict({"x1": [1, 2, 3, 4, 10]})
    np.testing.assert_allclose(found.closed_form, [2, 4, 6, 8, 20])


def identity(cells, **reading):
    """A model of y = x, fitted to cells that stand for 10, 20 and 40."""
    rows = "".join(f"{cell},{y}\n" for cell, y in zip(cells.split(), (10, 20, 40), strict=True))
    return downslope.fit(
        io.BytesIO(f"x,y\n{rows}".encode()), formula="y ~ x", **reading
    ).fitted_model()


def column(cells):
    return io.BytesIO(("id,x\n" + "".join(f"a,{cell}\n" for cell in cells.split())).encode())


@pytest.mark.parametrize(
    ("fitted", "new", "predicted"),
    [
        ("10% 20% 40%", "12% 12 15% 0", [12, None, 15, 0]),
        ("10% 20% 40%", "12 12% 15 0", [None, 12, None, 0]),
        ("10 20 40", "12% 12 15 ?", [None, 12, 15, None]),
        ("10 20 40", "12% 12 15% soon", [None, 12, None, None]),
        ("$10 $20 $40", "US$12 €12 $15 17 £3", [12, None, 15, 17, None]),
        ("$10 $20 $40", "12 15", [12, 15]),
        ("10 20 40", "€12 €15", [12, 15]),
        ("10 20 40", "12 1,5 15 17 2,5", [12, None, 15, 17, None]),
    ],
)
def test_a_row_that_is_written_otherwise_fails_no_other(fitted, new, predicted):
    found = identity(fitted).predict(column(new))
    np.testing.assert_allclose(found.closed_form, np.array(predicted, float), atol=1e-9)
    assert len(found.unscored) == predicted.count(None)


@pytest.mark.parametrize(
    ("fitted", "new", "words"),
    [
        ("$10 $20 $40", lambda: column("€12 €15"), 'is in "€", and was fitted in "\\$"'),
        ("$10 $20 $40", lambda: column("€12 £15"), "mixes"),
        ("$10 $20 $40", lambda: [{"x": "€12"}], 'was fitted in "\\$"'),
        ("10:00am 8:00pm 11:00pm", lambda: column("13:30 15:00"), "read_as=x:hours_minutes"),
        ("10:00 14:15 17:40", lambda: [{"x": "13:30:00"}], "read_as=x:hours_minutes"),
        ("10:00 14:15 17:40", lambda: [{"x": "1:30pm"}], "read_as=x:hours_minutes"),
    ],
)
def test_another_unit_is_refused(fitted, new, words):
    with pytest.raises(downslope.DownslopeError, match=words):
        identity(fitted).predict(new())


def test_the_csv_gives_each_rows_line_in_its_file(files, client):
    (files / "new.csv").write_text(
        'Offers\n\nid,x\na,1\n\nb,2\n,\nc,3,0\n"d\ne",4\n# so far\nf,5\ng,6\n'
    )
    warnings = identity("10 20 40").score("new.csv", here := io.BytesIO())
    assert any("Not every line" in warning.message for warning in warnings)
    new = client.post("/v1/datasets", content=(files / "new.csv").read_bytes()).json()["id"]
    request = {
        "dataset": {"records": [{"x": x, "y": x} for x in (1, 2, 9)], "target": "y"},
        "predict": {"id": new},
    }
    for text in (
        here.getvalue().decode(),
        client.post("/v1/fit", json=request, headers={"Accept": "text/csv"}).text,
    ):
        scored = pd.read_csv(io.StringIO(text))
        assert (list(scored.line), scored.note[2]) == (
            [4, 6, 8, 9, 12, 13],
            "It has too many or too few fields.",
        )
        np.testing.assert_allclose(scored.prediction, [1, 2, np.nan, 4, 5, 6])
    refused = client.post("/v1/fit", json={"dataset": {"id": new, "formula": "x ~ id"}}).json()
    assert (refused["code"], refused["choices"][0]["fix"]) == (
        "ambiguous_row",
        {"upload": {"skip_rows": [8]}},
    )


@pytest.mark.parametrize(
    "fields", [{"target": "column_1", "features": ["column_2"]}, {"formula": "column_1 ~ column_2"}]
)
def test_files_without_a_header_must_have_the_same_columns(fields):
    fitted = b"2,1,5\n4,2,3\n10,5,4\n"
    result = downslope.fit(io.BytesIO(fitted), **fields)
    np.testing.assert_allclose(result.predict(io.BytesIO(b"NA,3,4\nNA,4,1\n")).closed_form, [6, 8])
    with pytest.raises(downslope.DownslopeError, match="found by their place"):
        result.predict(io.BytesIO(b"3,4\n4,1\n"))
    last = downslope.fit(io.BytesIO(b"1,2\n2,4\n5,10\n"), "column_2", features=["column_1"])
    np.testing.assert_allclose(last.predict(io.BytesIO(b"3\n4\n")).closed_form, [6, 8])


@pytest.mark.parametrize("formula", ["y ~ g * h", "y ~ g:h - 1"])
@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_prediction_that_the_data_do_not_determine_is_marked(files, formula, loss):
    records = [
        {"g": g, "h": h, "y": 1 + at * at % 7} for at, (g, h) in enumerate(["ap", "aq", "bp"] * 3)
    ]
    downslope.fit(records, formula=formula, model={"loss": loss}).save("model.json")
    (warning,) = downslope.load("model.json").score(
        [{"g": g, "h": h} for g in "ab" for h in "pq"], "out.csv"
    )
    assert warning.message.startswith("Row 4 to predict has a combination")
    assert list(pd.read_csv("out.csv").note.notna()) == [False, False, False, True]
