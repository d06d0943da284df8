"""Every reply parses with its own model, and is then written as it was."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError

from downslope.schemas.encoding import encode
from downslope.schemas.jobs import DatasetPage, Job, JobPage
from downslope.schemas.landscape import LandscapeResponse
from downslope.schemas.optimizers import METHODS, Minibatch
from downslope.schemas.problems import Problem
from downslope.schemas.replies import (
    AnalyzeResponse,
    CompareResponse,
    FitResponse,
    History,
    ModelPredictions,
    SyntheticResponse,
)
from downslope.schemas.tables import DatasetResponse
from tests.jobs.calls import HOUSES, ended, submit
from tests.jobs.stored_fixture import ARCHIVES

LINE = {"x": [1, 2, 3, 4, 5], "y": [3.1, 4.9, 7.2, 8.8, 11.1]}
EXTRAS = {
    "include": [
        "gradient",
        "learning_rate",
        "cost_gap",
        "distance",
        "rows",
        "batch_cost",
        "running_cost",
    ]
}
RAGGED = {
    "dataset": LINE,
    "optimizer": {"method": "minibatch", "batch_size": 2, "epochs": 2},
    "history": EXTRAS,
}
DATASETS = {
    "line": LINE,
    "one row": {"x": [1], "y": [2]},
    "constant target": {"x": [1, 2, 3], "y": [5, 5, 5]},
    "zeros": {"x": [0, 0, 0], "y": [0, 0, 0]},
    "collinear": {"x": [[1, 2], [2, 4], [3, 6], [4, 8]], "y": [1, 3, 2, 5]},
    "ravine": {"synthetic": {"rows": 50, "features": 3, "condition_number": 1e24}},
}


def parsed(model, body):
    adapter = TypeAdapter(model)
    reply = adapter.validate_json(body)
    assert encode(reply) == body
    assert encode(adapter.validate_python(json.loads(body))) == body
    return reply


@pytest.mark.parametrize("dataset", DATASETS.values(), ids=DATASETS)
def test_replies_about_awkward_data_parse(client, dataset):
    def post(path, **fields):
        return client.post(path, json={"dataset": dataset} | fields).raise_for_status().content

    optimizers = [
        {"method": name} | ({} if name == "normal_equation" else {"max_steps": 9})
        for name in METHODS
    ]
    optimizers += [
        {"learning_rate": 1e6},
        {"method": "momentum", "scaling": "none", "max_steps": 9},
    ]
    reply = parsed(CompareResponse, post("/v1/compare", optimizers=optimizers, history=EXTRAS))
    assert [type(run.optimizer) for run in reply.runs[:-2]] == list(METHODS.values())
    parsed(FitResponse, post("/v1/fit"))
    parsed(AnalyzeResponse, post("/v1/analyze"))
    parsed(LandscapeResponse, post("/v1/landscape", resolution=3, sample=2))


def test_lists_become_arrays_and_null_becomes_nan(client):
    body = client.post("/v1/fit", json=RAGGED | {"model": {"l2": 0.1}}).content
    reply = parsed(FitResponse, body)
    assert (reply.history.step.dtype, reply.history.parameters.shape) == (np.int64, (7, 2))
    assert [batch.shape for batch in reply.history.rows[:3]] == [(2,), (2,), (1,)]
    assert np.isnan(reply.closed_form.confidence_intervals).all()
    assert isinstance(reply.optimizer, Minibatch)
    assert json.loads(reply.model_dump_json(exclude_unset=True)) == json.loads(body)


def test_arrays_are_taken_as_they_are():
    fields = {
        "step": np.arange(2),
        "epoch": np.zeros(2),
        "cost": np.ones(2),
        "parameters": np.eye(2),
    }
    for rows in (np.eye(2, dtype=int), [np.arange(2), np.arange(1)]):
        history = History(**fields, rows=rows)
        assert history.rows is rows
        assert all(getattr(history, name) is array for name, array in fields.items())
        assert json.loads(history.model_dump_json(exclude_unset=True)) == json.loads(
            encode(history)
        )


@pytest.mark.parametrize(
    "wrong", [{"step": [None]}, {"cost": 1}, {"cost": [{}]}, {"parameters": [[1], [1, 2]]}]
)
def test_what_is_not_such_an_array_is_refused(wrong):
    with pytest.raises(ValidationError, match="array of numbers"):
        History.model_validate(
            {"step": [0], "epoch": [0], "cost": [1], "parameters": [[1]]} | wrong
        )


def test_the_replies_of_the_other_endpoints_parse(serve):
    client = serve(api_keys="key")
    client.headers["Authorization"] = "Bearer key"
    parsed(SyntheticResponse, client.post("/v1/synthetic", json={}).content)
    parsed(DatasetResponse, client.post("/v1/datasets", content=HOUSES).content)
    assert parsed(
        Problem, client.post("/v1/fit", json={"dataset": LINE, "modle": {}}).content
    ).errors
    for request, model in (
        (RAGGED, FitResponse),
        ({"dataset": LINE, "optimizers": [{}]}, CompareResponse),
    ):
        ended(client, location := submit(client, request))
        assert type(parsed(Job, client.get(location).content).root.result) is model
        parsed(ModelPredictions, client.post(f"{location}/predict", json={"x": [1]}).content)
    assert len(parsed(JobPage, client.get("/v1/jobs").content).items) == 2
    assert len(parsed(DatasetPage, client.get("/v1/datasets").content).items) == 1


def test_results_stored_in_format_1_parse():
    with tarfile.open(ARCHIVES / "0.1.0.tar.gz") as archive:
        job = json.load(archive.extractfile("./answers.json"))["finished"]
    assert json.loads(encode(FitResponse.model_validate(job["result"]))) == job["result"]
    comparison = Path(__file__).with_name("format_1_comparison.json").read_bytes()
    assert json.loads(encode(CompareResponse.model_validate_json(comparison))) == json.loads(
        comparison
    )
