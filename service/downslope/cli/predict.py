"""`downslope predict`."""

import argparse
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from downslope.cli.fit_options import OPTIONS, flag
from downslope.errors import DownslopeError, InvalidInputError
from downslope.wording import printable

if TYPE_CHECKING:
    from downslope.interface.models import KeptModel


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "predict",
        help="score a file with a saved model",
        description="Write a prediction and its intervals for each row of a file, as CSV.",
    )
    parser.add_argument(
        "model", metavar="MODEL", help="from downslope fit --save, or GET /v1/jobs/ID/model"
    )
    parser.add_argument("file", metavar="FILE", help="the new rows; - for stdin")
    parser.add_argument("--output", metavar="FILE", help="(default: standard output)")
    group = parser.add_argument_group("reading")
    for name, settings in OPTIONS["reading"].items():
        group.add_argument(flag(name), **settings)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from downslope.interface.models import check_output, load

    if options.output is not None:
        check_output(options.output, options.model)
    reading = {
        name: value for name in OPTIONS["reading"] if (value := getattr(options, name)) is not None
    }
    score_file(load(options.model), options.file, options.output, reading)
    return 0


def score_file(model: "KeptModel", file: str, output: str | None, reading: dict[str, Any]) -> None:
    from downslope.cli.advice import error_in_flags

    try:
        with suppress(BrokenPipeError):  # As after `| head`.
            for notice in model.score(
                sys.stdin.buffer if file == "-" else file, output or sys.stdout.buffer, **reading
            ):
                print(f"Warning: {printable(notice.message)}", file=sys.stderr)
    except DownslopeError as error:
        raise InvalidInputError(printable(f"In {file}: {error_in_flags(error)}")) from None
