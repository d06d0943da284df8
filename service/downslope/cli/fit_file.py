"""Fit a file through the Python interface, and print the result."""

import argparse
import sys
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from downslope.cli.advice import error_in_flags, warning_in_flags
from downslope.cli.fit_options import OPTIONS
from downslope.cli.predict import score_file
from downslope.errors import DownslopeError, InvalidInputError
from downslope.fitting.sources import S
from downslope.interface.calls import Call, make_call
from downslope.interface.local import Local
from downslope.interface.models import check_output
from downslope.interface.progress import ProgressBar
from downslope.interface.report import describe_fit
from downslope.interface.results import FitResult, picture_spec
from downslope.schemas.datasets import TableData
from downslope.schemas.encoding import encode
from downslope.schemas.requests import FitRequest
from downslope.schemas.tables import FileFormat
from downslope.tables.names import NameIndex
from downslope.wording import printable


def fit_file(options: argparse.Namespace) -> int:
    try:
        result, found, reading = _fit(options)
    except DownslopeError as error:
        raise InvalidInputError(printable(error_in_flags(error))) from None
    warned = {warning.message for warning in result.warnings}
    notes = [note for note in found.notes if note not in warned]
    with suppress(BrokenPipeError):  # As after `| head`.
        if options.json:
            for note in found.notes:
                print(printable(note), file=sys.stderr)
            sys.stdout.buffer.write(encode(result) + b"\n")
        else:
            how = found.model_dump(exclude={"type", "notes"}, exclude_none=True)
            settings = [
                f"{name.replace('_', ' ')} {value or 'none'}" for name, value in how.items()
            ]
            report = describe_fit(result, partial(warning_in_flags, result, vars(options)))
            text = replace(
                report,
                before=[f"Read: {', '.join([found.type, *settings])}.", *notes, *report.before],
            ).text()
            sys.stdout.buffer.write(
                text.encode(sys.stdout.encoding, errors="backslashreplace") + b"\n"
            )
        sys.stdout.buffer.flush()
    if options.predict is not None:
        score_file(result.fitted_model(), options.predict, options.output, reading)
    return int(result.stop_reason == "diverged")


def _fit(options: argparse.Namespace) -> tuple[FitResult, FileFormat, dict[str, Any]]:
    """Also how the file was read, and the options that hold for a second one."""
    given = {
        part: {name: value for name in names if (value := getattr(options, name)) is not None}
        for part, names in OPTIONS.items()
    }
    with suppress(
        KeyError, ValueError
    ):  # Otherwise it is "auto", or a mistake that validation will name.
        given["optimizer"]["learning_rate"] = float(given["optimizer"]["learning_rate"])
    kind, _, detail = given["inference"].get("covariance", "").partition(":")
    if kind in ("cluster", "hac"):
        given["inference"]["covariance"] = {
            kind: int(detail) if kind == "hac" and detail.isdecimal() else detail
        }
    inference = given.pop("inference") or None
    file = sys.stdin.buffer if options.file == "-" else options.file
    call = make_call(
        FitRequest,
        file,
        None,
        given.pop("reading")
        | given.pop("dataset")
        | given.pop("checks")
        | given
        | {"inference": inference},
    )
    if (options.predict is None) != (options.output is None):
        raise InvalidInputError(
            "--predict FILE and --output FILE go together: the new rows, and their predictions."
        )
    for path, other in ((options.output, options.save), (options.save, None)):
        if path is not None:
            check_output(path, options.file, options.predict, other)
    drawing = dict(option.partition("=")[::2] for option in options.plot_option)
    if options.plot is not None:
        picture_spec(
            options.plot_kind, options.plot, drawing
        )  # A mistake should not wait for the fit.
    elif options.plot_kind is not None or drawing:
        flag = "--plot-option" if drawing else "--plot-kind"
        raise InvalidInputError(f"{flag} needs --plot FILE, which says where to save the picture.")

    with ProgressBar() as bar, threadpool_limits(1):
        local = Local(bar.show)
        request, found = local.load(call)
        result = local.answer("fit", Call(split_at_commas(request)), FitResult)
        if options.plot is not None:
            result.plot(options.plot_kind, options.plot, **drawing)
        if options.save is not None:
            result.save(options.save)
    assert found is not None
    return result, found, call.new_reading


def split_at_commas(request: S) -> S:
    """Take `a,b` as two columns, unless one has that very name."""
    dataset = request.dataset
    assert isinstance(dataset, TableData)
    index = NameIndex([column.name for column in dataset.table.columns])
    lists = {
        field: [
            name
            for given in names
            for name in ([given] if index.matches(given) else given.split(","))
        ]
        for field, names in dataset
        if isinstance(names, list)
    }
    return request.model_copy(update={"dataset": dataset.model_copy(update=lists)})
