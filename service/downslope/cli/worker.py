"""`downslope worker`."""

import argparse
import logging.config
import os
import shutil
import signal
import sys
import threading
from pathlib import Path

from downslope.cli.serve import LOGGING, port
from downslope.errors import InvalidInputError

LAST_SECONDS = 5
"""How long past the drain a worker waits for a database that does not answer."""


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "worker",
        help="run jobs from the queue",
        description="Settings come from DOWNSLOPE_* variables.",
    )
    parser.add_argument(
        "--metrics-port", type=port, metavar="PORT", help="serve Prometheus metrics on this port"
    )
    parser.add_argument(
        "--metrics-host", default="127.0.0.1", metavar="HOST", help="(default: %(default)s)"
    )
    parser.add_argument("--attached", action="store_true", help="stop when standard input closes")
    parser.set_defaults(run=_work)


def _work(options: argparse.Namespace) -> int:
    from multiprocessing.util import get_temp_dir

    from downslope.api.jobs.worker import Worker
    from downslope.settings import load_settings

    settings = load_settings()
    logging.config.dictConfig(LOGGING)
    if options.metrics_port is not None:
        _serve_metrics(options.metrics_host, options.metrics_port)
    worker = Worker(settings)
    if options.attached:
        # On Windows, a Python child hangs as it starts if its standard input is a pipe that a
        # thread of its parent is reading. So the pipe moves to a descriptor that is not inherited.
        pipe = os.dup(0)
        with Path(os.devnull).open() as nothing:
            os.dup2(nothing.fileno(), 0)

    def leave() -> None:
        """End or restart the process now. An orderly exit would wait for unfinished jobs."""
        shutil.rmtree(get_temp_dir(), ignore_errors=True)
        if worker.needs_restart:
            if options.attached:
                os.dup2(pipe, 0)
            os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
        os._exit(0)

    def stop(seconds: float) -> None:
        worker.stop(seconds)
        worker.needs_restart = False
        threading.Timer(seconds + LAST_SECONDS, leave).start()

    def stop_when_pipe_closes() -> None:
        while os.read(pipe, 1024):
            pass
        stop(0)

    def on_signal(*_: object) -> None:
        # A handler may interrupt the holder of a lock that `stop` needs, hence the thread.
        threading.Thread(target=stop, args=[settings.drain_seconds]).start()

    signal.signal(signal.SIGINT, on_signal)
    signal.signal(signal.SIGTERM, on_signal)
    if options.attached:
        threading.Thread(target=stop_when_pipe_closes, daemon=True).start()
    worker.run()
    leave()
    return 0


def _serve_metrics(host: str, number: int) -> None:
    from prometheus_client import start_http_server

    from downslope.api.metrics import registry

    try:
        start_http_server(number, host, registry)
    except OSError as error:
        raise InvalidInputError(
            f"Cannot serve metrics on {host}:{number}: {error}. Choose another port."
        ) from None
