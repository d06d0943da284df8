"""The command line. Each command imports what it needs only when it runs, so that `--help` answers at once."""

import argparse
import sys
from collections.abc import Sequence

from downslope import __version__
from downslope.cli import fit, predict, select, serve, worker
from downslope.errors import DownslopeError


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="downslope", description="Gradient descent on linear models."
    )
    parser.add_argument("--version", action="version", version=f"downslope {__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    fit.register(commands)
    predict.register(commands)
    select.register(commands)
    serve.register(commands)
    worker.register(commands)
    options = parser.parse_args(arguments)
    try:
        status: int = options.run(options)
    except DownslopeError as error:
        print(f"downslope: {error.detail}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return status
