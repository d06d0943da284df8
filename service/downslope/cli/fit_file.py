"""Read a file, fit it as the service would, and print the result."""

import argparse
import re
import shutil
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO

from threadpoolctl import threadpool_limits

from downslope.cli.fit_options import OPTIONS, flag
from downslope.cli.plot_file import PlotFile
from downslope.cli.progress import ProgressBar
from downslope.cli.report import describe_fit
from downslope.context import Context, Workspace
from downslope.errors import DownslopeError, InvalidInputError
from downslope.fitting import runs
from downslope.schemas.decoding import validate
from downslope.schemas.encoding import encode
from downslope.schemas.replies import FitResponse
from downslope.schemas.requests import FitRequest
from downslope.schemas.tables import FileFormat, ReadOptions
from downslope.settings import Settings, load_settings
from downslope.solvers.control import Control
from downslope.tables.names import NameIndex
from downslope.tables.read import read_table
from downslope.tables.table import Table
from downslope.wording import printable

_FIELDS = [name for options in OPTIONS.values() for name in options]
# A field that is one plain word is told from prose by the "=" after it. Quoted text is the user's own, and is kept.
_MENTIONS = [name if "_" in name else f"{name}(?==)" for name in _FIELDS]
_PLACE = r"At /(?:\w+/)?|\b(?:dataset|model|optimizer)\."
_FIELD_IN_MESSAGE = re.compile(rf'"[^"]*"|(?:{_PLACE})({"|".join(_FIELDS)})\b[/\d]*|\b({"|".join(_MENTIONS)})\b')


def fit_file(options: argparse.Namespace) -> int:
    try:
        reply, found = _fit(options)
    except DownslopeError as error:
        raise InvalidInputError(printable(_with_flags(error.detail))) from None
    with suppress(BrokenPipeError):  # As after `| head`.
        if options.json:
            for note in found.notes:
                print(printable(_with_flags(note)), file=sys.stderr)
            sys.stdout.buffer.write(encode(reply) + b"\n")
        else:
            report = "\n".join(map(printable, describe_fit(reply, found, _with_flags))) + "\n"
            sys.stdout.buffer.write(report.encode(sys.stdout.encoding, errors="backslashreplace"))
        sys.stdout.buffer.flush()
    return int(reply.stop_reason == "diverged")


def _fit(options: argparse.Namespace) -> tuple[FitResponse, FileFormat]:
    settings = load_settings()
    given = {
        part: {name: value for name in names if (value := getattr(options, name)) is not None}
        for part, names in OPTIONS.items()
    }
    reading = validate(given.pop("reading"), ReadOptions)
    given["dataset"]["id"] = "file"
    with suppress(KeyError, ValueError):  # Otherwise it is "auto", or a mistake that validation will name.
        given["optimizer"]["learning_rate"] = float(given["optimizer"]["learning_rate"])
    validate(given, FitRequest)  # A mistyped option should not wait for a long file.
    if options.plot is None and options.plot_kind is not None:
        raise InvalidInputError("--plot-kind needs --plot FILE, which says where to save the picture.")
    picture = None if options.plot is None else PlotFile(options.plot, options.plot_kind)

    with ProgressBar() as bar, threadpool_limits(1):
        table, found = _read(options.file, reading, settings, bar)
        _split_features(given["dataset"], table)
        control = Control(on_progress=lambda at: bar.show("Fitting", at.step / max(1, at.max_steps)))
        request, context = validate(given, FitRequest), Context(Workspace(settings), control)
        reply = runs.solve(request, context, table)
        if picture:
            picture.save(request, reply, context, table)
    assert isinstance(reply, FitResponse)
    return reply, found


def _read(path: str, options: ReadOptions, settings: Settings, bar: ProgressBar) -> tuple[Table, FileFormat]:
    try:
        with ExitStack() as stack:
            file: BinaryIO = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
            if not file.seekable():
                pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, file)
            return read_table(file, options, settings, progress=lambda share: bar.show("Reading", share))
    except OSError as error:
        raise InvalidInputError(f'Cannot read "{path}": {error.strerror}.') from None


def _split_features(dataset: dict[str, Any], table: Table) -> None:
    """Take `a,b` as two features, unless a column has that very name."""
    index = NameIndex([column.name for column in table.columns])
    for field in dataset.keys() & {"features", "exclude", "categorical"}:
        dataset[field] = [
            name for given in dataset[field] for name in ([given] if index.matches(given) else given.split(","))
        ]


def _with_flags(message: str) -> str:
    """Call a request's fields what they are called on the command line."""
    return _FIELD_IN_MESSAGE.sub(lambda found: flag(name) if (name := found[1] or found[2]) else found[0], message)
