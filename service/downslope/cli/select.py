"""`downslope select`."""

import argparse
import sys
from itertools import product

from downslope.cli.fit_options import OPTIONS, flag
from downslope.errors import DownslopeError, InvalidInputError
from downslope.wording import printable

_VARIED = {"formula": str, "degree": int, "l2": float, "l1": float}


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "select",
        help="compare models of a file by cross-validation",
        description="Cross-validate every combination of the formulas, degrees and penalties given.",
    )
    parser.add_argument("file", metavar="FILE", help="as for downslope fit")
    for name, kind in _VARIED.items():
        parser.add_argument(
            flag(name), type=kind, nargs="+", action="extend", help="one or more to compare"
        )
    parser.add_argument(
        "--folds", type=int, metavar="N", help="as many as the rows is leave-one-out (default: 10)"
    )
    parser.add_argument(
        "--seed", type=int, metavar="N", help="deals the rows to the folds (default: 0)"
    )
    parser.add_argument("--json", action="store_true", help="print the reply of POST /v1/select")
    parser.add_argument("--plot", metavar="FILE", help="save a picture of the comparison")
    for part in ("dataset", "model", "reading"):
        group = parser.add_argument_group(part)
        for name in (name for name in OPTIONS[part] if name not in _VARIED):
            group.add_argument(flag(name), **OPTIONS[part][name])
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from downslope.cli.advice import error_in_flags
    from downslope.cli.fit_file import split_at_commas
    from downslope.interface.calls import Call, make_call
    from downslope.interface.local import HERE
    from downslope.interface.results import SelectResult
    from downslope.schemas.encoding import encode
    from downslope.schemas.selection import SelectRequest

    given = {name: value for name, value in vars(options).items() if value is not None}
    varied = {name: given.pop(name) for name in _VARIED if name in given}
    models = [dict(zip(varied, values, strict=True)) for values in product(*varied.values())]
    fields = {
        name: given.get(name)
        for name in (*OPTIONS["dataset"], *OPTIONS["reading"], "folds", "seed")
    }
    fields["candidates"] = [
        {"formula": model.pop("formula", None), "model": model} for model in models
    ]
    fields["model"] = {name: given[name] for name in OPTIONS["model"] if name in given}
    try:
        call = make_call(
            SelectRequest, sys.stdin.buffer if options.file == "-" else options.file, None, fields
        )
        result = HERE.answer("select", Call(split_at_commas(HERE.load(call)[0])), SelectResult)
    except DownslopeError as error:
        raise InvalidInputError(printable(error_in_flags(error))) from None
    text = (
        encode(result)
        if options.json
        else str(result).encode(sys.stdout.encoding, errors="backslashreplace")
    )
    sys.stdout.buffer.write(text + b"\n")
    if options.plot is not None:
        result.plot(options.plot)
    return 0
