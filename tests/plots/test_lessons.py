"""Pictures that must not mislead, and those that each teach one thing."""

import numpy as np
import pytest

import downslope
from downslope.cli import main
from tests.plots.cases import CASES, LINE, rates
from tests.plots.test_figures import legend, lines

SGD = {"method": "sgd", "learning_rate": 0.03, "epochs": 2}


def bowl(curvatures, start, *optimizers):
    dataset = {"quadratic": {"hessian": np.diag(curvatures).tolist()}}
    return {
        "dataset": dataset,
        "optimizers": [each | {"initial_parameters": start} for each in optimizers],
    }


def stretch(figure):
    figure.canvas.draw()
    across, up = np.diff(figure.axes[0].transData.transform([[0, 0], [1, 1]]), axis=0)[0]
    return up / across


@pytest.mark.parametrize(
    ("curvature", "start", "aspect", "equal"),
    [
        (1.26, [4, 1], None, True),
        (20, [5, 1], None, True),
        (1e4, [100, 1], None, False),
        (1e4, [100, 1], "equal", True),
        (1.26, [4, 1], "auto", False),
    ],
)
def test_axes_are_equal_or_say_by_how_much_they_are_not(laid_out, curvature, start, aspect, equal):
    with laid_out(bowl([1, curvature], start, *rates(1 / curvature)), "contour", aspect=aspect) as (
        figure,
        _,
    ):
        note, times = figure.axes[0].get_title("right"), stretch(figure)
        assert (times == pytest.approx(1)) == equal
        assert note == ("" if equal else f"unequal axes: x2 is stretched {times:.3g}×")


def test_a_long_oscillation_keeps_both_sides(laid_out):
    with laid_out(bowl([1], [1], *rates(1.9999, max_steps=50_000)), "parameters") as (figure, _):
        assert np.mean(figure.axes[0].lines[0].get_ydata()[-500:] > 0) == pytest.approx(
            0.5, abs=0.01
        )


def test_a_default_fit_reads_as_a_descent_over_the_features_that_matter(laid_out):
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 1)) + 0.15 * random.normal(size=(200, 3))
    records = [
        {"kind": "abc"[row % 3], "a": a, "b": b, "c": c / 100, "y": 9 * (row % 3) + 3 * a + 5 * c}
        for row, (a, b, c) in enumerate(x)
    ]
    with laid_out({"dataset": {"records": records, "target": "y"}}, "contour") as (figure, _):
        axes = figure.axes[0]
        assert (axes.get_xlabel(), axes.get_ylabel()) == ("a", "c")
        pale, dark = axes.lines[:2]
        travels = [np.abs(np.diff(line.get_xdata())).sum() for line in (pale, dark)]
        assert (pale.get_alpha() < 0.3, travels[0] > 20 * 3, travels[1] < 2 * 3) == (
            True,
            True,
            True,
        )


def test_a_log_axis_under_two_decades_names_its_values(laid_out):
    options = {"panel": "gap", "x_scale": "log", "ranges": [[0, 30], [0.08, 3]]}
    with laid_out(CASES["line"], "cost", **options) as (figure, _):
        (axes,) = figure.axes
        assert [label.get_text() for label in axes.get_xticklabels()] == [
            "0",
            "1",
            "2",
            "5",
            "10",
            "20",
        ]
        assert [label.get_text() for label in axes.get_yticklabels()] == [
            "0.1",
            "0.2",
            "0.5",
            "1",
            "2",
        ]
        np.testing.assert_allclose(10 ** axes.get_yticks(), [0.1, 0.2, 0.5, 1, 2])


def test_each_scaling_gets_a_panel_in_its_own_coordinates(laid_out):
    request = {"dataset": LINE, "optimizers": [*rates(0.1), *rates(0.1, scaling="standardize")]}
    with laid_out(request, "contour", coordinates="run") as (figure, _):
        assert [axes.get_title("left") for axes in figure.axes] == [
            "Cost, unscaled",
            "Cost, standardized",
        ]
        centre = [0, np.corrcoef(LINE["x"], LINE["y"])[0, 1]]
        radii = np.hypot(*(figure.axes[1].collections[1].get_paths()[3].vertices - centre).T)
        np.testing.assert_allclose(radii, radii[0], rtol=0.01)


def test_schedule_shows_each_steps_rate(laid_out):
    optimizers = rates(0.1, schedule={"type": "exponential", "factor": 0.99})
    with laid_out({"dataset": LINE, "optimizers": optimizers}, "schedule") as (figure, _):
        np.testing.assert_allclose(
            figure.axes[0].lines[0].get_ydata()[:-1], 0.1 * 0.99 ** np.arange(300)
        )


def test_searched_rates_are_drawn_if_they_were_recorded():
    fields = {"dataset": LINE, "optimizer": {"learning_rate": "exact", "max_steps": 5}}
    with pytest.raises(downslope.DownslopeError, match=r"history\.include"):
        downslope.fit(**fields).plot("schedule")
    assert (
        b"exact search"
        in downslope.fit(**fields, history={"include": ["learning_rate"]})
        .plot("schedule", format="svg")
        .content
    )


def test_each_mode_shrinks_by_its_own_factor(laid_out):
    with laid_out(bowl([1, 15], [2, 3], *rates(0.1, max_steps=20)), "modes") as (figure, _):
        found = {line.get_label(): 10 ** line.get_ydata() for line in figure.axes[0].lines}
        np.testing.assert_allclose(found["λ = 1"], 2 * 0.9 ** np.arange(21))
        np.testing.assert_allclose(found["λ = 15"], 3 * 0.5 ** np.arange(21), rtol=1e-6)


@pytest.mark.parametrize("method", ["momentum", "nesterov"])
def test_the_stability_map_agrees_with_the_runs(laid_out, fit, method):
    settings = [
        (rate, momentum) for rate in (0.02, 0.065, 0.085, 0.14) for momentum in (0.1, 0.6, 0.9)
    ]
    request = bowl(
        [1, 20],
        [1, 1],
        *(rates(rate, method=method, momentum=momentum)[0] for rate, momentum in settings),
    )
    with laid_out(request, "stability") as (figure, _):
        unstable = figure.axes[0].collections[2].get_paths()[0].contains_points(settings)
        ((rate, momentum),) = lines(figure.axes[0], marker="*")[0].get_xydata()
        np.testing.assert_allclose(
            [line.get_xydata()[0] for line in lines(figure.axes[0], marker="o")], settings
        )
    runs = fit(**request)["runs"]
    assert unstable.tolist() == [run["cost"] > 100 for run in runs]
    best = runs[0]["diagnostics"]
    assert (rate, momentum) == pytest.approx(
        (best["best_learning_rate"], best["best_momentum"]), rel=0.15
    )


def test_the_stability_map_leaves_out_the_runs_that_it_cannot_judge(laid_out):
    others = [SGD, *rates("exact"), *rates(0.1, gradient_scale=2), *rates(0.1, schedule="cosine")]
    with laid_out(
        {"dataset": LINE, "optimizers": [*rates(0.1, label="plain"), *others]}, "stability"
    ) as (figure, _):
        assert legend(figure) == ["diverges", "plain", "fastest"]


def test_runs_that_differ_in_their_seed_make_a_band(laid_out, fit):
    request = {
        "dataset": LINE,
        "optimizers": [*(SGD | {"seed": seed} for seed in range(7)), *rates(0.1)],
    }
    costs = np.array([run["history"]["cost"] for run in fit(**request)["runs"][:7]])
    with laid_out(request, "cost") as (figure, _):
        np.testing.assert_allclose(figure.axes[0].lines[0].get_ydata(), np.median(costs, axis=0))
        outline = figure.axes[0].collections[0].get_paths()[0].vertices
        np.testing.assert_allclose(
            np.unique(outline[outline[:, 0] == 9, 1]), [costs[:, 9].min(), costs[:, 9].max()]
        )
        assert legend(figure) == ["sgd, rate 0.03: 7 seeds", "batch, rate 0.1", "optimum"]


def test_early_stopping_is_marked_at_the_least_held_out_cost(laid_out, fit):
    dataset = {"synthetic": {"rows": 50, "features": 20, "noise": 8}}
    request = {"dataset": dataset, "validation_fraction": 0.4, "optimizer": rates(0.05)[0]}
    held_out = fit(**request)["history"]["validation_cost"]
    with laid_out(request, "cost") as (figure, _):
        assert lines(figure.axes[0], marker="D")[0].get_xydata().tolist() == [
            [np.argmin(held_out), min(held_out)]
        ]
    with laid_out(request, "fit") as (figure, _):
        assert f"step {np.argmin(held_out)} (early stopping)" in legend(figure)


def test_sgd_is_drawn_at_the_height_of_its_running_cost_from_the_given_angle(laid_out, fit):
    history = fit(**CASES["sgd"])["history"]
    with laid_out(CASES["sgd"], "surface", view="10,40", ranges="-3,5,-2,6") as (figure, _):
        axes = figure.axes[0]
        path = np.transpose(lines(axes, linestyle="-.")[0].get_data_3d())
        np.testing.assert_allclose(
            path, np.column_stack([history["parameters"], history["running_cost"]])
        )
        assert (axes.azim, axes.elev, axes.get_xlim(), axes.get_ylim()) == (
            10,
            40,
            (-3, 5),
            (-2, 6),
        )


def test_a_title_is_drawn_as_plain_text():
    assert (
        b">$Noise$</text>"
        in downslope.fit(dataset=LINE).plot("cost", title="$Noise$", format="svg").content
    )


@pytest.mark.parametrize("kind", ["fit", "contour", "stability", "cost", "schedule", "parameters"])
def test_ranges_set_the_axes(laid_out, kind):
    with laid_out(CASES["line"], kind, ranges=[0.25, 3, 0.5, 0.75]) as (figure, _):
        assert (*figure.axes[0].get_xlim(), *figure.axes[0].get_ylim()) == (0.25, 3, 0.5, 0.75)


@pytest.mark.parametrize(
    "query",
    [
        "fit?ranges=1",
        "cost?ranges=1e20,1e30",
        "fit?ranges=2,1",
        "fit?ranges=0,inf",
        "cost?seeds=5",
        "cost?view=3",
        "modes?ranges=0,1,0,1",
    ],
)
def test_options_that_cannot_be_followed_are_refused(client, query):
    reply = client.post(f"/v1/plots/{query}", json={"dataset": LINE})
    assert (reply.status_code, query.split("?")[1].split("=")[0] in reply.text) == (422, True)


def test_the_options_pass_every_door(client, tmp_path):
    body, options = (
        {"dataset": LINE, "optimizer": SGD},
        {"seeds": 6, "title": "Six", "panel": "gap", "ranges": "0,50"},
    )
    job = client.post("/v1/jobs", json=body, headers={"Prefer": "wait=30"}).json()
    (tmp_path / "line.csv").write_text(
        "x1,y\n" + "".join(f"{x},{y}\n" for x, y in zip(*LINE.values(), strict=True))
    )
    command = f"fit {tmp_path}/line.csv --target y --method sgd --learning-rate 0.03"
    command += " --epochs 2 --plot-kind cost"
    main(
        [
            *command.split(),
            f"--plot={tmp_path}/a.pdf",
            *(f"--plot-option={key}={value}" for key, value in options.items()),
        ]
    )
    options["format"] = "pdf"
    direct = client.post("/v1/plots/cost", params=options, json=body)
    assert (direct.headers["content-type"], direct.content[:5]) == ("application/pdf", b"%PDF-")
    assert client.get(f"/v1/jobs/{job['id']}/plots/cost", params=options).content == direct.content
    assert downslope.fit(**body).plot("cost", **options).content == direct.content
    with downslope.Client(str(client.base_url)) as remote:
        assert remote.fit(**body).plot("cost", **options).content == direct.content
    assert (tmp_path / "a.pdf").read_bytes() == direct.content
