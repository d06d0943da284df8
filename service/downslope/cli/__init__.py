"""The command line. A command imports its work only when it runs, so `--help` answers at once."""

import argparse
import sys
from collections.abc import Sequence

from downslope import __version__
from downslope.cli import flags, serve, worker
from downslope.errors import DownslopeError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command that the arguments name, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="downslope", description="Gradient descent on linear models."
    )
    parser.add_argument("--version", action="version", version=f"downslope {__version__}")
    commands = parser.add_subparsers(
        title="commands", dest="command", required=True, metavar="COMMAND"
    )
    flags.register(commands)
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
