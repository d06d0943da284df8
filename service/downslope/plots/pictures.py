"""A fit or a comparison as an image. matplotlib, which is slow to import, is loaded by the first picture."""

import threading
import time
from dataclasses import replace

from downslope.context import Context
from downslope.fitting import runs
from downslope.fitting.preparation import prepare
from downslope.plots.build_scene import SceneBuilder
from downslope.plots.scene import Scene
from downslope.plots.spec import Spec
from downslope.schemas.replies import CompareResponse, FitResponse
from downslope.schemas.requests import CompareRequest, FitRequest

RECORDED_STATES = 20_000
"""Shared by the runs. More than are drawn, so that a chosen step is usually among them."""
DRAWING_SHARE = 0.3
"""Of the time limit, kept back from the runs."""

_easel = threading.Lock()
"""One picture at a time, since matplotlib's own lock does not cover its settings."""


def plot(request: FitRequest | CompareRequest, spec: Spec, context: Context) -> bytes:
    """Run the request and draw it."""
    history = request.history
    if history.every is None and "max_points" not in history.model_fields_set:
        points = max(history.max_points, RECORDED_STATES // len(request.configs))
        request = request.model_copy(update={"history": history.model_copy(update={"max_points": points})})
    checked = runs.check(request, context)
    builder, spared = SceneBuilder(checked, spec), DRAWING_SHARE * context.settings.time_limit
    context.control.extend(-spared)
    with runs.solved(checked, context) as (prepared, reply):
        context.control.extend(spared)
        scene = builder.scene(prepared, reply)
    return _draw(scene, spec, context)


def plot_result(
    request: FitRequest | CompareRequest, result: FitResponse | CompareResponse, spec: Spec, context: Context
) -> bytes:
    """Draw the reply that this request already got. The data are read again, but no optimizer runs."""
    context = replace(context, direct=False)  # Data of this size have been accepted once.
    checked = runs.check(request, context)
    builder = SceneBuilder(checked, spec)
    with prepare(request, checked.source, context) as prepared:
        scene = builder.scene(prepared, result)
    return _draw(scene, spec, context)


def _draw(scene: Scene, spec: Spec, context: Context) -> bytes:
    with context.control.holding(_easel):
        began = time.monotonic()
        from downslope.plots.rendering import render

        context.control.extend(time.monotonic() - began)
        return render(scene, spec, context.control)
