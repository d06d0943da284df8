"""The work of `fit`, `select` and `predict`, which call the library and print its results."""

import argparse
import sys
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from downslope.cli.advice import error_in_flags, warning_in_flags
from downslope.cli.flags import KEYWORDS, VARIED
from downslope.control import Control, Progress, using
from downslope.errors import DownslopeError, InvalidInputError
from downslope.interface import calls, local
from downslope.interface.files import check_output, opened
from downslope.interface.models import KeptModel, load
from downslope.interface.progress import ProgressBar
from downslope.interface.report import describe_fit
from downslope.interface.results import FitResult, picture_spec, selection_spec
from downslope.schemas.encoding import encode
from downslope.schemas.requests import FitRequest
from downslope.schemas.selection import SelectRequest
from downslope.schemas.tables import FileFormat, ReadOptions
from downslope.tables.names import NameIndex
from downslope.tables.read import read_table
from downslope.tables.table import Table
from downslope.wording import printable

FileRequest = TypeVar("FileRequest", FitRequest, SelectRequest)


def run(options: argparse.Namespace) -> int:
    """Run the command that the options name, and return its exit status."""
    given = {name: value for name, value in vars(options).items() if value is not None}
    keywords = {name: given[name] for name in KEYWORDS if name in given}
    try:
        in_use = [_file(given.get(name)) for name in ("model", "file", "predict")]
        for output in [given[name] for name in ("plot", "save", "output") if name in given]:
            check_output(output, in_use)
            in_use.append(output)
        if options.command == "fit":
            return _fit(options, keywords)
        if options.command == "select":
            _select(options, keywords)
        else:
            _score(load(options.model), options.file, options.output, keywords)
    except DownslopeError as error:
        raise InvalidInputError(printable(error_in_flags(error))) from None
    return 0


def _fit(options: argparse.Namespace, keywords: dict[str, Any]) -> int:
    if (options.predict is None) != (options.output is None):
        raise InvalidInputError(
            "--predict FILE and --output FILE go together: the new rows, and their predictions."
        )
    drawing = dict(option.partition("=")[::2] for option in options.plot_option)
    if options.plot is not None:
        picture_spec(options.plot_kind, options.plot, drawing)  # A mistake should not wait.
    elif options.plot_kind is not None or drawing:
        raise InvalidInputError(
            "--plot-kind and --plot-option need --plot FILE, which says where to save the picture."
        )
    kind, _, detail = keywords.get("covariance", "").partition(":")
    if kind == "hac" and detail.isdecimal():
        detail = int(detail)
    if kind in ("cluster", "hac"):
        keywords["covariance"] = {kind: detail}

    with ProgressBar() as bar, threadpool_limits(1):

        def show(progress: Progress) -> None:
            bar.show("Fitting", progress.step / max(1, progress.max_steps))

        request, format = _read(FitRequest, options.file, keywords, bar)
        with using(Control(on_progress=show)):
            result = local.run(request, FitResult)
        if options.plot is not None:
            result.plot(options.plot_kind, options.plot, **drawing)
        if options.save is not None:
            result.save(options.save)

    if options.json:
        for note in format.notes:
            print(printable(note), file=sys.stderr)
        _print(encode(result))
    else:
        report = describe_fit(result, partial(warning_in_flags, result, keywords))
        _print(replace(report, before=_describe_reading(format, result) + report.before).text())
    if options.predict is not None:
        reading = {name: keywords[name] for name in calls.CELL_OPTIONS & keywords.keys()}
        _score(result.fitted_model(), options.predict, options.output, reading)
    return int(result.stop_reason == "diverged")


def _select(options: argparse.Namespace, keywords: dict[str, Any]) -> None:
    if options.plot is not None:
        selection_spec(options.plot_kind, options.plot, {})  # A mistake should not wait.
    elif options.plot_kind is not None:
        raise InvalidInputError("--plot-kind needs --plot FILE, which says where to save it.")
    varied = {name: keywords.pop(name) for name in VARIED if name in keywords}
    models = [dict(zip(varied, values, strict=True)) for values in product(*varied.values())]
    keywords["candidates"] = [
        {"formula": model.pop("formula", None), "model": model} for model in models
    ]
    keywords["folds"] = options.folds
    with ProgressBar() as bar:
        request, _ = _read(SelectRequest, options.file, keywords, bar)
        result = local.cross_validate(request)
    _print(encode(result) if options.json else str(result))
    if options.plot is not None:
        result.plot(options.plot, options.plot_kind)


def _score(model: KeptModel, file: str, output: str | None, reading: dict[str, Any]) -> None:
    try:
        with suppress(BrokenPipeError):  # As after `| head`.
            for notice in model.score(_file(file), output or sys.stdout.buffer, **reading):
                print(f"Warning: {printable(notice.message)}", file=sys.stderr)
    except DownslopeError as error:
        raise InvalidInputError(f"In {file}: {error_in_flags(error)}") from None


def _read(
    schema: type[FileRequest], name: str, keywords: dict[str, Any], bar: ProgressBar
) -> tuple[FileRequest, FileFormat]:
    """Return the request for a file, and how the file was read."""
    table: Table
    format: FileFormat

    def read(source: Any, options: ReadOptions) -> Table:
        nonlocal table, format
        with opened(source) as file, calls.local_context() as context:
            progress = partial(bar.show, "Reading")
            table, format = read_table(file, options, context.settings, progress=progress)
        return table

    request = calls.make_request(schema, _file(name), None, keywords, read)

    # In a list of columns, `a,b` is two of them, unless one has that very name.
    index = NameIndex([column.name for column in table.columns])
    dataset = request.dataset
    for field in ("features", "exclude", "categorical"):
        names: list[str] = []
        for item in getattr(dataset, field) or ():
            names += [item] if index.matches(item) else item.split(",")
        if names:
            dataset = dataset.model_copy(update={field: names})
    return request.model_copy(update={"dataset": dataset}), format


def _describe_reading(format: FileFormat, result: FitResult) -> list[str]:
    """Return the lines that say how the file was read, without the notes that are warnings too."""
    facts = format.model_dump(exclude={"type", "notes"}, exclude_none=True)
    settings = [f"{name.replace('_', ' ')} {value or 'none'}" for name, value in facts.items()]
    warned = {warning.message for warning in result.warnings}
    notes = [note for note in format.notes if note not in warned]
    return [f"Read: {', '.join([format.type, *settings])}.", *notes]


def _file(name: str | None) -> Any:
    if name == "-":
        return sys.stdin.buffer
    return name


def _print(text: str | bytes) -> None:
    """Print a report, or JSON as the bytes that it is."""
    if isinstance(text, str):
        text = text.encode(sys.stdout.encoding)
    with suppress(BrokenPipeError):  # As after `| head`.
        sys.stdout.buffer.write(text + b"\n")
        sys.stdout.buffer.flush()
