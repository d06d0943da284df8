"""A worker: the one kind of process in which DBOS runs."""

import hashlib
import itertools
import logging
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from dbos import DBOS, DBOSPortableJSONSerializer
from dbos import error as dbos_errors
from filelock import BaseFileLock, FileLock, Timeout
from msgspec import to_builtins
from sqlalchemy.exc import SQLAlchemyError

from downslope.api.jobs import child, upkeep
from downslope.api.jobs.attempts import attempt
from downslope.api.jobs.queue import CONNECTIONS, Queue, database_down
from downslope.api.jobs.records import (
    APPLICATION,
    APPLICATION_VERSION,
    BEAT,
    BEAT_SECONDS,
    QUEUE,
    STEP,
    WORKFLOW,
    Beat,
    Record,
)
from downslope.api.store.jobs import JobStore
from downslope.api.store.tables import TableStore
from downslope.errors import DownslopeError, UnavailableError
from downslope.settings import Settings

logger = logging.getLogger("downslope")

DBOSException = dbos_errors.DBOSException

BELL_SECONDS = 0.015
RETRY_SECONDS = 1.0
UMPIRE_SECONDS = 0.5


class Worker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._store = JobStore(TableStore(settings))
        self._queue = Queue(settings, self._store)
        self._seat: BaseFileLock | None = None
        self._name = ""
        self._stopping = threading.Event()
        self._deadline = float("inf")
        self.needs_restart = False
        """Whether it stopped because only a new process can go on."""

    def stop(self, seconds: float) -> None:
        """Take no more jobs, and hand back those that are not finished after this long."""
        self._deadline = min(self._deadline, time.monotonic() + seconds)
        self._stopping.set()

    def _restart(self, cause: str) -> None:
        if not self._stopping.is_set():
            logger.warning("The worker starts afresh, since %s.", cause)
            self.needs_restart = True
            self.stop(0)

    def run(self) -> None:
        """Returns once stopped and drained. The caller then ends the process, and with it any children."""
        self._register()
        if not self._launch(child.warm_up()):
            return
        logger.info(
            "Worker %s takes up to %d jobs at a time.", self._name, self._settings.job_concurrency
        )
        self._keep_up()
        rung = 0
        while not self._stopping.wait(BELL_SECONDS):
            if rung != (rung := self._store.last_rung()):
                DBOS.wake_queue(QUEUE)
        with suppress(
            UnavailableError, DBOSException
        ):  # What cannot be handed back is taken over after its lease.
            self._drain()

    def _register(self) -> None:
        @DBOS.step(name=STEP)
        def step() -> Any:
            record = Record.of(DBOS.get_workflow_status(DBOS.workflow_id or ""))
            try:
                ending = attempt(record, self._settings, self._publish)
            except child.ForkServerLostError:
                self._restart("its temporary folder has been emptied")
                raise _not_ours() from None  # The drain hands the job back.
            except (
                dbos_errors.DBOSBaseException
            ):  # It was cancelled or taken over, and may have saved since.
                with suppress(UnavailableError):
                    self._queue.tidy(record)
                raise
            while not self._database_answers():
                time.sleep(RETRY_SECONDS)
            if ending is None:
                time.sleep(BEAT_SECONDS)
                with suppress(UnavailableError):  # Then it is taken over after its lease.
                    self._queue.try_again(record)
                raise _not_ours()
            self._store.drop_checkpoints(record.ticket.stem, record.attempts)
            outcome = f"failed with {ending.failure.status}" if ending.failure else "succeeded"
            logger.info("job=%s attempt=%d %s", record.id[:8], record.attempts, outcome)
            return to_builtins(ending)

        # Attempts are counted in the step, which can tell a worker that was lost from one that was stopped.
        @DBOS.workflow(name=WORKFLOW, max_recovery_attempts=None)
        def workflow() -> Any:
            try:
                return step()
            except dbos_errors.DBOSWorkflowConflictIDError:
                raise _not_ours() from None
            finally:
                threading.Timer(BELL_SECONDS, self._wake).start()

    def _publish(self, beat: Beat) -> None:
        if self._database_answers():
            DBOS.set_event(BEAT, to_builtins(beat))

    def _database_answers(self) -> bool:
        """Asked before DBOS writes. Its pauses between retries outgrow the lease, which would cost a healthy job."""
        with suppress(UnavailableError):
            self._queue.check()
            return True
        return False

    def _wake(self) -> None:
        """A job's place is free only once DBOS has recorded its end, and nothing announces that."""
        for pause in (BELL_SECONDS, 4 * BELL_SECONDS, 0):
            with suppress(DBOSException):
                DBOS.wake_queue(QUEUE)
            time.sleep(pause)

    def _launch(self, warming: threading.Thread) -> bool:
        """Wait for the database, the data directory and the fork server. False if stopped first."""
        complaint = None
        while not self._stopping.is_set():
            try:
                self._queue.open_queue()
                self._name = self._name or self._take_seat()
                while warming.is_alive():
                    if self._stopping.wait(BELL_SECONDS):
                        return False
                DBOS(
                    config={
                        "name": APPLICATION,
                        "application_version": APPLICATION_VERSION,
                        "executor_id": self._name,
                        "system_database_url": self._queue.url,
                        "sys_db_pool_size": 2 * CONNECTIONS,
                        "serializer": DBOSPortableJSONSerializer(),
                        "log_level": "WARNING",
                    }
                )
                DBOS.launch()
            except (DownslopeError, DBOSException, SQLAlchemyError) as error:
                DBOS.destroy()
                if complaint != (complaint := getattr(error, "detail", database_down().detail)):
                    logger.warning("The worker is waiting. %s", complaint)
                self._stopping.wait(RETRY_SECONDS)
            else:
                return True
        return False

    def _take_seat(self) -> str:
        """A name that no live process has. After a restart it is the same, so its jobs resume without a wait."""
        host = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]
        names = (f"{host}-{number}" for number in itertools.count(1))
        with self._store.disk.reporting_failures():
            while True:
                name = next(names)
                self._seat = FileLock(self._store.disk.queue / f"worker-{name}.lock")
                with suppress(Timeout):
                    self._seat.acquire(blocking=False)
                    return name

    def _keep_up(self) -> None:
        lease, retention = self._settings.job_lease_seconds, self._settings.job_retention_seconds
        watch, umpire, inode = (
            upkeep.Watch(self._queue, lease),
            upkeep.Umpire(self._queue),
            self._queue.inode,
        )

        def tidy() -> None:
            if lost := watch.lost_workers():
                logger.warning(
                    "Taking over the jobs of %s, which showed no sign of life.", ", ".join(lost)
                )
                DBOS.recover_workflows(lost)
                self._store.ring()
            if self._queue.inode != inode:
                self._restart("the job database has been replaced")
            if retention is not None:
                upkeep.remove_expired(self._queue, retention)
            upkeep.remove_stranded(self._queue, self._store)

        for chore in (
            (min(lease, retention or lease, 10) / 5, tidy),
            (UMPIRE_SECONDS, umpire.look),
        ):
            threading.Thread(target=self._every, args=chore, daemon=True).start()

    def _every(self, seconds: float, chore: Callable[[], None]) -> None:
        while not self._stopping.wait(seconds):
            try:
                chore()
            except UnavailableError:
                continue
            except Exception as error:  # Nothing may end this thread.
                logger.error("Upkeep failed with %s.", type(error).__name__)

    def _drain(self) -> None:
        # This stops the queue at once, and keeps DBOS alive for as long as a job runs.
        patience = {"workflow_completion_timeout_sec": int(self._settings.drain_seconds) + 60}
        threading.Thread(target=DBOS.destroy, kwargs=patience, daemon=True).start()
        time.sleep(0.05)  # For a claim that is under way.
        logger.info("Draining: worker %s takes no more jobs.", self._name)
        while (running := self._queue.running(self._name)) and time.monotonic() < self._deadline:
            time.sleep(0.05)
        for record in running:
            self._queue.hand_back(record)
        if running:
            logger.info("Handed %d unfinished jobs back to the queue.", len(running))


def _not_ours() -> BaseException:
    """Ends this run of a workflow and records nothing. Any other error leaves a thread polling to the job's end."""
    return dbos_errors.DBOSWorkflowSuspendedError(DBOS.workflow_id or "", None)
