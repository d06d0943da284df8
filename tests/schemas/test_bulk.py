import gc
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from downslope.errors import InvalidInputError
from downslope.schemas import bulk, decoding
from downslope.schemas.requests import FitRequest

numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**70), 2**70)
strays = st.sampled_from(
    [None, True, "1", "],[", [], [[1]], {}, [1, 2, 3, 4], float("nan"), -np.inf, "NaN", 10**400]
)


def outcome(body, *, in_bulk):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "BULK_BYTES", 0 if in_bulk else 10**9)
        patch.setattr(bulk, "SLICE_BYTES", 10)
        try:
            dataset = decoding.decode(body, FitRequest).dataset
        except InvalidInputError as error:
            return error.faults
    return dataset.x.tolist(), dataset.y.tolist()


@given(st.data(), st.integers(0, 3), st.sampled_from([None, 2]))
def test_bulk_and_ordinary_parsing_agree(data, width, indent):
    row = st.lists(numbers, min_size=width, max_size=width) if width else numbers
    x = data.draw(st.lists(row, max_size=8))
    if x and data.draw(st.booleans()):
        place = data.draw(st.sampled_from([x, x[-1]] if width else [x]))
        place.insert(data.draw(st.integers(0, len(place))), data.draw(strays | numbers))
    body = json.dumps(
        {"dataset": {"x": x, "y": [1.5] * len(x)}, "optimizer": {"max_steps": 3}}, indent=indent
    ).encode()
    assert outcome(body, in_bulk=True) == outcome(body, in_bulk=False)


def test_a_large_body_is_read_in_bulk_and_exactly():
    x = np.random.default_rng(0).normal(size=(9000, 3))
    document = bulk.parse(
        json.dumps({"dataset": {"x": x.tolist(), "y": x[:, 0].tolist()}}).encode()
    )
    assert np.array_equal(document["dataset"]["x"], x)
    assert np.array_equal(document["dataset"]["y"], x[:, 0])


awkward = st.sampled_from(["},", "],", '",', ",", "\\", "é", "NaN"])
values = st.recursive(
    st.sampled_from([None, True, -np.inf]) | numbers | awkward,
    lambda inner: st.lists(inner) | st.dictionaries(awkward, inner),
)


@given(st.lists(values) | st.lists(st.dictionaries(awkward, values)), st.sampled_from([None, 1]))
def test_any_list_survives_being_cut_into_slices(items, indent):
    document = {
        "dataset": {"records": items},
        "optimizers": [{"initial_parameters": items}],
        "ranges": items,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bulk, "SLICE_BYTES", 10)
        assert bulk.parse(json.dumps(document, indent=indent).encode()) == document


@given(st.lists(st.integers(0, 2**53 - 1) | st.just(3.0), min_size=1), st.data())
def test_long_and_short_row_orders_agree(order, data):
    if data.draw(st.booleans()):
        order.insert(
            data.draw(st.integers(0, len(order))),
            data.draw(strays | st.sampled_from([-1, 0.5, 2**53])),
        )
    body, outcomes = (
        json.dumps(LINE | {"optimizer": {"method": "sgd", "row_order": order}}).encode(),
        [],
    )
    for threshold in (0, 10**9):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(decoding, "BULK_BYTES", threshold)
            patch.setattr(bulk, "SLICE_BYTES", 10)
            try:
                outcomes.append(decoding.decode(body, FitRequest).optimizer.model_dump_json())
            except InvalidInputError as error:
                outcomes.append(error.faults)
    assert outcomes[0] == outcomes[1]


def test_a_long_row_order_is_an_array_that_is_replayed_and_echoed(fit):
    order = np.random.default_rng(0).integers(0, 100, 100_000)
    optimizer = {"method": "minibatch", "batch_size": 50, "learning_rate": 0.1, "row_order": order}
    x, y, theta = (
        np.vander(np.linspace(0, 1, 100), 2, increasing=True),
        np.sin(np.arange(100)),
        np.zeros(2),
    )
    for batch in order.reshape(-1, 50):
        theta -= 0.1 * x[batch].T @ (x[batch] @ theta - y[batch]) / len(batch)
    reply = fit(dataset={"x": x[:, 1], "y": y}, optimizer=optimizer)
    assert reply["parameters"] == pytest.approx(theta)
    assert reply["optimizer"]["row_order"] == order.tolist()
    assert bulk.parse(json.dumps(reply["optimizer"]).encode())["row_order"].dtype == np.int64


def test_more_runs_than_any_request_can_use_are_not_validated():
    with pytest.raises(InvalidInputError, match=r'"optimizers" has more than 50,000'):
        decoding.decode(json.dumps(LINE | {"optimizers": [{}] * 50_001}).encode(), FitRequest)


LONG = 200_000
LINE = {"dataset": {"x": [1], "y": [1]}}


@pytest.mark.parametrize(
    ("document", "cut", "pointer"),
    [
        ({"dataset": {"records": [{"a": 1, "b": "c"}] * LONG, "target": "a"}}, None, None),
        (LINE | {"predict": {"x": [[1.5]] * LONG}}, None, None),
        (LINE | {"optimizer": {"method": "sgd", "row_order": [0] * LONG}}, None, None),
        ({"dataset": {"x": [[1, 2]] * LONG + [[3]], "y": [1]}}, None, f"/dataset/x/{LONG}"),
        ({"dataset": {"x": [[1, 2]] * LONG + [[3, None]], "y": [1]}}, None, f"/dataset/x/{LONG}/1"),
        ({"dataset": {"x": [1], "y": [1] * LONG + ["a"]}}, None, f"/dataset/y/{LONG}"),
        ({"dataset": {"x": [1] * LONG + [float("nan")], "y": [1]}}, None, f"/dataset/x/{LONG}"),
        ({"dataset": {"x": [1] * LONG}}, -5, ""),
    ],
)
def test_no_long_list_is_parsed_in_one_go(monkeypatch, document, cut, pointer):
    parse = bulk.from_json

    def short_only(text):
        assert len(text) < 2 * bulk.SLICE_BYTES
        return parse(text)

    monkeypatch.setattr(bulk, "from_json", short_only)
    monkeypatch.setattr(decoding, "from_json", short_only)
    try:
        decoding.decode(json.dumps(document).encode()[:cut], FitRequest)
        found = None
    except InvalidInputError as error:
        found = error.faults[0].pointer
    assert found == pointer


def test_short_rows_do_not_keep_the_garbage_collector_busy():
    body = json.dumps({"dataset": {"x": [[0.5, 1.5]] * LONG}}).encode()
    before = gc.get_stats()[0]["collections"]
    assert bulk.parse(body)["dataset"]["x"].shape == (LONG, 2)
    assert (
        gc.get_stats()[0]["collections"] - before < 50
    )  # With slices of SLICE_BYTES there are hundreds.
