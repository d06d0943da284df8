"""A fit or a comparison as an image. matplotlib, which is slow to import, is loaded by the first picture."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from downslope.errors import UnavailableError
from downslope.fitting import runs
from downslope.fitting.study import open_study
from downslope.fitting.workspace import Call
from downslope.plots.brief import Brief
from downslope.plots.scene import Scene
from downslope.plots.staging import Staging
from downslope.schemas.requests import CompareRequest, FitRequest
from downslope.tables.table import Table

RECORDED_STATES = 20_000
"""Shared by the runs. More than are drawn, so that a chosen step is usually among them."""
DRAWING_SHARE = 0.3
"""Of the time limit, kept back from the runs."""

_easel = threading.Lock()


def plot(request: FitRequest | CompareRequest, brief: Brief, call: Call) -> bytes:
    """Run the request and draw it."""
    history = request.history
    if history.every is None and "max_points" not in history.model_fields_set:
        points = max(history.max_points, RECORDED_STATES // len(request.configs))
        request = request.model_copy(update={"history": history.model_copy(update={"max_points": points})})
    checked = runs.check(request, call)
    staging, reserve = Staging(checked, brief), DRAWING_SHARE * call.settings.time_limit
    call.control.deadline -= reserve
    with runs.solved(checked, call) as (study, reply):
        call.control.deadline = max(call.control.deadline, time.monotonic()) + reserve
        scene = staging.scene(study, reply)
    return _draw(scene, brief, call)


def plot_result(
    request: FitRequest | CompareRequest, result: object, brief: Brief, call: Call, table: Table | None = None
) -> bytes:
    """Draw the reply that this request already got, as a model or as decoded JSON.

    The data are read again, but no optimizer runs. `table` stands in for the stored one that the data set's `id` names.
    """
    call = replace(call, direct=False)  # Data of this size have been accepted once.
    checked = runs.check(request, call, table)
    staging, began = Staging(checked, brief), time.monotonic()
    with open_study(request, checked.source, call) as study:
        call.control.deadline += time.monotonic() - began
        scene = staging.scene(study, result)
    return _draw(scene, brief, call)


def _draw(scene: Scene, brief: Brief, call: Call) -> bytes:
    began = time.monotonic()
    with _turn(call):
        from downslope.plots.rendering import render

        call.control.deadline += time.monotonic() - began  # Neither waiting nor loading is this request's work.
        return render(scene, brief, call.control)


@contextmanager
def _turn(call: Call) -> Iterator[None]:
    """One picture at a time. matplotlib's own lock does not cover its settings, and cannot be given up on."""
    began = time.monotonic()
    while not _easel.acquire(timeout=0.05):
        call.control.check()
        if time.monotonic() - began > call.settings.max_wait_seconds:
            raise UnavailableError("Other pictures are being drawn. Try again after Retry-After seconds.")
    try:
        yield
    finally:
        _easel.release()
