"""A fit or a comparison as an image. matplotlib, which is slow to import, is loaded by the first picture."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module

from downslope import control
from downslope.errors import InvalidInputError
from downslope.fitting.context import Context
from downslope.fitting.fit import solved
from downslope.fitting.optimum_report import report_optimum
from downslope.fitting.regression import prepare
from downslope.fitting.sources import open_source
from downslope.fitting.validation import check
from downslope.plots.build_scene import SceneBuilder
from downslope.plots.scene import Scene, modelled_class
from downslope.plots.spec import CHECKS, Spec
from downslope.schemas.optimizers import Batched, Iterative, Optimizer, Ordered
from downslope.schemas.replies import Baseline, CompareResponse, FitResponse
from downslope.schemas.requests import CompareRequest, FitRequest, RunOptions
from downslope.schemas.selection import SelectResponse

RECORDED_STATES = 20_000
"""Shared by the runs. More than are drawn, so that a chosen step is usually among them."""
DRAWING_SHARE = 0.3
"""Of the time limit, kept back from the runs."""

_easel = threading.Lock()
"""One picture at a time, since matplotlib's own lock does not cover its settings."""


def plot(request: FitRequest | CompareRequest, spec: Spec, context: Context) -> bytes:
    """Run the request and draw it."""
    if spec.kind in CHECKS:
        return _plot_check(request, spec, context)
    request = _with_seeds(request, spec.options.seeds) if spec.options.seeds else request
    history = request.history
    if spec.kind == "schedule":
        history = history.model_copy(update={"include": [*history.include, "learning_rate"]})
    if history.every is None and "max_points" not in history.model_fields_set:
        points = max(history.max_points, RECORDED_STATES // len(request.configs))
        if request.model.family.quadratic:  # Otherwise each state takes a pass over the rows.
            history = history.model_copy(update={"max_points": points})
    checked = check(request.model_copy(update={"history": history}), context)
    builder, spared = SceneBuilder(checked, spec), DRAWING_SHARE * context.settings.time_limit
    control.extend(-spared)
    with solved(checked, context) as (prepared, reply):
        control.extend(spared)
        scene = builder.scene(prepared, reply)
    return _draw(scene, spec, context)


def plot_result(
    request: FitRequest | CompareRequest,
    result: FitResponse | CompareResponse,
    spec: Spec,
    context: Context,
) -> bytes:
    """Draw the reply that this request already got. The data are read again, but only `seeds` makes new runs."""
    context = replace(context, direct=False)  # Data of this size have been accepted once.
    if spec.kind in CHECKS:
        return _plot_check(request, spec, context, result)
    if spec.options.seeds:
        return plot(request, spec, context)
    checked = check(request, context)
    builder = SceneBuilder(checked, spec)
    with prepare(request, checked.source, context) as prepared:
        scene = builder.scene(prepared, result)
    return _draw(scene, spec, context)


def _plot_check(
    request: FitRequest | CompareRequest,
    spec: Spec,
    context: Context,
    result: Baseline | None = None,
) -> bytes:
    """Draw the optimum. An earlier `result` keeps the intervals that it was fitted with."""
    with easel(context):
        from downslope.plots.build_checks import check_of
        from downslope.plots.rendering import render_still
    with prepare(request, open_source(request, context), context) as prepared:
        baseline = result or report_optimum(prepared)
        lay_out = check_of(spec.kind, prepared, baseline, request.inference.level)
    with easel(context):
        source = prepared.source
        return render_still(lay_out, spec, modelled_class(source.target, source.classes))


def plot_selection(reply: SelectResponse, spec: Spec, context: Context) -> bytes:
    with easel(context):
        from downslope.plots.build_checks import check_of_selection
        from downslope.plots.rendering import render_still

        modelled = modelled_class(reply.target, reply.classes or ())
        return render_still(check_of_selection(reply), spec, modelled)


def _with_seeds(request: FitRequest | CompareRequest, count: int) -> CompareRequest:
    configs: list[Optimizer] = []
    for config in request.configs.values():
        if isinstance(config, Iterative) and _draws_at_random(config):
            configs += [
                config.model_copy(update={"seed": config.seed + offset}) for offset in range(count)
            ]
        else:
            configs.append(config)
    if len(configs) == len(request.configs):
        raise InvalidInputError(
            "No run draws at random, so every seed gives the same path. Use sgd, or remove seeds."
        )
    fields = {name: getattr(request, name) for name in RunOptions.model_fields}
    return CompareRequest.model_construct(**fields, optimizers=configs)


def _draws_at_random(config: Iterative) -> bool:
    partial = config.rows_per_step != "all" or (
        isinstance(config, Batched) and config.batch_size is not None
    )
    shuffled = (
        isinstance(config, Ordered)
        and config.shuffle
        and config.row_order is None
        and config.batches is None
    )
    return (partial and shuffled) or config.initial_parameters == "random"


@contextmanager
def easel(context: Context) -> Iterator[None]:
    """The right to draw. The time that loading matplotlib takes is not counted."""
    with control.holding(_easel):
        began = time.monotonic()
        import_module("downslope.plots.rendering")
        control.extend(time.monotonic() - began)
        yield


def _draw(scene: Scene, spec: Spec, context: Context) -> bytes:
    with easel(context):
        from downslope.plots.rendering import render

        return render(scene, spec)
