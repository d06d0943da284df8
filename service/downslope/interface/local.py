"""Calls that are answered in this process, with no time limit and nothing stored."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from downslope.fitting import analysis, selection
from downslope.fitting.context import Context
from downslope.fitting.fit import solve_with_model
from downslope.interface import calls
from downslope.interface.keywords import (
    CheckKeywords,
    CompareKeywords,
    DataKeywords,
    FitKeywords,
    SelectKeywords,
    spelled_out,
)
from downslope.interface.results import AnalyzeResult, CompareResult, FitResult, SelectResult
from downslope.plots.spec import Spec
from downslope.schemas.requests import CompareRequest, FitRequest, Subject
from downslope.schemas.selection import SelectRequest

if TYPE_CHECKING:
    from downslope.interface.checks import CheckResult

RunResult = TypeVar("RunResult", FitResult, CompareResult)


@spelled_out
def fit(x: Any = None, y: Any = None, **keywords: Unpack[FitKeywords]) -> FitResult:
    """Run one optimizer, and compare where it ends with the exact optimum.

    `x` is rows of numbers, a data frame, a list of records, a path or an open file. `y` is one
    number for each row, or the name of a column.

    The keywords are the fields of the request and the options for reading a file. Any field of
    `dataset`, `model`, `optimizer` or `inference` can also be given directly:

        fit(x, y, loss="logistic", l2=0.01, method="adam", learning_rate=0.1)
    """
    request = _request(FitRequest, x, y, keywords)
    return run(request, FitResult, calls.input_paths(x, keywords.get("predict")))


@spelled_out
def compare(x: Any = None, y: Any = None, **keywords: Unpack[CompareKeywords]) -> CompareResult:
    """Run each of `optimizers` on the same data, and rank them.

    The other arguments are those of `fit`. An optimizer's field, given directly, holds for each.
    """
    request = _request(CompareRequest, x, y, keywords)
    return run(request, CompareResult, calls.input_paths(x, keywords.get("predict")))


def run(
    request: FitRequest | CompareRequest, result: type[RunResult], inputs: tuple[Path, ...] = ()
) -> RunResult:
    """Solve a request, and return the result, which holds the fitted model and can draw itself."""
    checksum = calls.checksum(request.dataset)
    with calls.local_context() as context:
        context = Context(context.settings, own_cache={})  # Pictures reuse the fit's passes.
        reply, model = solve_with_model(request, context)

    def draw(spec: Spec) -> bytes:
        from downslope.plots.pictures import plot_result

        calls.require_unchanged(request.dataset, checksum)
        return plot_result(request, reply, spec, context)

    return result.of(reply, inputs, draw, model)


@spelled_out
def analyze(x: Any = None, y: Any = None, **keywords: Unpack[DataKeywords]) -> AnalyzeResult:
    """Return the stable and the best settings of each method, without running any.

    The data and the model are given as to `fit`.
    """
    request = _request(Subject, x, y, keywords)
    with calls.local_context() as context:
        return AnalyzeResult.of(analysis.analyze(request, context))


@spelled_out
def select(x: Any = None, y: Any = None, **keywords: Unpack[SelectKeywords]) -> SelectResult:
    """Cross-validate `candidates` on the same rows and `folds`. The data are given as to `fit`."""
    return cross_validate(_request(SelectRequest, x, y, keywords), calls.input_paths(x))


def cross_validate(request: SelectRequest, inputs: tuple[Path, ...] = ()) -> SelectResult:
    """Answer a selection, and return the result, which can draw its candidates."""
    checksum = calls.checksum(request.dataset)
    with calls.local_context() as context:
        reply = selection.select(request, context)

    def draw(spec: Spec) -> bytes:
        from downslope.plots.pictures import plot_candidates

        calls.require_unchanged(request.dataset, checksum)
        return plot_candidates(request, spec, context)

    return SelectResult.of(reply, inputs, draw)


@spelled_out
def check(x: Any = None, y: Any = None, **keywords: Unpack[CheckKeywords]) -> "CheckResult":
    """Tell whether a training loop does what `optimizer` does on these data.

    `trajectory` holds the loop's parameters before its first step and after each step. The other
    arguments are those of `fit`.
    """
    from downslope.checking import picture, verdict
    from downslope.interface.checks import CheckResult
    from downslope.schemas.checks import CheckRequest

    request = _request(CheckRequest, x, y, keywords)
    checksum = calls.checksum(request.dataset)
    with calls.local_context() as context:
        reply = verdict.check(request, context)

    def draw(spec: Spec) -> bytes:
        calls.require_unchanged(request.dataset, checksum)
        return picture.plot_check(request, spec, context)

    return CheckResult.of(reply, calls.input_paths(x), draw)


def _request(
    schema: type[calls.AnyRequest], x: Any, y: Any, keywords: Mapping[str, Any]
) -> calls.AnyRequest:
    """Return the request for a call, with its files and frames read into memory."""
    request = calls.make_request(schema, x, y, keywords, calls.read_here)
    for data in (request.dataset, vars(request).get("predict")):
        if data and vars(data).get("id"):
            calls.refuse_id(vars(data)["id"])
    return request
