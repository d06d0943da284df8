"""From a request to an image.

matplotlib is slow to import, so the modules that need it are loaded by the first picture.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module

from downslope import control
from downslope.errors import InvalidInputError
from downslope.fitting.context import Context
from downslope.fitting.fit import AnyReply, AnyRequest, solving
from downslope.fitting.optimum_report import report_optimum
from downslope.fitting.regression import Regression, prepare
from downslope.fitting.selection import for_each_candidate
from downslope.fitting.sources import open_source
from downslope.fitting.validation import check
from downslope.plots.build_scene import SceneBuilder, scatter_of
from downslope.plots.scene import Candidate, Scene, modelled_class
from downslope.plots.spec import CHECKS, Spec
from downslope.schemas.optimizers import Batched, Iterative, Optimizer, Ordered
from downslope.schemas.replies import OptimumReport
from downslope.schemas.requests import CompareRequest, RunOptions
from downslope.schemas.selection import SelectRequest, SelectResponse

RECORDED_STATES = 20_000
"""The runs record more states than are drawn, so that a chosen step is usually among them."""
MOST_CANDIDATES = 12
DRAWING_SHARE = 0.3
"""This share of the time limit is kept back from the runs."""

_easel = threading.Lock()
"""One picture is drawn at a time, since matplotlib's own lock does not cover its settings."""


def plot(request: AnyRequest, spec: Spec, context: Context) -> bytes:
    """Run a request, and draw it."""
    if spec.kind in CHECKS:
        return _plot_optimum(request, spec, context)
    if spec.options.seeds:
        request = _with_seeds(request, spec.options.seeds)
    checked = check(_with_history_for(spec, request), context)
    builder = SceneBuilder(checked, spec)
    drawing_seconds = DRAWING_SHARE * context.settings.time_limit
    control.extend(-drawing_seconds)
    with solving(checked, context) as (regression, reply):
        control.extend(drawing_seconds)
        scene = builder.scene(regression, reply)
    return _draw(scene, spec, context)


def plot_result(request: AnyRequest, reply: AnyReply, spec: Spec, context: Context) -> bytes:
    """Draw the reply that a request got. It reads the data again, but only `seeds` makes runs."""
    context = replace(context, direct=False)  # Data of this size have been accepted once.
    if spec.kind in CHECKS:
        return _plot_optimum(request, spec, context, reply)
    if spec.options.seeds:
        return plot(request, spec, context)
    checked = check(request, context)
    builder = SceneBuilder(checked, spec)
    with prepare(request, checked.source, context) as regression:
        scene = builder.scene(regression, reply)
    return _draw(scene, spec, context)


def plot_selection(reply: SelectResponse, spec: Spec, context: Context) -> bytes:
    """Draw the cross-validated error of each candidate."""
    with easel(context):
        from downslope.plots.checks import selection_errors
        from downslope.plots.rendering import render_still

        modelled = modelled_class(reply.target, reply.classes or ())
        return render_still(selection_errors(reply), spec, modelled)


def plot_candidates(request: SelectRequest, spec: Spec, context: Context) -> bytes:
    """Draw the data with each candidate's optimum on all the rows. `spec` is of the kind `fit`."""
    options = spec.options
    if spec.format == "gif" or options.steps or options.runs:
        raise InvalidInputError(
            "A selection has no runs. Leave out runs and steps, and use png, svg or pdf."
        )
    if len(request.candidates) > MOST_CANDIDATES:
        raise InvalidInputError(
            f"fit shows at most {MOST_CANDIDATES} candidates, not {len(request.candidates):,}.",
            "/candidates",
            code="past_limit",
            remedy="Give fewer.",
        )
    candidates = for_each_candidate(request, context, _candidate)
    with easel(context):
        from downslope.plots.fit import lay_out_candidates
        from downslope.plots.rendering import render_still

        lay_out = partial(lay_out_candidates, candidates=candidates, ranges=options.ranges)
        return render_still(lay_out, spec, candidates[0].scatter.modelled)


def _candidate(label: str, regression: Regression) -> Candidate:
    optimum = regression.problem.optimum
    if not optimum.exists:
        label += " (no finite optimum)"
    return Candidate(label, scatter_of(regression), optimum.parameters)


def _plot_optimum(
    request: AnyRequest, spec: Spec, context: Context, reply: OptimumReport | None = None
) -> bytes:
    """Draw one of the `CHECKS`. An earlier reply keeps the intervals that it was fitted with."""
    with easel(context):
        from downslope.plots.checks import check_of
        from downslope.plots.rendering import render_still
    source = open_source(request, context)
    with prepare(request, source, context) as regression:
        lay_out = check_of(spec.kind, regression, reply or report_optimum(regression))
    with easel(context):
        return render_still(lay_out, spec, modelled_class(source.target, source.classes))


def _draw(scene: Scene, spec: Spec, context: Context) -> bytes:
    with easel(context):
        from downslope.plots.rendering import render

        return render(scene, spec)


@contextmanager
def easel(context: Context) -> Iterator[None]:
    """Wait for the turn to draw. Loading matplotlib does not count against the time limit."""
    with control.holding(_easel):
        began = time.monotonic()
        import_module("downslope.plots.rendering")
        control.extend(time.monotonic() - began)
        yield


def _with_history_for(spec: Spec, request: AnyRequest) -> AnyRequest:
    """Return the request with a history that has what the picture needs."""
    history = request.history
    changes: dict[str, object] = {}
    if spec.kind == "schedule":
        changes["include"] = [*history.include, "learning_rate"]
    has_default_length = history.every is None and "max_points" not in history.model_fields_set
    # Under any other loss, each state that is recorded takes a pass over the rows.
    if has_default_length and request.model.family.quadratic:
        changes["max_points"] = max(history.max_points, RECORDED_STATES // len(request.configs))
    return request.model_copy(update={"history": history.model_copy(update=changes)})


def _with_seeds(request: AnyRequest, count: int) -> CompareRequest:
    """Return a comparison that repeats each random run with this many seeds."""
    configs: list[Optimizer] = []
    for config in request.configs.values():
        if isinstance(config, Iterative) and _is_random(config):
            seeds = range(config.seed, config.seed + count)
            configs += [config.model_copy(update={"seed": seed}) for seed in seeds]
        else:
            configs.append(config)
    if len(configs) == len(request.configs):
        raise InvalidInputError(
            "No run draws at random, so every seed gives the same path. Use sgd, or remove seeds."
        )
    fields = {name: getattr(request, name) for name in RunOptions.model_fields}
    return CompareRequest.model_construct(**fields, optimizers=configs)


def _is_random(config: Iterative) -> bool:
    """Return whether a run's path depends on its seed."""
    if config.initial_parameters == "random":
        return True
    if not isinstance(config, Ordered) or not config.shuffle:
        return False
    has_batch_size = isinstance(config, Batched) and config.batch_size is not None
    is_partial = has_batch_size or config.rows_per_step != "all"
    return is_partial and config.row_order is None and config.batches is None
