"""The model that is fitted is the one that was asked for."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st

from downslope.errors import InvalidInputError
from downslope.features.powers import count_distinct
from tests.oracles import rational_optimum

EXACTLY = {"method": "normal_equation"}
YEARS = np.arange(1990.0, 2021)


def table(frame, **fields):
    return {
        "records": frame.astype(object).where(frame.notna(), None).to_dict("records"),
        "target": "y",
    } | fields


def coefficients(reply):
    return dict(zip(reply["parameter_names"], reply["closed_form"]["parameters"], strict=True))


def left_out(reply):
    return {column["name"]: column["reason"] for column in reply["data"]["columns_left_out"]}


def refusal(fit, **request):
    with pytest.raises(InvalidInputError) as caught:
        fit(**request)
    return caught.value


def followed(request, fix):
    return request | {part: request.get(part, {}) | change for part, change in fix.items()}


@pytest.fixture
def shops():
    random = np.random.default_rng(0)
    columns = {"shelf": ["bad", "good", "medium"], "urban": ["no", "yes"], "hour": [2, 9, 10]}
    frame = pd.DataFrame({name: random.choice(levels, 60) for name, levels in columns.items()})
    return frame.assign(price=random.uniform(80, 120, 60), y=random.normal(size=60))


def test_without_an_intercept_the_first_category_keeps_every_level(fit, shops):
    dataset = table(shops, exclude=["hour"])
    reply = fit(
        dataset=dataset, model={"fit_intercept": False}, predict={"records": dataset["records"]}
    )
    peer = smf.ols("y ~ shelf + urban + price - 1", shops).fit()
    assert list(coefficients(reply)) == [
        "shelf=bad",
        "shelf=good",
        "shelf=medium",
        "urban=yes",
        "price",
    ]
    assert reply["closed_form"]["parameters"] == pytest.approx(peer.params.tolist())
    assert reply["predictions"]["closed_form"] == pytest.approx(peer.fittedvalues.tolist())
    assert reply["data"]["baseline_levels"] == {"urban": "no"}


def test_without_an_intercept_one_column_of_ones_stands_in_for_it(fit, shops):
    dataset = table(shops.assign(year=2020, const=1, again=1))
    usual, own = fit(dataset=dataset), fit(dataset=dataset, model={"fit_intercept": False})
    assert coefficients(own) == pytest.approx(
        {n.replace("intercept", "const"): v for n, v in coefficients(usual).items()}
    )
    assert list(left_out(own)) == ["year", "again"]
    assert (
        own["data"]["baseline_levels"]
        == usual["data"]["baseline_levels"]
        == {"shelf": "bad", "urban": "no"}
    )


def test_numbers_as_categories_sort_as_numbers_and_predict(fit, shops):
    dataset = table(
        shops.rename(columns={"hour": "store_id"}),
        categorical=["store_id"],
        exclude=["Shelf", "urban"],
    )
    reply = fit(
        dataset=dataset,
        model={"degree": 2},
        predict={"records": [{"store_id": "10.0", "price": 100}]},
    )
    peer = smf.ols("y ~ C(hour) + price + I(price**2)", shops).fit()
    assert list(coefficients(reply)) == [
        "intercept",
        "store_id=9",
        "store_id=10",
        "price",
        "price^2",
    ]
    assert reply["closed_form"]["parameters"] == pytest.approx(peer.params.tolist())
    assert reply["predictions"]["closed_form"] == pytest.approx(
        peer.predict(pd.DataFrame({"hour": [10], "price": [100]})).tolist()
    )
    assert (reply["data"]["baseline_levels"], list(left_out(reply))) == (
        {"store_id": "2"},
        ["shelf", "urban"],
    )
    unseen = refusal(fit, dataset=dataset, predict={"records": [{"store_id": 3, "price": 1}]})
    assert 'Use one of "2", "9", "10"' in unseen.detail


def test_text_that_is_numbers_sorts_as_numbers_once_it_is_called_categorical(client):
    text = b"hour,y\n1,10\n2,50\n10,20\n1,12\n2,52\n10,22\n"
    dataset = {
        "id": client.post("/v1/datasets?text_columns=hour", content=text).json()["id"],
        "target": "y",
    }
    reply = client.post("/v1/fit", json={"dataset": dataset | {"categorical": ["hour"]}}).json()
    assert list(coefficients(reply).items()) == [("intercept", 11), ("hour=2", 40), ("hour=10", 10)]


@pytest.mark.parametrize(
    "fields",
    [
        {"categorical": ["hour", "y"]},
        {"categorical": ["hour"], "exclude": ["hour"]},
        {"categorical": ["hour"], "features": ["price"]},
        {"exclude": ["price"], "features": ["price"]},
        {"features": ["price", "y"]},
    ],
)
def test_fields_that_disagree_are_refused_with_a_fix(fit, shops, fields):
    request = {"dataset": table(shops, **fields)}
    error = refusal(fit, **request)
    assert error.code == "conflicting_fields"
    assert fit(**followed(request, error.fix))["converged"]


def with_missing_values(shares):
    random = np.random.default_rng(1)
    frame = pd.DataFrame(random.normal(size=(300, len(shares) + 1)), columns=[*shares, "y"])
    for name, share in shares.items():
        frame.loc[random.choice(300, round(300 * share), replace=False), name] = np.nan
    return frame


@pytest.mark.parametrize(
    ("shares", "gone"),
    [
        ({"a": 0, "b": 0.05, "c": 0.24}, []),
        ({"a": 0.04, "b": 0.9, "c": 0.5, "d": 1, "e": 0.17}, ["b", "c", "d"]),
        ({"only": 0.8}, []),
    ],
)
def test_a_few_missing_values_drop_rows_and_many_drop_the_column(fit, shares, gone):
    frame = with_missing_values(shares)
    reply = fit(dataset=table(frame))
    assert list(left_out(reply)) == gone
    assert reply["data"]["rows_used"] == len(frame.drop(columns=gone).dropna())


def test_many_columns_with_a_few_missing_values_each_leave_most_rows(fit):
    frame = with_missing_values({f"x{number}": 0.03 + number / 2000 for number in range(60)})
    reply = fit(dataset=table(frame))
    assert (
        200
        <= reply["data"]["rows_used"]
        == len(frame.drop(columns=list(left_out(reply))).dropna())
        < 215
    )
    assert left_out(reply)["x59"].startswith("it is missing in 18 of 300 rows")
    assert fit(dataset=table(frame, features=["x0", "x59"]))["parameter_names"] == [
        "intercept",
        "x0",
        "x59",
    ]
    assert refusal(fit, dataset=table(frame, missing="error")).code == "missing_values"


def test_a_column_that_is_left_out_gives_its_rows_back(fit):
    frame = pd.DataFrame(
        {"x": range(10), "note": [None, "b", *"aaaaaaaa"], "y": [1, None, *range(8)]}
    )
    reply = fit(dataset=table(frame))
    assert (reply["data"]["rows_used"], list(left_out(reply))) == (9, ["note"])


def test_unreadable_cells_are_not_taken_for_missing_values(fit):
    frame = pd.DataFrame(
        {"x": range(9), "dose": [1.5, 2.5, 3.5, None, *["<LOD"] * 5], "y": range(9)}
    )
    assert "<LOD" in refusal(fit, dataset=table(frame)).detail


@given(st.lists(st.integers(0, 5), min_size=1, max_size=8), st.integers(1, 7), st.booleans())
def test_distinct_values_are_counted_however_late_they_come(late, most, but_zero):
    values = np.append(np.full(700, 3.0), late)
    assert count_distinct(values, most, but_zero=but_zero) == min(
        most, len({*values} - ({0} if but_zero else set()))
    )


def test_a_column_gets_the_powers_that_its_values_can_carry(fit):
    x = np.column_stack([np.arange(12) % 2, np.arange(12) % 3 + 1, np.arange(12)])
    dataset, degree = {"x": x, "y": np.sin(x[:, 2])}, {"degree": 3}
    reply = fit(dataset=dataset, model=degree)
    assert reply["parameter_names"][1:] == ["x1", "x2", "x2^2", "x3", "x3^2", "x3^3"]
    assert reply["closed_form"]["unique"]
    assert (
        "x2^3" in fit(dataset=dataset, model=degree | {"fit_intercept": False})["parameter_names"]
    )
    assert (
        "x2^2"
        not in fit(dataset=dataset | {"weights": 1.0 * (x[:, 1] < 3)}, model=degree)[
            "parameter_names"
        ]
    )
    assert fit(dataset={"synthetic": {"rows": 3}}, model={"degree": 9})["parameter_names"][1:] == [
        "x1",
        "x1^2",
    ]


def exact_predictions(x, y, powers, at):
    """Return the raw polynomial's predictions in fractions, from a basis of the same span."""
    middle, half = Fraction(x[len(x) // 2]), Fraction(np.ptp(x))

    def basis(values):
        first = [(Fraction(value) / middle) ** powers[0] for value in values]
        return [
            [f * ((Fraction(v) - middle) / half) ** k for f, v in zip(first, values, strict=True)]
            for k in range(len(powers))
        ]

    return np.array(rational_optimum(basis(x), y)) @ np.array(basis(at), dtype=float)


@settings(max_examples=60)
@given(
    st.integers(1, 15),
    st.integers(1, 8),
    st.sampled_from([0, 0.3]),
    st.sampled_from(["fitted", "ones", "none"]),
)
def test_a_polynomial_predicts_rightly_however_far_from_zero(fit, digits, degree, noise, constant):
    steps = np.arange(25.0)
    x, y = (
        1.7 * 10**digits + steps,
        np.sin(steps / 3) + noise * np.random.default_rng(digits).normal(size=25),
    )
    new = x[:-1] + 1
    columns = [
        np.column_stack([np.ones(len(part)), part]) if constant == "ones" else part
        for part in (x, new)
    ]
    model = {"degree": degree, "fit_intercept": constant == "fitted"}
    reply = fit(dataset={"x": columns[0], "y": y}, model=model, predict={"x": columns[1]})
    want = exact_predictions(x, y, range(constant == "none", degree + 1), new)
    assert (reply["warnings"], reply["converged"]) == ([], True)
    assert reply["predictions"]["closed_form"] == pytest.approx(want, abs=3e-6)


@pytest.mark.parametrize(
    ("x", "model", "last"),
    [
        (YEARS, {"degree": 3}, "x1^3"),
        (YEARS, {"degree": 7}, "(x1-2000)^7"),
        (-YEARS, {"degree": 7}, "(x1+2000)^7"),
        (YEARS, {"degree": 7, "fit_intercept": False}, "x1*(x1-2000)^6"),
        (np.linspace(0, 1, 31), {"degree": 12}, "x1^12"),
        (np.linspace(5.2, 5.3, 31), {"degree": 9}, "(x1-5.25)^9"),
        (1.7e9 + np.arange(31), {}, "x1"),
        (1.7e15 + np.arange(31), {}, "(x1-1700000000000000)"),
        (1.7e18 + 1e9 * np.arange(31), {}, "x1"),
        (1.7e18 + 1e6 * np.arange(31), {}, "(x1-1700000000000000000)"),
        (1.7e18 + 4096 * np.arange(31), {}, "(x1-1700000000000000000)"),
    ],
)
def test_only_what_needs_a_centre_gets_one_and_its_name_shows_it(fit, x, model, last):
    assert (
        fit(dataset={"x": x, "y": np.sin(np.arange(31) / 3)}, model=model)["parameter_names"][-1]
        == last
    )


def test_generated_data_are_centred_too(fit):
    spec = {"rows": 3000, "x_range": [1e13, 1e13 + 600], "coefficients": [2], "intercept": -2e13}
    reply = fit(dataset={"synthetic": spec}, model={"degree": 2})
    assert coefficients(reply)["(x1-10000000000000)"] == pytest.approx(2, rel=1e-3)


def test_centring_does_not_turn_rounding_into_a_feature(fit):
    microseconds = 1.7e15 + 7001.0 * np.arange(50)
    reply = fit(
        dataset={
            "x": np.column_stack([microseconds, microseconds / 864e8]),
            "y": np.arange(50) ** 1.5,
        }
    )
    assert reply["closed_form"]["rank"] == 2


@pytest.mark.parametrize("step", [1, 1000, 20_001, 10**6])
def test_whole_numbers_that_floats_have_blurred_are_refused(fit, step):
    frame = pd.DataFrame(
        {"t": 1_700_000_000_000_000_000 + step * np.arange(20), "y": np.arange(20)}
    )
    assert refusal(fit, dataset=table(frame, features=["t"])).code == "too_many_digits"
    assert (
        refusal(fit, dataset={"x": frame.y.to_numpy(), "y": frame.t.to_numpy()}).code
        == "too_many_digits"
    )
    assert fit(dataset=table(frame.assign(t=frame.t - frame.t[0])))["parameters"][
        1
    ] == pytest.approx(1 / step)


@pytest.mark.parametrize(("step", "noise"), [(10**8, 0), (10**6, 1)])
def test_nanoseconds_are_fitted_where_their_rounding_does_not_matter(fit, step, noise):
    steps = np.arange(20)
    y = steps + noise * np.random.default_rng(0).normal(size=20)
    ours, exact = (
        fit(dataset={"x": start + step * steps, "y": y})["closed_form"]
        for start in (17 * 10**17, 0)
    )
    allowed = 1e-6 / step + 1e-3 * exact["standard_errors"][1]
    assert ours["parameters"][1] == pytest.approx(exact["parameters"][1], abs=allowed)


def test_long_identifiers_are_not_merged_into_one_category(client):
    text = "id,y\n" + "".join(f"{10**18 + (0, 1, 9999)[row % 3]},{row}\n" for row in range(9))

    def fit_with(**query):
        table = client.post("/v1/datasets", content=text, params=query).json()["id"]
        return client.post(
            "/v1/fit", json={"dataset": {"id": table, "target": "y", "categorical": ["id"]}}
        ).json()

    assert fit_with(**fit_with()["fix"]["upload"])["closed_form"]["parameters"] == [3, 1, 2]


def test_ridge_is_centred_only_where_that_leaves_its_penalty_alone(fit):
    steps = np.arange(9.0)
    near, far = (
        fit(dataset={"x": steps + offset, "y": steps**2}, model={"l2": 2}) for offset in (0, 1e15)
    )
    assert far["closed_form"]["parameters"][1] == pytest.approx(
        near["closed_form"]["parameters"][1], rel=1e-13
    )

    x, y = 1e6 + steps, (steps - 4) ** 3
    reply = fit(dataset={"x": x, "y": y}, model={"degree": 3, "l2": 1}, optimizer=EXACTLY)
    penalty = 3 * np.eye(4)[:, 1:]  # Ridge is least squares with a further row for each parameter.
    columns = [
        [Fraction(value) ** power for value in x] + penalty[power].tolist() for power in range(4)
    ]
    assert reply["parameters"] == pytest.approx(
        rational_optimum(columns, np.append(y, [0] * 3)), rel=1e-6
    )
    assert [warning["code"] for warning in reply["warnings"]] == ["far_from_zero"]


@pytest.mark.parametrize(
    ("x", "model"), [(YEARS, {"degree": 12, "l2": 1e-3}), (np.linspace(-1, 1, 90), {"degree": 60})]
)
def test_powers_that_no_centre_can_mend_are_refused_with_a_fix(fit, x, model):
    request = {
        "dataset": {"x": x, "y": np.sin(np.arange(len(x)) / 3)},
        "model": model,
        "optimizer": EXACTLY,
    }
    error = refusal(fit, **request)
    assert error.code == "beyond_floats"
    assert fit(**followed(request, error.fix))["warnings"] == []


def test_a_start_and_a_rate_apply_to_the_parameters_as_named(fit):
    steps, optimizer = (
        np.arange(5.0),
        {"learning_rate": 0.1, "max_steps": 9, "initial_parameters": [1, -1]},
    )
    near, far = (
        fit(dataset={"x": steps + offset, "y": steps**2}, optimizer=optimizer)
        for offset in (0, 1e15)
    )
    assert np.array(far["history"]["parameters"]) == pytest.approx(
        np.array(near["history"]["parameters"])
    )
    assert far["warnings"][0]["code"] == "far_from_zero"


@pytest.mark.parametrize("intercept", [True, False])
def test_a_sample_says_how_to_draw_the_curve(client, intercept):
    dataset = {"x": YEARS.tolist(), "y": np.sin(YEARS / 3).tolist()}
    request = {"dataset": dataset, "model": {"degree": 7, "fit_intercept": intercept}, "sample": 99}
    sample = client.post("/v1/landscape", json=request).json()["sample"]
    rebuilt = [
        [np.prod(year - np.array(centres)) for centres in sample["centres"]] for year in YEARS
    ]
    assert np.array(sample["x"]) == pytest.approx(np.array(rebuilt))
