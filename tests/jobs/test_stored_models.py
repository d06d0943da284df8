"""A stored result keeps its own terms, whatever the defaults have become."""

import json
import tarfile

import numpy as np
import pytest

from downslope.plots import pictures
from tests.jobs.calls import ended, submit
from tests.jobs.stored_fixture import ARCHIVES


def test_a_result_from_before_the_defaults_changed_predicts_and_draws_as_it_did(
    serve, tmp_path, monkeypatch
):
    with tarfile.open(ARCHIVES / "0.1.0-defaults.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    then, client, scenes = json.loads((tmp_path / "answers.json").read_text()), serve(), []
    monkeypatch.setattr(pictures, "_draw", lambda scene, *_: scenes.append(scene) or b"")
    result = client.get(then["location"]).json()["result"]

    predictions = client.post(f"{then['location']}/predict", json=then["rows"]).json()
    assert predictions["closed_form"] == pytest.approx(then["predictions"]["closed_form"])
    client.get(f"{then['location']}/plots/fit").raise_for_status()
    assert (
        scenes[0].names == result["parameter_names"] == ["g=b", "g=c", "flag", "flag^2", "x", "x^2"]
    )
    assert scenes[0].closed_form == pytest.approx(result["closed_form"]["parameters"])

    now = client.post("/v1/fit", json=then["request"]).json()
    assert now["parameter_names"] == ["const", "g=b", "g=c", "flag", "x", "x^2"]
    assert (result["data"]["rows_used"], now["data"]["rows_used"]) == (12, 17)


def test_a_job_predicts_and_draws_with_its_centres_and_categories(serve):
    records = [
        {"t": 1.7e9 + k, "hour": k % 2, "y": float((k - 4) ** 3 + 7 * (k % 2))} for k in range(12)
    ]
    dataset, client = {"records": records, "target": "y", "categorical": ["hour"]}, serve()
    job = ended(client, location := submit(client, {"dataset": dataset, "model": {"degree": 3}}))
    assert job["result"]["parameter_names"][-2:] == ["(t-1700000000)^3", "hour=1"]
    predictions = client.post(
        f"{location}/predict", json={"records": [{"t": 1.7e9 + 14, "hour": 1}]}
    ).json()
    np.testing.assert_allclose(predictions["closed_form"], [1007])
    assert client.get(f"{location}/plots/fit").headers["content-type"] == "image/png"


def test_results_keep_the_classes_and_codings_that_they_were_fitted_with(
    serve, tmp_path, monkeypatch
):
    """The jobs model "no" against "Yes", and have x:m, a UTC month and a cluster column in `.`."""
    with tarfile.open(ARCHIVES / "format-2-codings.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    then = json.loads((tmp_path / "answers.json").read_text())
    client = serve()
    scenes = []
    monkeypatch.setattr(pictures, "_draw", lambda scene, *_: scenes.append(scene) or b"")
    for job in then["jobs"]:
        result = client.get(job["location"]).json()["result"]
        predictions = client.post(f"{job['location']}/predict", json={"records": then["rows"]})
        assert predictions.json()["closed_form"] == pytest.approx(job["predictions"])
        client.get(f"{job['location']}/plots/fit").raise_for_status()
        assert scenes[-1].names == result["parameter_names"]
        assert scenes[-1].closed_form == pytest.approx(result["closed_form"]["parameters"])
    assert scenes[0].scatter.source.classes == scenes[1].scatter.source.classes == ("Yes", "no")
