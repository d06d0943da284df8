"""Calls that are answered in this process, with no time limit and nothing stored."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from downslope.caching import cached_property
from downslope.context import Context, Workspace
from downslope.control import Control, using
from downslope.errors import DownslopeError
from downslope.fitting import analysis, runs, selection
from downslope.fitting.sources import S, with_table
from downslope.interface.calls import Call, Fitter, R, is_file, opened
from downslope.interface.models import read_rows, refuse_id
from downslope.interface.results import AnalyzeResult, SelectResult
from downslope.plots.spec import Spec
from downslope.schemas.tables import FileFormat, ReadOptions
from downslope.settings import load_settings

if TYPE_CHECKING:
    from downslope.interface.checks import CheckResult


class Local(Fitter):
    def __init__(self, show: Callable[[str, float], None] = lambda stage, share: None) -> None:
        self._show = show

    @cached_property
    def _workspace(self) -> Workspace:
        """Reading the settings takes longer than a small fit."""
        return Workspace(load_settings())

    def context(self) -> Context:
        return Context(self._workspace)

    def load(self, call: Call[S]) -> tuple[S, FileFormat | None]:
        """The request with its table, and how a file was read."""
        request = call.request
        refuse_id(request.dataset, "/dataset/id")
        refuse_id(vars(request).get("predict"), "/predict/id")
        if call.new_source is not None:
            rows = read_rows(
                call.new_source, ReadOptions(**call.new_reading), self.context().settings
            )
            request = request.model_copy(update={"predict": rows})
        if call.source is None:
            return request, None
        from downslope.tables.read import read_table, table_from_frame

        settings, reading = self.context().settings, call.reading or ReadOptions()
        if not is_file(call.source):
            return with_table(request, table_from_frame(call.source, reading, settings)), None
        with opened(call.source) as file:
            table, found = read_table(
                file, reading, settings, progress=partial(self._show, "Reading")
            )
        return with_table(request, table), found

    def answer(self, endpoint: str, call: Call[Any], result: type[R]) -> R:
        try:
            request, context = self.load(call)[0], self.context()
            if issubclass(result, AnalyzeResult):
                return result.of(analysis.analyze(request, context))
            if issubclass(result, SelectResult):
                return result.of(selection.select(request, context))
            with using(
                Control(
                    on_progress=lambda at: self._show("Fitting", at.step / max(1, at.max_steps))
                )
            ):
                reply = runs.solve(request, context := replace(context, examined=[]))
        except DownslopeError:
            vars(self).pop("_workspace", None)  # Whoever met a limit may now raise it.
            raise

        def draw(spec: Spec) -> bytes:
            from downslope.plots.pictures import plot_result

            return plot_result(request, reply, spec, context)

        return result.of(reply).backed_by(draw, lambda: runs.model_of(request, reply, context))

    def answer_check(self, call: Call[Any]) -> "CheckResult":
        from downslope.checking import picture, verdict
        from downslope.interface.checks import CheckResult

        request = self.load(call)[0]
        result = CheckResult.of(verdict.check(request, self.context()))
        return result.drawn_by(
            lambda options: picture.plot_check(request, picture.check_spec(options), self.context())
        )


HERE = Local()
fit, compare, analyze, check, select = HERE.fit, HERE.compare, HERE.analyze, HERE.check, HERE.select
