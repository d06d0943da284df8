"""`downslope serve` and `downslope openapi`."""

import argparse
import json
import logging.config
import os
import signal
import sys
import tempfile
import threading

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "loggers": {
        name: {"handlers": ["stderr"], "level": level, "propagate": False}
        for name, level in (("downslope", "INFO"), ("uvicorn", "INFO"), ("dbos", "WARNING"))
    },
}


def port(text: str) -> int:
    """Parse a port. The system would wrap a larger number round, and listen somewhere else."""
    if not 0 <= int(text) <= 65535:
        raise argparse.ArgumentTypeError(f"give a port from 0 to 65535, not {text}")
    return int(text)


def processes(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"give 1 or more, not {text}")
    return int(text)


def register(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "serve", help="start the service", description="Settings come from DOWNSLOPE_* variables."
    )
    parser.add_argument(
        "--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)"
    )
    parser.add_argument("--port", type=port, default=8000, help="(default: %(default)s)")
    parser.add_argument(
        "--workers", type=processes, default=1, metavar="N", help="processes (default: %(default)s)"
    )
    parser.set_defaults(run=_serve)
    commands.add_parser("openapi", help="print the OpenAPI document").set_defaults(
        run=_print_openapi
    )


def _serve(options: argparse.Namespace) -> int:
    from downslope.api.jobs.embedded_worker import EmbeddedWorker
    from downslope.settings import load_settings

    settings = load_settings()  # Fail here, once and readably, and not in each process.
    logging.config.dictConfig(LOGGING)
    # Uvicorn raises the signal again once it has stopped. By default, that would end the process
    # before the worker has drained.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    embedded_worker = EmbeddedWorker(settings)
    with tempfile.TemporaryDirectory(prefix="downslope-metrics-") as metrics:
        # All processes count together, and share the one job worker that is kept here.
        os.environ.update(PROMETHEUS_MULTIPROC_DIR=metrics, DOWNSLOPE_EMBEDDED_WORKER="false")
        try:
            embedded_worker.start()
            _listen(options)
        finally:
            embedded_worker.stop()
    return 0


def _listen(options: argparse.Namespace) -> None:
    import uvicorn

    uvicorn.run(
        f"{__name__}:{_app.__name__}",
        factory=True,
        host=options.host,
        port=options.port,
        workers=options.workers,
        http="downslope.api.delivery:Connection",
        access_log=False,
        log_config=LOGGING,
    )


def _app() -> object:
    """Return the app for one of uvicorn's processes, and make that process end with its parent.

    One that outlived its parent would keep the port, and accept jobs that nobody runs.
    """
    from multiprocessing import parent_process

    from downslope.api.app import create_app

    if parent := parent_process():

        def stop_with_parent() -> None:
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

        threading.Thread(target=stop_with_parent, daemon=True).start()
    return create_app()


def _print_openapi(options: argparse.Namespace) -> int:
    from downslope.api.app import create_app

    print(json.dumps(create_app().openapi(), indent=2))
    return 0
