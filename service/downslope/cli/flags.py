"""The flags of `fit`, `select` and `predict`. Most are made from the library's keywords."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, get_args, get_origin

from downslope.interface import keywords

GROUPS = (
    keywords.TableKeywords,
    keywords.ModelKeywords,
    keywords.StatisticsKeywords,
    keywords.OptimizerKeywords,
    keywords.ReadingKeywords,
)
KEYWORDS = [name for group in GROUPS for name in group.__annotations__]
"""The keywords that have a flag."""
VARIED = ("formula", "degree", "l2", "l1")
"""The keywords of which `select` takes several values."""


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    """Add the three commands. Their work is in `commands.py`, which is slow to import."""
    fit = commands.add_parser(
        "fit",
        help="fit a file, with no server",
        usage="%(prog)s FILE (--target COLUMN | --formula FORMULA) [options]",
        description="Fit a file by gradient descent, and compare the result with the optimum.",
        epilog="The exit status is 0 for a result, 1 if the run diverged, and 2 for an error.",
    )
    select = commands.add_parser(
        "select",
        help="compare models of a file by cross-validation",
        description="Cross-validate every combination of the values of --formula, --degree, --l2 "
        "and --l1.",
    )
    predict = commands.add_parser(
        "predict",
        help="score a file with a saved model",
        description="Write a prediction and its intervals for each row of a file, as CSV.",
    )

    predict.add_argument(
        "model", metavar="MODEL", help="from downslope fit --save, or GET /v1/jobs/ID/model"
    )
    for parser in (fit, select, predict):
        parser.add_argument(
            "file",
            metavar="FILE",
            help="delimited text, a workbook, Parquet, JSON or .npy; - for standard input",
        )
        parser.set_defaults(run=_run)
    predict.add_argument("--output", metavar="FILE", help="(default: standard output)")
    _add_keywords(predict, [keywords.ReadingKeywords])

    for parser in (fit, select):
        parser.add_argument("--json", action="store_true", help="print the service's reply")
        parser.add_argument(
            "--plot", metavar="FILE", help="save a picture, as .png, .svg, .pdf or .gif"
        )
    fit.add_argument(
        "--plot-kind",
        metavar="KIND",
        help="such as summary (default), cost, contour, residuals or coefficients",
    )
    fit.add_argument(
        "--plot-option",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="as in the query of /v1/plots, such as title=Penguins; may be repeated",
    )
    fit.add_argument("--predict", metavar="FILE", help="score a second file, into --output")
    fit.add_argument("--output", metavar="FILE", help="where the predictions go, as CSV")
    fit.add_argument("--save", metavar="FILE", help="keep the model, for downslope predict")
    _add_keywords(fit, GROUPS)

    select.add_argument(
        "--plot-kind", metavar="KIND", help="errors (default), or fit for the candidates' curves"
    )
    select.add_argument("--folds", type=int, help="one for each row is leave-one-out (default: 10)")
    select.add_argument("--seed", type=int, help="deals the rows to the folds (default: 0)")
    _add_keywords(
        select, [keywords.TableKeywords, keywords.ModelKeywords, keywords.ReadingKeywords], VARIED
    )


def _add_keywords(
    parser: argparse.ArgumentParser, groups: Sequence[type], varied: Sequence[str] = ()
) -> None:
    """Add a flag for each keyword of the groups. The request's schema checks the values later."""
    for group in groups:
        section = parser.add_argument_group(group.__doc__)
        for name, annotation in group.__annotations__.items():
            kind, help, *placeholder = get_args(annotation)
            settings: dict[str, Any] = {}
            if placeholder:
                settings["metavar"] = placeholder[0]
            if kind is bool:
                settings["action"] = argparse.BooleanOptionalAction
            if get_origin(kind) is Sequence or name in varied:
                settings.update(nargs="+", action="extend")
            elif get_args(kind):
                kind = get_args(kind)[0]  # A flag takes the first member of a union.
            if kind in (int, float):
                settings["type"] = _number
            section.add_argument(flag(name), help=help, **settings)


def _number(text: str) -> float | str:
    """Return the number that the text spells, or else the text, which may be a word like `auto`."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def flag(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def _run(options: argparse.Namespace) -> int:
    from downslope.cli import commands

    return commands.run(options)
