"""Pictures that once misled: the axis of time, the shape of a bowl, hidden runs, and strips."""

import numpy as np
import pytest

from downslope.plots import rendering
from tests.loss_oracles import outcomes
from tests.plots.cases import LINE, rates
from tests.plots.test_figures import X, Y, legend, lines
from tests.plots.test_lessons import SGD, bowl, stretch


def drawn_at(line, place):
    """The height of a line at a place, as its corners are joined on the page."""
    return np.interp(place, *line.get_path().vertices.T)


@pytest.mark.parametrize("x_axis", ["epoch", "passes"])
@pytest.mark.parametrize("kind", ["cost", "parameters", "modes"])
def test_batch_descent_has_not_moved_until_its_epoch_ends(laid_out, kind, x_axis):
    request = {"dataset": LINE, "optimizers": [*rates(0.1), SGD]}
    with laid_out(request, kind, x_axis=x_axis) as (figure, _):
        batch = figure.axes[0].lines[0]
        start, after = batch.get_ydata()[:2]
        assert drawn_at(batch, 0.99) == start != after


def test_a_band_stays_level_between_its_steps(laid_out):
    optimizers = [rates(0.1, initial_parameters="random", seed=seed)[0] for seed in range(5)]
    with laid_out({"dataset": LINE, "optimizers": optimizers}, "cost", x_axis="epoch") as (
        figure,
        _,
    ):
        median = figure.axes[0].lines[0]
        assert drawn_at(median, 0.99) == median.get_ydata()[0]


def test_passes_show_the_work_that_epochs_hide(laid_out, fit):
    request = {
        "dataset": {"synthetic": {"rows": 200, "features": 10}},
        "model": {"loss": "logistic"},
        "optimizers": [{"method": "newton"}, SGD],
    }
    newton, sgd = fit(**request)["runs"]
    assert newton["passes"] > 3 * newton["epochs"]
    with laid_out(request, "cost", x_axis="passes") as (figure, _):
        ends = [line.get_xdata()[-1] for line in figure.axes[1].lines]
        assert ends == [newton["passes"], sgd["epochs"]]
        assert figure.axes[1].get_xlabel() == "passes"
    with laid_out(request, "cost", x_axis="epoch") as (figure, _):
        assert "x_axis=passes" in figure.axes[1].get_xlabel()


@pytest.mark.parametrize("start", [[1, 1], [1, 5], [0.01, 5], [5, 0.01], [1, 0], [0, 1]])
@pytest.mark.parametrize("curvature", [20, 1000, 1e6])
def test_a_ravine_looks_long_in_its_own_direction(laid_out, curvature, start):
    with laid_out(bowl([curvature, 1], start, *rates(1.9 / curvature)), "contour") as (figure, _):
        times = stretch(figure)
        assert np.sqrt(curvature) * times > 1.99
        if start[0] >= start[1] > 0:
            assert times == pytest.approx(1)


def test_a_zigzag_fills_its_panel(laid_out):
    with laid_out(bowl([20, 1], [3, 1], *rates(0.095)), "contour") as (figure, _):
        axes = figure.axes[0]
        assert np.ptp(axes.lines[0].get_xdata()) > 0.7 * np.ptp(axes.get_xlim())


@pytest.mark.parametrize(("optimizer", "warns"), [(SGD, True), (rates(0.03)[0], False)])
@pytest.mark.parametrize("kind", ["contour", "cost"])
def test_sgd_on_a_given_bowl_says_that_it_is_no_noise(client, kind, optimizer, warns):
    picture = client.post(f"/v1/plots/{kind}?format=svg", json=bowl([1, 20], [4, 1], optimizer))
    assert picture.status_code == 200
    assert ("not the noise of SGD" in picture.text) == warns


def widths(axes, count):
    return [line.get_linewidth() for line in lines(axes, linestyle="-")[:count]]


def test_only_a_run_that_another_hides_is_widened(laid_out):
    """Two rates follow one path in a round bowl, at different speeds."""
    request = bowl([1, 1], [4, 1], *rates(0.1, 0.3))
    request["optimizers"].append(rates(0.2, initial_parameters=[-2, 3])[0])
    with laid_out(request, "contour") as (figure, _):
        axes = figure.axes[0]
        back, front = sorted(axes.lines[:2], key=lambda line: line.get_zorder())
        assert back.get_linewidth() > front.get_linewidth() + 2
        assert front.get_linewidth() == axes.lines[2].get_linewidth()
    with laid_out(request, "cost", panel="gap", ranges=[0, 30]) as (figure, _):
        assert len(set(widths(figure.axes[0], 3))) == 1


@pytest.mark.parametrize("kind", ["cost", "parameters", "contour", "fit"])
def test_three_equal_runs_all_show(laid_out, kind):
    request = {"dataset": LINE, "optimizers": rates(0.05, 0.05, 0.05)}
    with laid_out(request, kind) as (figure, _):
        assert len(set(widths(figure.axes[0], 3))) == 3


def test_a_logistic_fit_of_three_features_is_spread_along_its_log_odds(laid_out, fit):
    x, y = outcomes("logistic", 100, 3)
    request = {
        "dataset": {"x": x.tolist(), "y": y.tolist()},
        "model": {"loss": "logistic"},
        "optimizer": {"learning_rate": 0.1, "max_steps": 3},
    }
    reply = fit(**request)
    rows = np.column_stack([np.ones(100), x])
    log_odds = rows @ reply["closed_form"]["parameters"]
    probabilities = 1 / (1 + np.exp(-rows @ reply["parameters"]))
    with laid_out(request, "fit") as (figure, _):
        negative, positive, *_, last = figure.axes[0].lines
        np.testing.assert_allclose(np.sort(positive.get_xdata()), np.sort(log_odds[y == 1]))
        assert negative.get_ydata().max() < 0 < 1 < positive.get_ydata().min()
        expected = sorted(zip(log_odds, probabilities, strict=True))
        np.testing.assert_allclose(sorted(last.get_xydata().tolist()), expected)


def test_tiny_residuals_get_a_unit(client):
    body = {"dataset": {"x": X.tolist(), "y": (1e-6 * Y).tolist()}}
    assert "residual (×10⁻⁶)" in client.post("/v1/plots/residuals?format=svg", json=body).text


@pytest.fixture
def candidates_figure(client, monkeypatch):
    """The figure that the service draws for the `fit` of a selection."""
    figures = []
    monkeypatch.setattr(rendering, "_make_cancellable", figures.append)

    def draw(**body):
        reply = client.post("/v1/select/plot?kind=fit&width=400", json=body)
        assert reply.headers["content-type"] == "image/png", reply.text
        return figures.pop()

    return draw


def test_a_selection_draws_the_curve_of_each_degree(candidates_figure):
    degrees = [1, 3, 9]
    figure = candidates_figure(dataset=LINE, candidates=[{"model": {"degree": k}} for k in degrees])
    assert legend(figure) == ["degree 1", "degree 3", "degree 9"]
    for degree, line in zip(degrees, figure.axes[0].lines[1:], strict=True):
        x, y = line.get_data()
        np.testing.assert_allclose(y, np.polynomial.Polynomial.fit(X, Y, degree)(x), rtol=1e-6)


def test_candidates_of_other_features_are_predicted_against_actual(candidates_figure):
    records = [{"x": x, "y": y} for x, y in zip(X, Y, strict=True)]
    candidates = [{"formula": "y ~ x"}, {"formula": "y ~ sqrt(x)"}]
    figure = candidates_figure(dataset={"records": records}, candidates=candidates)
    for feature, line in zip([X, np.sqrt(X)], figure.axes[0].lines[1:], strict=True):
        expected = zip(Y, np.polyval(np.polyfit(feature, Y, 1), feature), strict=True)
        np.testing.assert_allclose(sorted(line.get_xydata().tolist()), sorted(expected))


@pytest.mark.parametrize(("query", "count"), [("format=gif", 2), ("steps=3", 2), ("", 13)])
def test_a_selections_fit_refuses_what_it_cannot_draw(client, query, count):
    body = {"dataset": LINE, "candidates": [{"model": {"l2": l2}} for l2 in range(count)]}
    assert client.post(f"/v1/select/plot?kind=fit&{query}", json=body).status_code == 422


DAYS = np.arange(19_000, 19_060)
GROWTH = {
    "dataset": {"x": DAYS.tolist(), "y": np.round(9 * np.exp((DAYS - 19_000) / 15)).tolist()},
    "model": {"loss": "poisson"},
}


def test_counts_over_dates_have_a_landscape(client):
    """A slope of zero is over a thousand units of the linear predictor from the optimum."""
    reply = client.post("/v1/landscape", json=GROWTH | {"resolution": 5}).json()
    counts = np.array(GROWTH["dataset"]["y"])
    intercepts, slopes = np.meshgrid(*reply["axes"])
    p = intercepts[..., None] + slopes[..., None] * DAYS
    losses = np.exp(p) - counts * (p + 1 - np.log(counts))
    np.testing.assert_allclose(reply["cost"], losses.mean(axis=-1), rtol=1e-6)


def test_a_grid_that_overflows_in_one_corner_keeps_the_rest(client):
    body = GROWTH | {"resolution": 3, "ranges": [[-2000, 0], [0, 0.1]]}
    cost = np.array(client.post("/v1/landscape", json=body).json()["cost"])
    counts = np.array(GROWTH["dataset"]["y"])
    assert cost[-1, -1] == 1e300
    assert cost[0, -1] == pytest.approx(np.mean(1 - counts + counts * np.log(counts)))


def test_counts_over_dates_have_contours_near_their_optimum(laid_out):
    with laid_out(GROWTH, "contour") as (figure, _):
        (scale,) = figure.axes[0].child_axes
        labels = {label.get_text() for label in scale.get_yticklabels()}
        assert labels & {"10²", "10³", "10⁴"}
