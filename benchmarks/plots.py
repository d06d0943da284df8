"""Pictures."""

import io

import numpy as np
import orjson
from matplotlib.animation import PillowWriter
from PIL import Image

from benchmarks.harness import Row, agree, timed
from downslope.fitting import runs
from downslope.fitting.landscape import survey
from downslope.fitting.workspace import Call, Workspace
from downslope.plots.brief import make_brief
from downslope.plots.rendering import page
from downslope.plots.sheets import lay_out_film
from downslope.plots.staging import Staging
from downslope.schemas.decoding import validate
from downslope.schemas.landscape import LandscapeRequest
from downslope.schemas.plots import PlotOptions
from downslope.schemas.requests import FitRequest
from downslope.settings import Settings

LINE = {"synthetic": {"rows": 100, "coefficients": [2], "intercept": 1, "x_range": [0, 4]}}
DESCENT = {"dataset": LINE, "optimizer": {"learning_rate": 0.05, "max_steps": 1000}}
SGD = {"dataset": LINE, "optimizer": {"method": "sgd", "learning_rate": 0.02, "epochs": 10}}


def landscape(bench, call, rows):
    """Arrays in and a grid out, as for the peer; and then with the JSON and gzip of 40,000 numbers on top."""
    random = np.random.default_rng(0)
    x = random.normal(size=rows)
    y = 1 + 2 * x + random.normal(size=rows)
    request = {"dataset": {"x": x, "y": y}, "resolution": 200}
    ours, direct = timed(lambda: survey(validate(request, LandscapeRequest), call), repeats=20)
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
    yield Row(f"200×200 landscape of {rows:,} rows, in the process, pass included", ours, "point by point", theirs, 100)
    yield Row("The same through HTTP, on a stored table", served, "point by point", theirs, 100)


def animation(bench, call, kind, request, target):
    """The peer redraws the very same figure for each frame, laid out once, through matplotlib's own GIF writer."""
    brief = make_brief(kind, PlotOptions(format="gif"))
    checked = runs.check(validate(request, FitRequest), call)
    with runs.solved(checked, call) as (study, reply):
        scene = Staging(checked, brief).scene(study, reply)

    def redraw():
        path, writer = bench.scratch / "peer.gif", PillowWriter(fps=10)
        with page(brief) as figure:
            film = lay_out_film(figure, scene, brief)
            film.show(0)
            figure.get_layout_engine().execute(figure)
            figure.set_layout_engine("none")
            with writer.saving(figure, path, brief.dpi):
                for step in film.steps:
                    film.show(step)
                    writer.grab_frame()
        return path.read_bytes()

    ours, image = timed(lambda: bench.post(f"/v1/plots/{kind}?format=gif", request))
    theirs, peer = timed(redraw)
    first, second = (Image.open(io.BytesIO(content)) for content in (image, peer))
    assert (first.n_frames, first.size) == (second.n_frames, second.size) == (60, brief.pixels)
    return Row(f"60-frame `{kind}` GIF, fit included, over HTTP", ours, "redrawing each frame", theirs, target)


def run(bench):
    call = Call(Workspace(Settings(data_dir=bench.scratch / "direct")))
    for rows in (1000, 100_000):
        yield from landscape(bench, call, rows)
    bench.post("/v1/plots/fit", DESCENT)  # Loads matplotlib.
    yield animation(bench, call, "fit", DESCENT, 5)
    yield animation(bench, call, "contour", DESCENT, 5)
    yield animation(bench, call, "batch_surface", SGD, None)
