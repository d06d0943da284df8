"""What each loss takes as its target, through each form of data set."""

import numpy as np
import pytest

import downslope
from downslope.errors import InvalidInputError
from downslope.fitting.context import Context
from downslope.fitting.sources import open_source
from downslope.glm.families import FAMILIES, Family, Poisson
from downslope.schemas.datasets import Model
from downslope.schemas.requests import Subject
from downslope.settings import Settings
from tests.loss_oracles import outcomes

X, Y = outcomes("logistic", 30, 1)
WORDS = np.where(Y, "yes", "no").tolist()
LOGISTIC = {"loss": "logistic"}


def records(y):
    return {
        "records": [{"x": x, "y": value} for x, value in zip(X[:, 0], y, strict=True)],
        "target": "y",
    }


def test_numbers_booleans_and_words_are_one_target(fit):
    expected = fit(dataset={"x": X, "y": Y}, model=LOGISTIC)["closed_form"]["parameters"]
    truths = (Y == 1).tolist()
    for dataset in (
        {"x": X, "y": WORDS},
        {"x": X, "y": truths},
        records(WORDS),
        records(truths),
        records(Y),
    ):
        assert fit(dataset=dataset, model=LOGISTIC)["closed_form"]["parameters"] == expected
    assert fit(dataset=records(WORDS), model=LOGISTIC)["data"]["classes"] == ["no", "yes"]
    result = downslope.fit(X, np.array(WORDS), model=LOGISTIC)
    assert result.closed_form.parameters.tolist() == expected
    assert 'probability of "yes"' in str(result)


def test_a_long_list_of_words_is_read_too(fit):
    x, y = np.tile(X, (3000, 1)), WORDS * 3000
    assert fit(dataset={"x": x, "y": y}, model=LOGISTIC)["closed_form"][
        "parameters"
    ] == pytest.approx(fit(dataset={"x": X, "y": Y}, model=LOGISTIC)["closed_form"]["parameters"])


@pytest.mark.parametrize(
    ("loss", "y", "named"),
    [
        ("logistic", [*Y[:7], 2, *Y[8:]], "row 8 "),
        ("logistic", [*WORDS[:7], "maybe", *WORDS[8:]], "row 8 "),
        ("poisson", [*Y[:7], -1, *Y[8:]], "row 8 "),
        ("logistic", [1] * 30, "one class"),
        ("logistic", ["yes"] * 30, "one class"),
        ("poisson", [0] * 30, "count of 0"),
    ],
)
def test_a_wrong_target_is_named(fit, loss, y, named):
    for dataset in ({"x": X, "y": y}, records(y)):
        with pytest.raises(downslope.DownslopeError, match=named) as refusal:
            fit(dataset=dataset, model={"loss": loss})
        assert refusal.value.code == "unusable_target"


def test_a_number_among_words_is_one_fault_at_its_place(fit):
    with pytest.raises(downslope.DownslopeError) as refusal:
        fit(dataset={"x": X, "y": [*WORDS[:7], 1, *WORDS[8:]]}, model=LOGISTIC)
    assert [fault.pointer for fault in refusal.value.faults] == ["/dataset/y/7"]


def test_two_words_under_least_squares_point_to_the_logistic_loss(fit):
    with pytest.raises(downslope.DownslopeError) as refusal:
        fit(dataset=records(WORDS))
    assert fit(dataset=records(WORDS), **refusal.value.fix)["converged"]


def test_accuracy_and_log_loss_are_true(fit):
    reply = fit(dataset={"x": X, "y": Y}, model=LOGISTIC, predict={"x": X})
    chances = np.array(reply["predictions"]["optimizer"])
    assert reply["metrics"]["accuracy"] == pytest.approx(np.mean((chances > 0.5) == Y))
    assert reply["metrics"]["log_loss"] == pytest.approx(
        -np.log(np.where(Y, chances, 1 - chances)).mean()
    )


@pytest.mark.parametrize(("loss", "outcome"), [("logistic", "binary"), ("poisson", "count")])
def test_generated_data_suit_the_loss_and_hold_the_planted_answer(client, fit, loss, outcome):
    spec = {"rows": 4000, "features": 2}
    data = client.post("/v1/synthetic", json=spec | {"outcome": outcome}).json()
    found = fit(dataset={"synthetic": spec}, model={"loss": loss})["closed_form"]
    assert (
        found == fit(dataset={"x": data["x"], "y": data["y"]}, model={"loss": loss})["closed_form"]
    )
    assert (
        np.abs(np.subtract(found["parameters"], [0, *data["coefficients"]]))
        < 4 * np.array(found["standard_errors"])
    ).all()


def test_huber_shrugs_off_generated_outliers(fit):
    dataset = {"synthetic": {"rows": 1000, "outliers": 0.1}}
    squared, huber = (
        fit(dataset=dataset, model={"loss": loss})["parameters"][0] for loss in ("squared", "huber")
    )
    assert abs(huber) < 0.4 < 1.5 < squared


@pytest.mark.parametrize("y", [WORDS, (X[:, 0] > 0).tolist()], ids=["overlapping", "separable"])
def test_a_job_predicts_probabilities(client, y):
    body = {"dataset": {"x": X.tolist(), "y": y}, "model": LOGISTIC}
    direct = client.post("/v1/fit", json=body | {"predict": {"x": [0.5, -1]}}).json()
    job = client.post("/v1/jobs", json=body, headers={"Prefer": "wait=60"}).json()
    assert (
        client.post(f"/v1/jobs/{job['id']}/predict", json={"x": [0.5, -1]}).json()
        == direct["predictions"]
    )


def test_analysis_offers_what_the_model_can_take(client):
    body = {"dataset": {"x": X.tolist(), "y": WORDS}, "model": LOGISTIC | {"l1": 0.01}}
    analysis = client.post("/v1/analyze", json=body).json()
    assert list(analysis["scalings"]) == ["none", "standardize"]
    assert list(analysis["recommended"]) == [
        "batch",
        "sgd",
        "minibatch",
        "newton",
        "coordinate_descent",
        "fista",
        "saga",
    ]
    assert client.post(
        "/v1/fit", json=body | {"optimizer": analysis["recommended"]["fista"]}
    ).json()["converged"]


class Positive(Poisson):
    """A family as a user might add it, with `outcome` left at the default of all families."""

    name = "positive"
    valid_targets = "numbers above zero"
    outcome = Family.outcome

    def invalid(self, y):
        return y <= 0


def generated_targets(monkeypatch, **spec):
    monkeypatch.setitem(FAMILIES, "positive", Positive)
    subject = Subject(dataset={"synthetic": spec})
    subject = subject.model_copy(update={"model": Model.model_construct(loss="positive")})
    return open_source(subject, Context(Settings())).arrays()[1]


@pytest.mark.parametrize("outcome", [None, "normal", "binary", "count"])
def test_a_new_family_refuses_generated_targets_that_it_cannot_take(monkeypatch, outcome):
    with pytest.raises(InvalidInputError, match="The positive loss") as caught:
        generated_targets(monkeypatch, outcome=outcome)
    assert caught.value.code == "unusable_target"


def test_a_new_family_takes_generated_targets_once_the_remedy_is_followed(monkeypatch):
    with pytest.raises(InvalidInputError, match=r"numbers above zero.*Choose an intercept"):
        generated_targets(monkeypatch)
    assert generated_targets(monkeypatch, intercept=50).min() > 0
