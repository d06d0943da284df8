"""Which of two classes a logistic fit models."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm

import downslope
from downslope.errors import InvalidInputError

X = np.arange(12.0)
EVENT = np.array([0, 0, 1, 0, 0, 1, 0, 1, 1, 0, 1, 1])
SLOPE = sm.Logit(EVENT, sm.add_constant(X)).fit(disp=False).params[1]
LOGISTIC = {"loss": "logistic"}


def records(classes):
    return [{"x": x, "y": classes[event]} for x, event in zip(X.tolist(), EVENT, strict=True)]


def fits(classes, **model):
    fields = {"model": LOGISTIC | model}
    yield downslope.fit(X, [classes[event] for event in EVENT], **fields)
    yield downslope.fit(records(classes), target="y", **fields)
    yield downslope.fit(pd.DataFrame(records(classes)), formula="y ~ x", **fields)


@pytest.mark.parametrize(
    ("classes", "names"),
    [
        ((0, 1), ["0", "1"]),
        ((1, 2), ["1", "2"]),
        ((-1, 0.5), ["-1", "0.5"]),
        (("2", "10"), ["2", "10"]),
        (("no", "Yes"), ["no", "Yes"]),
        ((False, True), ["false", "true"]),
    ],
)
def test_the_later_class_is_positive_unless_the_other_is_named(classes, names):
    for result in fits(classes):
        assert result.closed_form.parameters[1] == pytest.approx(SLOPE)
        assert result.data.classes[1] in (names[1], "1" if classes[1] is True else None)
    for given in (classes[0], names[0].upper()):
        for result in fits(classes, positive_class=given):
            assert result.closed_form.parameters[1] == pytest.approx(-SLOPE)
        assert result.data.classes == names[::-1]
        assert result.predict([{"x": 1}]).units == f"probability that y is {names[0]}"


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_the_last_of_a_declared_order_is_positive(make):
    levels = ["stayed", "left", "unused"]
    words = [levels[event] for event in EVENT]
    for y in (
        pd.Categorical(words, levels),
        pd.Series(pd.Categorical(words, levels, ordered=True)),
        pl.Series(words, dtype=pl.Enum(levels)),
    ):
        result = downslope.fit(make({"x": X}), y, model=LOGISTIC)
        assert result.data.classes == ["stayed", "left"]
        assert result.closed_form.parameters[1] == pytest.approx(SLOPE)


def test_the_level_in_c_of_the_target_is_the_baseline():
    rows = records(("ok", "fraud"))
    result = downslope.fit(rows, formula='C(y, "ok") ~ x', model=LOGISTIC)
    assert result.data.classes == ["ok", "fraud"]
    assert result.closed_form.parameters[1] == pytest.approx(SLOPE)
    with pytest.raises(InvalidInputError, match="baseline class"):
        downslope.fit(rows, formula='C(y, "ok") ~ x', model=LOGISTIC | {"positive_class": "ok"})
    with pytest.raises(InvalidInputError, match="has no classes"):
        downslope.fit(records((1, 2)), formula="C(y, 1) ~ x")


def test_a_class_that_cannot_be_meant_is_refused():
    with pytest.raises(InvalidInputError, match='Use one of "fraud", "ok"'):
        next(fits(("ok", "fraud"), positive_class="frud"))
    with pytest.raises(InvalidInputError, match="has no classes"):
        downslope.fit(X, EVENT, model={"positive_class": 0})


def test_generated_classes_can_be_swapped():
    usual, swapped = (
        downslope.fit(synthetic={"rows": 200}, model=LOGISTIC | {"positive_class": given})
        for given in (1, 0)
    )
    assert swapped.closed_form.parameters == pytest.approx(-usual.closed_form.parameters)


@pytest.mark.parametrize("fields", [{"target": "y"}, {"formula": "y ~ ."}])
def test_the_cluster_column_is_no_default_feature(fields):
    rows = [row | {"firm": at % 5} for at, row in enumerate(records((0, 1)))]
    result = downslope.fit(rows, **fields, inference={"covariance": {"cluster": "firm"}})
    assert result.parameter_names == ["intercept", "x"]
    assert [column.name for column in result.data.columns_left_out] == ["firm"]


def test_a_stored_table_is_examined_again_without_its_cluster_column(client):
    rows = "".join(f"{x},{x * x % 7},{at % 5}\n" for at, x in enumerate(X))
    table = client.post("/v1/datasets", content="x,y,firm\n" + rows).json()
    body = {"dataset": {"id": table["id"], "target": "y"}}
    assert "firm" in client.post("/v1/fit", json=body).json()["parameter_names"]
    body["inference"] = {"covariance": {"cluster": "firm"}}
    found = client.post("/v1/fit", json=body).json()["closed_form"]["parameters"]
    assert found == pytest.approx(np.polyfit(X, X * X % 7, 1)[::-1])


def test_a_y_beside_arrays_declares_its_positive_class():
    y = pd.Categorical([["stayed", "left"][event] for event in EVENT], ["stayed", "left"])
    assert downslope.fit(X, y, model=LOGISTIC).data.classes == ["stayed", "left"]


def test_the_cluster_column_is_no_feature_beside_an_outside_y():
    frame = pd.DataFrame({"x": X, "firm": X % 5})
    result = downslope.fit(frame, EVENT, inference={"covariance": {"cluster": "firm"}})
    assert result.parameter_names == ["intercept", "x"]
