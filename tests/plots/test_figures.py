"""What the figures show, read back from their artists and held against plain numpy."""

import numpy as np
import pytest

from tests.plots.cases import CASES, LINE, rates

X, Y = np.array(LINE["x"]), np.array(LINE["y"])
DESIGN = np.column_stack([np.ones(40), X])
OPTIMUM = np.linalg.lstsq(DESIGN, Y)[0]


def cost(parameters, rows=slice(None)):
    return np.mean((np.atleast_2d(parameters) @ DESIGN[rows].T - Y[rows]) ** 2, axis=-1) / 2


def descent(rate, steps):
    path = [np.zeros(2)]
    for _ in range(steps):
        path.append(path[-1] - rate * DESIGN.T @ (DESIGN @ path[-1] - Y) / 40)
    return np.array(path)


def lines(axes, **wanted):
    return [
        line
        for line in axes.lines
        if all(getattr(line, f"get_{key}")() == wanted[key] for key in wanted)
    ]


def legend(figure):
    return [text.get_text() for text in figure.legends[0].texts]


def test_cost_shows_each_step_the_optimum_and_the_gap(laid_out):
    with laid_out({"dataset": LINE, "optimizers": rates(0.05)}, "cost") as (figure, _):
        left, right = figure.axes
        costs = cost(descent(0.05, 300))
        np.testing.assert_allclose(
            left.lines[0].get_xydata(), np.column_stack([np.arange(301), costs])
        )
        np.testing.assert_allclose(left.lines[-1].get_ydata(), cost(OPTIMUM)[0])
        np.testing.assert_allclose(
            right.lines[0].get_ydata(), np.log10(costs - cost(OPTIMUM)), atol=1e-6
        )


def test_cost_goes_by_epoch_and_shows_the_running_cost(laid_out, fit):
    with laid_out(CASES["sgd"], "cost", x_axis="epoch", x_scale="linear") as (figure, _):
        (running,) = lines(figure.axes[0], linestyle="-.")
        np.testing.assert_allclose(running.get_xdata(), np.arange(401) / 40)
        np.testing.assert_allclose(
            running.get_ydata(), fit(**CASES["sgd"])["history"]["running_cost"]
        )
        assert (figure.axes[0].get_xlabel(), figure.axes[0].get_xscale()) == ("epoch", "linear")


def test_a_gap_of_zero_is_labelled_zero(laid_out):
    request = {
        "dataset": {"x": [1, 1], "y": [2, 2]},
        "model": {"fit_intercept": False},
        "optimizers": rates(1.0),
    }
    with laid_out(request, "cost") as (figure, _):
        gap = figure.axes[1]
        labels = dict(
            zip(
                gap.get_yticks(), (label.get_text() for label in gap.get_yticklabels()), strict=True
            )
        )
        assert labels[gap.lines[0].get_ydata()[-1]] == "0"


@pytest.mark.parametrize(
    ("asked", "steps"), [([], [1, 3, 5, 100, 1000]), ([7, 0, 5000], [0, 7, 1000])]
)
def test_fit_draws_the_line_of_each_chosen_step(laid_out, asked, steps):
    with laid_out(CASES["line"], "fit", steps=asked) as (figure, _):
        points, exact, *fitted = figure.axes[0].lines
        assert sorted(points.get_xydata().tolist()) == sorted(np.column_stack([X, Y]).tolist())
        found = [np.polyfit(*line.get_data(), 1)[::-1] for line in (exact, *fitted)]
        np.testing.assert_allclose(found, [OPTIMUM, *descent(0.05, 1000)[steps]], atol=1e-9)
        assert legend(figure) == [*(f"step {step:,}" for step in steps), "optimum"]


def test_fit_draws_a_polynomial_as_a_curve(laid_out):
    with laid_out({"dataset": LINE, "model": {"degree": 3}}, "fit") as (figure, _):
        x, y = figure.axes[0].lines[-1].get_data()
        np.testing.assert_allclose(y, np.polyval(np.polyfit(X, Y, 3), x), rtol=1e-6)


def test_several_features_are_predicted_against_actual(laid_out):
    with laid_out(CASES["one hot"], "fit") as (figure, _):
        design = np.column_stack([DESIGN, np.arange(40) % 3 == 0, np.arange(40) % 3 == 1])
        expected = np.column_stack([Y, design @ np.linalg.lstsq(design, Y)[0]])
        axes = figure.axes[0]
        np.testing.assert_allclose(
            sorted(axes.lines[-1].get_xydata().tolist()), sorted(expected.tolist()), rtol=1e-6
        )
        assert (axes.get_xlabel(), axes.get_ylabel()) == ("actual price", "predicted price")


def test_large_data_are_sampled_and_say_so(laid_out):
    with laid_out({"dataset": {"synthetic": {"rows": 50_000}}}, "fit") as (figure, _):
        assert len(figure.axes[0].lines[0].get_xdata()) == 1500
        assert figure.axes[0].get_title("right") == "1,500 of 50,000 rows"


def test_an_axis_of_timestamps_names_its_offset(laid_out):
    with laid_out(CASES["timestamps"], "fit") as (figure, _):
        assert figure.axes[0].get_xlabel() == "x1 − 1,700,000,000"
        np.testing.assert_allclose(np.sort(figure.axes[0].lines[0].get_xdata()), np.sort(3600 * X))


def test_parameters_has_a_panel_for_each_with_its_exact_value(laid_out):
    with laid_out(CASES["line"], "parameters", parameters=["x1", "0"]) as (figure, _):
        assert [axes.get_title("left") for axes in figure.axes] == ["x1", "intercept"]
        for axes, index in zip(figure.axes, (1, 0), strict=True):
            steps, values = axes.lines[0].get_data()
            np.testing.assert_allclose(
                values, descent(0.05, 1000)[steps.astype(int), index], atol=1e-12
            )
            np.testing.assert_allclose(axes.lines[-1].get_ydata(), OPTIMUM[index])


def test_contours_are_level_sets_at_the_heights_that_their_scale_gives(laid_out):
    with laid_out({"dataset": LINE, "optimizers": rates(0.05)}, "contour") as (figure, _):
        (axes,), (scale,) = figure.axes, figure.axes[0].child_axes
        heights = {
            label.get_text(): at
            for label, at in zip(scale.get_yticklabels(), scale.get_yticks(), strict=True)
        }
        rings = axes.collections[1]
        assert len(rings.levels) > 8
        for level, ring in zip(rings.levels, rings.get_paths(), strict=True):
            np.testing.assert_allclose(
                cost(ring.vertices) - cost(OPTIMUM), (level / heights["1"]) ** 2, rtol=0.01
            )
        np.testing.assert_allclose(axes.lines[0].get_xydata(), descent(0.05, 300), atol=1e-12)
        np.testing.assert_allclose(lines(axes, marker="*")[0].get_xydata(), [OPTIMUM])


def test_the_path_lies_on_the_surface_and_its_shadow_on_the_floor(laid_out):
    with laid_out({"dataset": LINE, "optimizers": rates(0.2)}, "surface") as (figure, _):
        axes = figure.axes[0]
        shadow, path = (np.transpose(line.get_data_3d()) for line in lines(axes, linestyle="-"))
        np.testing.assert_allclose(path[:, 2], cost(path[:, :2]))
        np.testing.assert_allclose(path[::16, :2], descent(0.2, 300), atol=1e-12)
        np.testing.assert_allclose(
            shadow, np.column_stack([path[:, :2], np.full(len(path), axes.get_zlim()[0])])
        )


@pytest.mark.parametrize("kind", ["cost", "fit", "parameters", "contour"])
@pytest.mark.parametrize(
    "wild", [*rates(0.5, 1e100), *rates(0.36, max_steps=30), *rates(1e4, method="adam")]
)
def test_a_wild_run_does_not_flatten_the_others(laid_out, kind, wild):
    heights = []
    for optimizers in (rates(0.05), [*rates(0.05), wild]):
        with laid_out({"dataset": LINE, "optimizers": optimizers}, kind) as (figure, _):
            heights.append(np.ptp(figure.axes[0].get_ylim()))
            assert "10" not in figure.axes[0].get_ylabel()
    assert heights[1] < 4 * heights[0]


def test_with_many_optima_the_star_is_the_one_that_the_run_reaches(laid_out, fit):
    request = CASES["rank deficient"] | {"optimizer": {"learning_rate": 0.05}}
    with laid_out(request, "contour") as (figure, _):
        star = lines(figure.axes[0], marker="*")[0].get_xydata()[0]
        np.testing.assert_allclose(star, fit(**request)["parameters"][1:], rtol=1e-5)
        valley = lines(figure.axes[0], linestyle="--")[0].get_xydata()
        np.testing.assert_allclose(valley @ [1, 2], OPTIMUM[1])
        assert legend(figure)[-2:] == ["one of many optima", "the others"]
    with laid_out(request, "summary") as (figure, _):
        np.testing.assert_allclose(
            [axes.lines[-1].get_ydata()[0] for axes in figure.axes[-2:]], star
        )


def test_a_diverging_run_does_not_widen_the_film_of_a_fit(laid_out):
    limits = []
    for optimizers in (rates(0.05), rates(0.05, 0.6)):
        with laid_out({"dataset": LINE, "optimizers": optimizers}, "fit", format="gif") as (
            figure,
            _,
        ):
            limits.append(figure.axes[0].get_ylim())
    assert limits[0] == limits[1]


@pytest.mark.parametrize("kind", ["fit", "contour", "batch_surface"])
def test_a_film_ends_when_its_run_has_left_the_view(laid_out, fit, kind):
    gaps = cost(descent(0.36, 100)) - cost(OPTIMUM)
    with laid_out(CASES["diverging"], kind, format="gif") as (_, film):
        assert (
            30
            < gaps[film.steps[-1]] / gaps[0]
            < 200
            < gaps[fit(**CASES["diverging"])["steps"]] / gaps[0]
        )


def test_runs_picks_from_a_comparison(laid_out):
    with laid_out(CASES["rates"], "cost", runs=[3, 0]) as (figure, _):
        assert legend(figure) == ["batch, rate 0.36 (diverged)", "batch, rate 0.01", "optimum"]


@pytest.mark.parametrize(
    "order", [{}, {"shuffle": False}, {"row_order": [5, 5, 9, 1, 30, 2, 7] * 40}, {"seed": 8}]
)
def test_the_iterate_sits_on_the_cost_of_its_own_batch(laid_out, fit, order):
    optimizer = {
        "method": "minibatch",
        "batch_size": 7,
        "learning_rate": 0.02,
        "max_steps": 40,
    } | order
    history = fit(dataset=LINE, optimizer=optimizer, history={"include": ["rows"]})["history"]
    request = {"dataset": LINE, "optimizers": [*rates(0.1), optimizer]}
    with laid_out(request, "batch_surface", frames=20) as (figure, film):
        assert (len(film.steps), film.steps[:4], film.steps[-1]) == (20, [0, 1, 2, 3], 40)
        for step in film.steps:
            *_, ball, caption = film.show(step)
            point, rows = history["parameters"][step], history["rows"][step]
            height = min(cost(point, rows)[0], figure.axes[0].get_zlim()[1])
            np.testing.assert_allclose(np.ravel(ball.get_data_3d()), [*point, height], atol=1e-9)
            assert f"batch of {len(rows)} rows" in caption.get_text()


def test_batches_are_replayed_far_into_a_long_run(stage, fit):
    request = {
        "dataset": LINE,
        "optimizer": {"method": "sgd", "learning_rate": 0.01, "max_steps": 1_500_000},
    }
    history = fit(**request, history={"include": ["rows"]})["history"]
    rows = dict(zip(history["step"], history["rows"], strict=True))
    batches = stage(request, "batch_surface")[0].batches
    assert max(batches) == 1_500_000
    for step, batch in batches.items():
        assert batch.cost_slice.cost(*np.array([0.3, -1])) == pytest.approx(
            cost([0.3, -1], rows[step])[0]
        )
