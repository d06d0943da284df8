"""Pictures."""

import io

import numpy as np
import orjson
from matplotlib.animation import PillowWriter
from PIL import Image

from benchmarks.harness import Row, agree, timed
from downslope.fitting.context import Context
from downslope.fitting.fit import solving
from downslope.fitting.validation import check
from downslope.plots.build_scene import SceneBuilder
from downslope.plots.landscape.grid import cost_grid
from downslope.plots.layouts import lay_out_film
from downslope.plots.rendering import page
from downslope.plots.spec import make_spec
from downslope.schemas.decoding import validate
from downslope.schemas.landscape import LandscapeRequest
from downslope.schemas.plots import PlotOptions
from downslope.schemas.requests import FitRequest
from downslope.settings import Settings

LINE = {"synthetic": {"rows": 100, "coefficients": [2], "intercept": 1, "x_range": [0, 4]}}
DESCENT = {"dataset": LINE, "optimizer": {"learning_rate": 0.05, "max_steps": 1000}}
SGD = {"dataset": LINE, "optimizer": {"method": "sgd", "learning_rate": 0.02, "epochs": 10}}


def landscape(bench, context, rows):
    """Time a grid in the process, as the peer is timed, and then through HTTP."""
    random = np.random.default_rng(0)
    x = random.normal(size=rows)
    y = 1 + 2 * x + random.normal(size=rows)
    request = {"dataset": {"x": x, "y": y}, "resolution": 200}
    ours, direct = timed(
        lambda: cost_grid(validate(request, LandscapeRequest), context), repeats=20
    )
    stored = request | {"dataset": bench.store(x, y)}
    served, body = timed(lambda: bench.post("/v1/landscape", stored), repeats=20)
    reply, design = orjson.loads(body), np.column_stack([np.ones(rows), x])

    def cost(parameters):
        residuals = design @ parameters - y
        return np.mean(residuals**2) / 2

    across, up = reply["axes"]
    theirs, grid = timed(lambda: np.array([[cost(np.array([a, b])) for a in across] for b in up]))
    agree(np.array(reply["cost"]), grid)
    agree(direct.cost, grid)
    yield Row(
        f"200×200 landscape of {rows:,} rows, in the process, pass included",
        ours,
        "point by point",
        theirs,
        100,
    )
    yield Row("The same through HTTP, on a stored table", served, "point by point", theirs, 100)


def animation(bench, context, kind, request, target):
    """The peer lays the same figure out once, and redraws it for matplotlib's GIF writer."""
    spec = make_spec(kind, PlotOptions(format="gif"))
    checked = check(validate(request, FitRequest), context)
    with solving(checked, context) as (prepared, reply):
        scene = SceneBuilder(checked, spec).scene(prepared, reply)

    def redraw():
        path, writer = bench.scratch / "peer.gif", PillowWriter(fps=10)
        with page(spec) as figure:
            film = lay_out_film(figure, scene, spec)
            film.show(0)
            figure.get_layout_engine().execute(figure)
            figure.set_layout_engine("none")
            with writer.saving(figure, path, spec.dpi):
                for step in film.steps:
                    film.show(step)
                    writer.grab_frame()
        return path.read_bytes()

    ours, image = timed(lambda: bench.post(f"/v1/plots/{kind}?format=gif", request))
    theirs, peer = timed(redraw)
    first, second = (Image.open(io.BytesIO(content)) for content in (image, peer))
    assert (first.n_frames, first.size) == (second.n_frames, second.size) == (60, spec.pixels)
    return Row(
        f"60-frame `{kind}` GIF, fit included, over HTTP",
        ours,
        "redrawing each frame",
        theirs,
        target,
    )


def run(bench):
    context = Context(Settings(data_dir=bench.scratch / "direct"))
    for rows in (1000, 100_000):
        yield from landscape(bench, context, rows)
    bench.post("/v1/plots/fit", DESCENT)  # Loads matplotlib.
    yield animation(bench, context, "fit", DESCENT, 5)
    yield animation(bench, context, "contour", DESCENT, 5)
    yield animation(bench, context, "batch_surface", SGD, None)
