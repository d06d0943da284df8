import io
from xml.etree import ElementTree

import pytest
from PIL import Image

from downslope.api.routes.plots import PLOT_EXAMPLES
from tests.plots.cases import CASES

STILLS = ["cost", "fit", "parameters", "contour", "surface", "summary"]
COMPARISON, ONE_RUN = PLOT_EXAMPLES.values()


@pytest.mark.parametrize("kind", STILLS)
def test_stills_come_as_png_and_svg(client, kind):
    png = client.post(f"/v1/plots/{kind}?width=641&height=333", json=COMPARISON)
    assert (png.headers["content-type"], Image.open(io.BytesIO(png.content)).size) == (
        "image/png",
        (641, 333),
    )
    svg = client.post(f"/v1/plots/{kind}?format=svg", json=ONE_RUN)
    assert svg.headers["content-type"] == "image/svg+xml"
    assert "sgd, rate 0.03" in ElementTree.fromstring(svg.content).itertext()


@pytest.mark.parametrize("path", ["fit?format=gif&", "contour?format=gif&", "batch_surface?"])
def test_animations_loop_over_the_frames_asked_for(client, path):
    response = client.post(f"/v1/plots/{path}frames=6&width=400", json=ONE_RUN)
    image = Image.open(io.BytesIO(response.content))
    assert (response.headers["content-type"], image.n_frames, image.info["loop"]) == (
        "image/gif",
        6,
        0,
    )


def test_lists_take_commas_or_repeats_and_a_long_run_keeps_the_steps_chosen(client):
    request = CASES["line"] | {"optimizer": {"learning_rate": 0.001, "max_steps": 10_000}}
    svg = client.post(
        "/v1/plots/summary?format=svg&steps=2,4321&steps=9&parameters=x1,intercept", json=request
    )
    assert {"step 2", "step 9", "step 4,321"} <= set(ElementTree.fromstring(svg.content).itertext())


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("pie", "batch_surface"),
        ("cost?format=gif", "Use png or svg"),
        ("batch_surface?format=png", "Use gif"),
        ("fit?format=jpeg", "format"),
        ("fit?frames=10", "frames means nothing"),
        ("fit?format=gif&steps=1", "steps means nothing"),
        ("fit?steps=1,two", "parameter steps"),
        ("fit?steps=1,2,3,4,5,6,7,8,9", "at most 8"),
        ("fit?width=100000", "width"),
        ("fit?widht=400", "widht"),
        ("fit?format=gif&width=3000&frames=200", "frames to at most 16"),
        ("fit?runs=3", "from 0 to 2"),
        ("contour?parameters=slope", '"intercept", "x1"'),
        ("contour?parameters=x1,1", "twice"),
        ("contour?parameters=0,1,2", "at most 2"),
    ],
)
def test_a_wrong_option_is_named(client, path, words):
    response = client.post(f"/v1/plots/{path}", json=COMPARISON)
    assert (response.status_code, response.headers["content-type"]) == (
        422,
        "application/problem+json",
    )
    assert words in response.json()["detail"]


def test_a_wrong_body_is_refused_as_a_fit_would_be(client):
    request = ONE_RUN | {"optimizer": {"lr": 0.1}}
    assert (
        client.post("/v1/plots/cost", json=request).json()
        == client.post("/v1/fit", json=request).json()
    )
