"""One fit in a process of its own, so that it can be ended at once, and crashes alone."""

import logging
import math
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import msgspec

from downslope.api.jobs.checkpoints import JobCheckpoints
from downslope.api.jobs.records import Ending, Failure, Ticket
from downslope.api.store.jobs import JobStore
from downslope.context import Context, Solved, Workspace
from downslope.control import Control, Progress, using
from downslope.errors import DownslopeError, loggable
from downslope.settings import Settings

logger = logging.getLogger("downslope")

REPORT_SECONDS = 0.1
SECRETS = {"api_keys", "database_url"}
MEMORY_REMEDY = "The usual cause is a lack of memory: use fewer rows or features, or lower DOWNSLOPE_JOB_CONCURRENCY."

_context: Any = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
_starting, _warm = threading.Lock(), threading.Event()


class Report(msgspec.Struct, frozen=True):
    progress: Progress | None = None
    ending: Ending | None = None
    solved: Solved | None = None
    saved: bool = False


class CrashError(Exception):
    """The process ended without an outcome. The message finishes the sentence "It ..."."""

    def __init__(self, message: str, remedy: str = MEMORY_REMEDY) -> None:
        super().__init__(message)
        self.remedy = remedy


class ForkServerLostError(Exception):
    """Its socket was in the temporary folder, and has been removed. Only a new worker process can have another."""


class Child:
    def __init__(self, process: multiprocessing.Process, line: Connection, patience: float) -> None:
        self._process, self._line, self._patience = process, line, patience
        self._heard = time.monotonic()
        self._latest = Report()

    def listen(self, seconds: float) -> Report:
        """The latest report after this long, or the final one as soon as it comes."""
        deadline = time.monotonic() + seconds
        try:
            while self._latest.ending is None and self._line.poll(
                max(0.0, deadline - time.monotonic())
            ):
                self._latest, self._heard = (
                    msgspec.json.decode(self._line.recv_bytes(), type=Report),
                    time.monotonic(),
                )
        except (EOFError, OSError):
            self._process.join(1)
            code = self._process.exitcode or 0
            how = (
                f"signal {-code} ({signal.strsignal(-code)})"
                if code < 0
                else f"the exit status {code}"
            )
            raise CrashError(f"ended with {how}") from None
        if time.monotonic() - self._heard > self._patience:
            raise CrashError("stopped responding")
        return self._latest


def warm_up() -> threading.Thread:
    """Begin to start the fork server. It imports the solvers once, so that a child starts in milliseconds."""
    # Read by BLAS as it loads. Jobs run side by side, and one thread gives the digits of a direct request.
    for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "BLIS_NUM", "VECLIB_MAXIMUM"):
        os.environ[f"{library}_THREADS"] = "1"
    _context.set_forkserver_preload(
        ["downslope.api.jobs.preload", "downslope.cli"]
    )  # A child imports the main script.

    def start() -> None:
        with (
            _starting,
            suppress(OSError, EOFError),
        ):  # A job would meet the same failure, and report it.
            _context.Process(target=int).start()
            _warm.set()

    (warming := threading.Thread(target=start, daemon=True)).start()
    return warming


@contextmanager
def started(settings: Settings, ticket: Ticket, attempt: int) -> Iterator[Child]:
    """The child does not outlive the block, nor this process."""
    line, far_end = _context.Pipe()
    settings_json = settings.model_dump_json(exclude=SECRETS)
    process = _context.Process(target=_main, args=(settings_json, ticket, attempt, far_end))
    with line:
        try:
            with (
                far_end,
                _starting,
            ):  # Starting a process reaps the others, which is not thread-safe.
                process.start()
        except (OSError, EOFError) as error:
            if isinstance(error, FileNotFoundError) and _warm.is_set():
                raise ForkServerLostError from None
            remedy = "Check the worker's limits on processes and memory, and that TMPDIR is short and writable."
            raise CrashError(
                f"could not be started ({getattr(error, 'strerror', '') or error})", remedy
            ) from None
        try:
            yield Child(process, line, patience=10 * settings.job_lease_seconds)
        finally:
            process.kill()


def _main(settings_json: str, ticket: Ticket, attempt: int, line: Connection) -> None:
    for number in (
        signal.SIGINT,
        signal.SIGTERM,
    ):  # They may go to the whole group, and the worker decides.
        signal.signal(number, signal.SIG_IGN)
    with suppress(
        OSError
    ):  # If Linux runs out of memory, it should end this job and not the worker.
        Path("/proc/self/oom_score_adj").write_text("1000")
    settings = Settings.model_validate_json(settings_json)
    latest, solved = Report(), list[Solved]()
    finished = threading.Event()

    def note(progress: Progress) -> None:
        nonlocal latest
        if math.isfinite(progress.cost + progress.relative_cost_gap):
            latest = Report(progress, saved=checkpoints.saved)

    def keep_reporting() -> None:
        """On a thread, so that the fit never waits for the worker, and ends when the worker is gone."""
        with suppress(OSError):
            while True:
                finished.wait(REPORT_SECONDS)
                report = latest
                line.send_bytes(msgspec.json.encode(report))
                if report.ending is not None:
                    break
        os._exit(0)

    reporter = threading.Thread(target=keep_reporting, daemon=True)
    reporter.start()
    workspace = Workspace(settings, on_solved=solved.append)
    checkpoints = JobCheckpoints(
        JobStore(workspace.tables), ticket.stem, attempt, settings.job_checkpoint_seconds
    )
    limits = Control(checkpoints.began + settings.job_time_limit, on_progress=note)
    context = Context(workspace, checkpoints=checkpoints)
    with using(limits):
        ending = outcome(ticket, attempt, context)
    latest = Report(ending=ending, solved=solved[0] if solved else None)
    finished.set()
    reporter.join()


def outcome(ticket: Ticket, attempt: int, context: Context) -> Ending:
    from downslope.api.jobs.results import (
        make_result,  # The worker itself starts sooner without the solvers.
    )

    try:
        return make_result(JobStore(context.workspace.tables), ticket, attempt, context)
    except DownslopeError as error:
        failure = Failure.of(error)
    except MemoryError:
        detail = "The worker ran out of memory. Use fewer rows or features, or give it more memory."
        failure = Failure(503, detail, code="out_of_memory")
    except Exception as error:
        logger.error("job=%s failed with %s", ticket.stem[:8], loggable(error))
        failure = Failure(
            500,
            f"Downslope has a fault. Report it with the start of the job's id, {ticket.stem[:8]}.",
        )
    return Ending(time.time_ns(), failure=failure)
