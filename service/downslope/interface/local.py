"""Calls that are answered in this process, with no time limit and nothing stored."""

import os
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from downslope.context import Context, Workspace
from downslope.errors import InvalidInputError
from downslope.fitting import analysis, runs
from downslope.fitting.sources import S, with_table
from downslope.interface.calls import Call, Fitter, R, is_file, opened
from downslope.interface.results import AnalyzeResult
from downslope.plots.spec import Spec
from downslope.schemas.datasets import StoredData
from downslope.schemas.tables import FileFormat, ReadOptions
from downslope.settings import load_settings
from downslope.solvers.control import Control

_LIMITS = [
    f"DOWNSLOPE_{name.upper()}"
    for name in ("max_cells", "max_columns", "max_response_numbers", "max_runs", "max_body_bytes", "max_upload_bytes")
]


@lru_cache(1)
def _workspace(limits: tuple[str | None, ...]) -> Workspace:
    """Reading the settings takes longer than a small fit, so it is done again only when a limit has changed."""
    return Workspace(load_settings())


class Local(Fitter):
    def __init__(self, show: Callable[[str, float], None] = lambda stage, share: None) -> None:
        self._show = show

    def context(self) -> Context:
        control = Control(on_progress=lambda at: self._show("Fitting", at.step / max(1, at.max_steps)))
        return Context(_workspace(tuple(map(os.environ.get, _LIMITS))), control)

    def load(self, call: Call[S]) -> tuple[S, FileFormat | None]:
        """The request with its table, and how a file was read."""
        if isinstance(call.request.dataset, StoredData):
            raise InvalidInputError(
                "An id names a table that a service holds. Use a downslope.Client, or give the file.", "/dataset/id"
            )
        if call.source is None:
            return call.request, None
        from downslope.tables.read import read_table, table_from_frame

        settings, reading = self.context().settings, call.reading or ReadOptions()
        if not is_file(call.source):
            return with_table(call.request, table_from_frame(call.source, reading, settings)), None
        with opened(call.source) as file:
            table, found = read_table(file, reading, settings, progress=partial(self._show, "Reading"))
        return with_table(call.request, table), found

    def answer(self, endpoint: str, call: Call[Any], result: type[R]) -> R:
        request, context = self.load(call)[0], self.context()
        if issubclass(result, AnalyzeResult):
            return result.of(analysis.analyze(request, context))
        reply = runs.solve(request, context)

        def draw(spec: Spec) -> bytes:
            from downslope.plots.pictures import plot_result

            return plot_result(request, reply, spec, self.context())

        return result.of(reply).drawn_by(draw)


_local = Local()
fit, compare, analyze = _local.fit, _local.compare, _local.analyze
