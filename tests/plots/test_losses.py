"""The pictures of the other losses and of lasso, against the cost from its definition."""

import numpy as np
import pytest

from tests.loss_oracles import LossObjective, outcomes
from tests.plots.cases import CASES
from tests.plots.test_figures import legend, lines

MODELS = [
    {"loss": "squared", "l1": 0.4},
    {"loss": "logistic"},
    {"loss": "logistic", "l1": 0.05, "l2": 0.1},
    {"loss": "poisson"},
    {"loss": "huber", "huber_delta": 0.5},
]


def problem(model, features=1, rows=60, **optimizer):
    x, y = outcomes(model["loss"], rows, features)
    request = {
        "dataset": {"x": x.tolist(), "y": y.tolist()},
        "model": model,
        "optimizer": {"max_steps": 12} | optimizer,
    }
    return request, LossObjective(x, y, **model)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_contours_and_gaps_are_of_the_true_cost(laid_out, fit, model):
    request, objective = problem(model, learning_rate=0.02)
    reply = fit(**request)
    least = objective.cost(np.array(reply["closed_form"]["parameters"]))
    with laid_out(request, "contour") as (figure, _):
        rings, (scale,) = figure.axes[0].collections[1], figure.axes[0].child_axes
        text = (
            scale.get_yticklabels()[0]
            .get_text()
            .replace("10⁻", "1e-")
            .translate(str.maketrans("¹²³⁴⁵", "12345"))
        )
        for level, ring in list(zip(rings.levels, rings.get_paths(), strict=True))[2:]:
            gaps = [objective.cost(point) - least for point in ring.vertices[::5]]
            np.testing.assert_allclose(
                gaps, float(text) * (level / scale.get_yticks()[0]) ** 2, rtol=0.05
            )
    with laid_out(request, "cost", panel="gap") as (figure, _):
        gaps = [objective.cost(np.array(point)) - least for point in reply["history"]["parameters"]]
        np.testing.assert_allclose(10 ** figure.axes[0].lines[0].get_ydata(), gaps, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "scaling"),
    [*((model, "standardize") for model in MODELS), ({"loss": "poisson", "l2": 0.2}, "whiten")],
    ids=str,
)
def test_in_the_runs_coordinates_the_path_keeps_its_costs(stage, model, scaling):
    request, objective = problem(
        model, learning_rate=0.1, scaling=scaling, initial_parameters=[0.5, -0.2]
    )
    scene, _ = stage(request, "contour", coordinates="run")
    expected = [objective.cost(point) for point in scene.traces[0].parameters]
    np.testing.assert_allclose(
        scene.panels[0].cost_slice.cost(*scene.panels[0].traces[0].parameters.T), expected
    )


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_a_curve_goes_through_the_mean(laid_out, fit, loss):
    request, objective = problem({"loss": loss})
    intercept, slope = fit(**request)["parameters"]
    with laid_out(request, "fit") as (figure, _):
        x, y = figure.axes[0].lines[-1].get_data()
        np.testing.assert_allclose(y, objective.mean(intercept + slope * x))


@pytest.mark.parametrize("degree", [1, 2])
def test_two_features_show_the_decision_boundary(laid_out, fit, degree):
    request, _ = problem({"loss": "logistic"}, features=2)
    request["model"] = {"loss": "logistic", "degree": degree}
    with laid_out(request, "fit") as (figure, _):
        points = figure.axes[0].lines[-1].get_xydata()
    predicted = fit(**request, predict={"x": points[np.isfinite(points[:, 0])].tolist()})[
        "predictions"
    ]["optimizer"]
    assert len(predicted) > 20
    np.testing.assert_allclose(predicted, 0.5, atol=1e-3)


def test_with_no_optimum_none_is_drawn(laid_out):
    with laid_out(CASES["separable"], "summary") as (figure, _):
        assert not any(
            lines(axes, marker="*") or lines(axes, linestyle="--") for axes in figure.axes
        )
        assert "no finite optimum exists" in legend(figure)


def test_on_large_data_the_cost_is_estimated_and_a_rare_feature_counts(stage, laid_out):
    x, y = outcomes("logistic", 30_000, 2)
    x[:, 1] = np.arange(30_000) % 1500 == 7
    request = {
        "dataset": {"x": x.tolist(), "y": y.tolist()},
        "model": {"loss": "logistic"},
        "optimizer": {"max_steps": 2},
    }
    (scene, _), objective = stage(request, "contour"), LossObjective(x, y, loss="logistic")
    for move in np.array([[0, 1e-2, 0], [0, 0, 2], [0, -1, -5], [0, 3, 0]]):
        gap = objective.cost(scene.closed_form + move) - objective.cost(scene.closed_form)
        assert scene.cost_slice.excess(*(scene.closed_form + move)[1:]) == pytest.approx(
            gap, rel=0.1
        )
    with laid_out(request, "contour") as (figure, _):
        assert "estimated from" in figure.axes[0].get_title("right")


CASES_OF_FRAUD = [
    {"x": float(x), "g": "z" if x in (0, 3) else "ab"[x % 2], "y": ["ok", "fraud"][int(digit)]}
    for x, digit in enumerate("00100101101100111011")
]


@pytest.mark.parametrize("kind", ["cost", "fit", "contour", "coefficients", "residuals"])
def test_every_picture_names_the_modelled_class_even_if_a_level_separates(client, kind):
    model = {"loss": "logistic", "positive_class": "fraud"}
    body = {"dataset": {"records": CASES_OF_FRAUD, "target": "y"}, "model": model}
    picture = client.post(f"/v1/plots/{kind}?format=svg&title=Claims", json=body).text
    assert "Models y = fraud, against ok" in picture
    assert "Claims" in picture
