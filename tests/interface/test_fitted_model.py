"""A result keeps the model that was fitted, whatever happens to the data afterwards."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import downslope
from tests.oracles import noisy_plane

ROWS = np.array([[25.0, 1.0], [-3.0, 2.0]])
LINE = "x,y\n1,3\n2,5\n4,9\n"


def refusal_code(call, *arguments):
    with pytest.raises(downslope.DownslopeError) as caught:
        call(*arguments)
    return caught.value.code


@pytest.mark.parametrize("degree", [1, 2])
def test_changed_arrays_change_no_prediction(door, tmp_path, degree):
    x, y = noisy_plane(30, 2)
    x += 1000

    def design(rows):
        return np.column_stack([(rows - 1000) ** power for power in range(degree + 1)])

    expected = design(ROWS + 1000) @ np.linalg.lstsq(design(x), y)[0]
    result = door.fit(x, y, degree=degree)
    before = result.predict(ROWS + 1000)
    x -= x.mean()
    y[:] = result.parameters[:] = result.closed_form.parameters[:] = 0

    result.save(tmp_path / "model.json")
    copies = [pickle.loads(pickle.dumps(result)), copy.copy(result), copy.deepcopy(result)]
    for model in (result, downslope.load(tmp_path / "model.json"), result.model_copy(), *copies):
        found = model.predict(ROWS + 1000)
        assert found.closed_form == pytest.approx(expected)
        assert found.optimizer.tolist() == before.optimizer.tolist()
        assert found.prediction_intervals.tolist() == before.prediction_intervals.tolist()
    copies[0].save(tmp_path / "copy.json")
    assert (tmp_path / "copy.json").read_bytes() == (tmp_path / "model.json").read_bytes()


def test_a_changed_file_is_not_refitted_or_drawn(door, tmp_path):
    path = tmp_path / "line.csv"
    path.write_text(LINE)
    result = door.fit(path, "y")
    picture = result.plot("fit", width=300)
    path.write_text(LINE.replace("9", "0"))
    assert result.predict([10]).closed_form == pytest.approx([21])
    if door is downslope:
        assert result.plot("fit", width=300) == picture
    else:
        assert refusal_code(result.plot) == "data_changed"


def test_a_changed_frame_is_not_drawn(door):
    numbers = np.array([[1.0, 3], [2, 5], [4, 8]])
    result = door.fit(pd.DataFrame(numbers, columns=["x", "y"], copy=False), "y")
    picture = result.plot("fit", width=300)
    numbers[0] = 7
    if door is downslope:
        assert result.plot("fit", width=300) == picture
    else:
        assert refusal_code(result.plot) == "data_changed"


@pytest.mark.parametrize("changed", [0, 1, 2])
@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, lambda x: x.repeat(2, 0)[::2]])
def test_changed_arrays_are_not_drawn(door, changed, layout):
    arrays = [layout(array) for array in (*noisy_plane(30, 2), np.arange(1.0, 31))]
    x, y, weights = arrays
    states = np.zeros((2, 3))
    results = [
        door.fit(x, y, weights=weights),
        door.check(x, y, weights=weights, trajectory=states, learning_rate=0.1),
    ]
    arrays[changed][[-2, -1]] = arrays[changed][[-1, -2]]
    assert [refusal_code(result.plot) for result in results] == ["data_changed"] * 2


@pytest.mark.parametrize("path", ["/v1/fit", "/v1/compare"])
def test_a_reply_holds_the_model_only_if_that_is_preferred(client, path):
    body = {"dataset": {"x": [1, 2, 4], "y": [3, 5, 8]}}
    if path == "/v1/compare":
        body["optimizers"] = [{}, {"method": "adam"}]
    reply = client.post(path, json=body, headers={"Prefer": "wait=1, Fitted-Model"}).json()
    assert reply.pop("fitted_model") == client.post("/v1/model", json=body).json()
    assert reply == client.post(path, json=body).json()


@pytest.mark.parametrize("levels", [(10, 20), ("u", "v")])
@pytest.mark.parametrize("name", ["x", "records", "id"])
def test_a_column_may_be_named_like_a_field_of_predict(door, name, levels):
    frame = pd.DataFrame({name: levels * 2, "y": [1, 7, 3, 9]})
    for keywords in (
        {"target": "y", "features": [name], "categorical": [name]},
        {"formula": f"y ~ C({name})"},
    ):
        result = door.fit(frame, **keywords, predict={name: list(levels)})
        assert result.predictions.closed_form == pytest.approx([2, 8])
        assert result.predict({name: list(levels)}).closed_form == pytest.approx([2, 8])
        assert result.predict({name: levels[1]}).closed_form == pytest.approx([8])


def test_the_fields_of_predict_keep_their_meaning_beside_other_columns(door):
    result = door.fit({"area": [1, 2, 4], "y": [3, 5, 9]}, "y", predict={"x": [10]})
    assert result.predictions.closed_form == pytest.approx([21])
    for rows in ({"x": [10]}, {"x": [[10]]}, {"records": [{"area": 10}]}):
        assert result.predict(rows).closed_form == pytest.approx([21])


def test_an_upload_and_a_job_know_their_columns(serve):
    frame = pd.DataFrame({"id": [5, 3, 8, 1], "x": [10, 20] * 2, "y": [1, 7, 3, 9]})
    with downslope.Client(str(serve().base_url), trust_env=False) as remote:
        keywords = {"id": remote.upload(frame).id, "target": "y", "categorical": ["x"]}
        for rows in ({"x": [10, 20, 10, 20]}, {"id": keywords["id"]}):
            result = remote.fit(**keywords, predict=rows)
            assert result.predictions.closed_form == pytest.approx([2, 8, 2, 8])
        job = remote.submit(**keywords)
        result = job.result()
        assert job.predict({"x": [10, 20]}).closed_form == pytest.approx([2, 8])
        job.delete()
    assert result.predict({"x": [10, 20]}).closed_form == pytest.approx([2, 8])


@pytest.mark.parametrize(
    ("x", "y", "keywords"),
    [
        ([1, 2], [3, 5], {}),
        ([1, 2, 3], [4, 4, 4], {"covariance": "HC3"}),
        ([[1, 2], [2, 4], [4, 8]], [3, 5, 8], {}),
        ([1, 2, 4], [3, 5, 8], {"learning_rate": 50}),
        ([1, 2, 3, 4], [0, 0, 1, 1], {"loss": "logistic"}),
        ([0, 0, 0, 1, 1], [0, 1, 0, 1, 1], {"loss": "logistic"}),
    ],
    ids=["no freedom", "constant", "collinear", "diverged", "separated", "partly separated"],
)
def test_a_degenerate_fit_keeps_its_model(door, tmp_path, x, y, keywords):
    result = door.fit(x, y, **keywords)
    result.save(tmp_path / "model.json")
    expected = np.column_stack([np.ones(len(x)), x]) @ result.parameters
    if "loss" in keywords:
        expected = 1 / (1 + np.exp(-expected))
    assert downslope.load(tmp_path / "model.json").predict(x).optimizer == pytest.approx(expected)
