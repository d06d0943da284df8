"""One attempt at a job in a process of its own, which can be ended at once and crashes alone."""

import logging
import math
import multiprocessing
import os
import signal
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

import msgspec

from downslope.api.jobs.checkpoints import JobCheckpoints
from downslope.api.jobs.records import Ending, Failure, Ticket
from downslope.api.store.jobs import JobStore
from downslope.api.workspace import Workspace
from downslope.control import Control, Progress, using
from downslope.errors import DownslopeError, loggable
from downslope.fitting.context import Context, Solved
from downslope.settings import Settings

logger = logging.getLogger("downslope")

REPORT_SECONDS = 0.1
SILENT_LEASES = 10
"""A child that sends no report for this many leases counts as crashed."""
MEMORY_REMEDY = (
    "The usual cause is a lack of memory: use fewer rows or features, or lower "
    "DOWNSLOPE_JOB_CONCURRENCY."
)

_processes: Any = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
_starting = threading.Lock()
"""Starting a process reaps those that have ended, which is not thread-safe."""
_fork_server_started = threading.Event()


class Report(msgspec.Struct):
    """What a child tells its worker. The last report, and no other, has an ending."""

    progress: Progress | None = None
    ending: Ending | None = None
    solved: Solved | None = None


class CrashError(Exception):
    """The child gave no outcome. The message says what became of it, and what to do."""

    def __init__(self, what_happened: str, remedy: str = MEMORY_REMEDY) -> None:
        super().__init__(f"its process {what_happened}. {remedy}")


class ForkServerLostError(Exception):
    """The fork server's socket has been removed. Only a new worker process can start another."""


def start_fork_server() -> threading.Thread:
    """Start the process from which children are forked, on a thread that is returned.

    The fork server imports the solvers once, so that each child starts in milliseconds.
    """
    # BLAS reads these as it loads. Jobs run side by side, and with one thread a job's result has
    # the same digits as a direct request's.
    for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "BLIS_NUM", "VECLIB_MAXIMUM"):
        os.environ[f"{library}_THREADS"] = "1"
    # Each child imports the main script, and with it the command line.
    _processes.set_forkserver_preload(["downslope.api.jobs.preload", "downslope.cli"])

    def start_first_child() -> None:
        with suppress(OSError, EOFError):  # The first job meets the same failure, and reports it.
            _processes.Process().start()
            _fork_server_started.set()

    thread = threading.Thread(target=start_first_child, daemon=True)
    thread.start()
    return thread


class Child:
    """A child process, as its worker sees it. Leaving the `with` block kills it."""

    def __init__(self, settings: Settings, ticket: Ticket, attempt: int) -> None:
        self._pipe, far_end = _processes.Pipe()
        settings_json = settings.model_dump_json(exclude={"api_keys", "database_url"})
        arguments = (settings_json, ticket, attempt, far_end)
        self._process = _processes.Process(target=_main, args=arguments)
        try:
            with far_end, _starting:
                self._process.start()
        except (OSError, EOFError) as error:
            if isinstance(error, FileNotFoundError) and _fork_server_started.is_set():
                raise ForkServerLostError from None
            raise CrashError(
                f"could not be started ({getattr(error, 'strerror', '') or error})",
                "Check the worker's limits on processes and memory, and that TMPDIR is short and "
                "writable.",
            ) from None
        self._patience = SILENT_LEASES * settings.job_lease_seconds
        self._heard_at = time.monotonic()
        self._latest = Report()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._pipe.close()

    def listen(self, seconds: float) -> Report:
        """Return the latest report after this long, or the last report as soon as it comes."""
        deadline = time.monotonic() + seconds
        try:
            while not self._latest.ending and self._pipe.poll(max(0, deadline - time.monotonic())):
                self._latest = msgspec.json.decode(self._pipe.recv_bytes(), type=Report)
                self._heard_at = time.monotonic()
        except (EOFError, OSError):
            self._process.join(1)
            code = self._process.exitcode or 0
            if code < 0:
                raise CrashError(f"ended with signal {-code} ({signal.strsignal(-code)})") from None
            raise CrashError(f"ended with the exit status {code}") from None
        if time.monotonic() - self._heard_at > self._patience:
            raise CrashError("stopped responding")
        return self._latest


def _main(settings_json: str, ticket: Ticket, attempt: int, pipe: Connection) -> None:
    """Run the job on this thread, and report to the worker on another."""
    # A stop signal may go to the whole process group, and it is the worker that decides.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with suppress(OSError):  # If Linux runs out of memory, it should end this job, not the worker.
        Path("/proc/self/oom_score_adj").write_text("1000")
    report = Report()
    finished = threading.Event()

    def note_progress(progress: Progress) -> None:
        if math.isfinite(progress.cost + progress.relative_cost_gap):
            report.progress = progress

    def keep_reporting() -> None:
        """Send reports, and end the process after the last one or when the worker is gone."""
        with suppress(OSError):
            while not finished.wait(REPORT_SECONDS):
                pipe.send_bytes(msgspec.json.encode(report))
            pipe.send_bytes(msgspec.json.encode(report))
        os._exit(0)

    reporter = threading.Thread(target=keep_reporting, daemon=True)
    reporter.start()
    settings = Settings.model_validate_json(settings_json)
    workspace = Workspace(settings, on_solved=lambda solved: setattr(report, "solved", solved))
    store = JobStore(workspace.tables)
    checkpoints = JobCheckpoints(store, ticket.stem, attempt, settings.job_checkpoint_seconds)
    with using(Control(checkpoints.began + settings.job_time_limit, on_progress=note_progress)):
        report.ending = outcome(store, ticket, attempt, workspace.context(checkpoints=checkpoints))
    finished.set()
    reporter.join()


def outcome(store: JobStore, ticket: Ticket, attempt: int, context: Context) -> Ending:
    """Solve the job and store its result. Return how it ended, even if that is by an error."""
    # Imported here, since the worker itself starts sooner without the solvers.
    from downslope.api.jobs.results import make_result

    try:
        return make_result(store, ticket, attempt, context)
    except DownslopeError as error:
        failure = Failure.of(error)
    except MemoryError:
        detail = "The worker ran out of memory. Use fewer rows or features, or give it more memory."
        failure = Failure(503, detail, code="out_of_memory")
    except Exception as error:
        short_id = ticket.stem[:8]
        logger.error("job=%s failed with %s", short_id, loggable(error))
        detail = f"Downslope has a fault. Report it with the start of the job's id, {short_id}."
        failure = Failure(500, detail)
    return Ending(time.time_ns(), failure=failure)
