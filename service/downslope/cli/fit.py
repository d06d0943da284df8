"""`downslope fit`. The work is in `fit_file`, which takes a while to import."""

import argparse

from downslope.cli.fit_options import OPTIONS, flag


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "fit",
        help="fit a file, with no server",
        usage="%(prog)s FILE (--target COLUMN | --formula FORMULA) [options]",
        description="Fit a file by gradient descent, and compare the result with the exact least-squares solution.",
        epilog="The exit status is 0 for a result, 1 if the run diverged, and 2 for an error.",
    )
    parser.add_argument(
        "file",
        metavar="FILE",
        help="delimited text, a workbook, Parquet, JSON or .npy; - for stdin",
    )
    parser.add_argument("--json", action="store_true", help="print the reply of POST /v1/fit")
    parser.add_argument(
        "--plot", metavar="FILE", help="save a picture of the fit, as .png, .svg, .pdf or .gif"
    )
    parser.add_argument(
        "--plot-kind",
        metavar="KIND",
        help="summary (default), fit, cost, parameters, contour, surface, schedule, modes, stability, "
        "residuals, coefficients; as GIF fit (default), contour, batch_surface",
    )
    parser.add_argument(
        "--plot-option",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="as in the query of /v1/plots, such as title=Penguins or coordinates=run; may be repeated",
    )
    parser.add_argument("--predict", metavar="FILE", help="score a second file, into --output")
    parser.add_argument("--output", metavar="FILE", help="where the predictions go, as CSV")
    parser.add_argument("--save", metavar="FILE", help="keep the model, for downslope predict")
    for part, options in OPTIONS.items():
        group = parser.add_argument_group(part)
        for name, settings in options.items():
            group.add_argument(flag(name), **settings)
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from downslope.cli.fit_file import fit_file

    return fit_file(options)
