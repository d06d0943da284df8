"""A worker: the one kind of process in which DBOS runs, taking jobs from the queue."""

import hashlib
import itertools
import logging
import math
import socket
import threading
import time
from contextlib import suppress

import dbos
from dbos import DBOS, DBOSPortableJSONSerializer
from filelock import FileLock, Timeout

from downslope.api.jobs import child, upkeep, workflow
from downslope.api.jobs.database import DATABASE_ERRORS
from downslope.api.jobs.queue import CONNECTIONS, Queue, database_down
from downslope.api.jobs.records import APPLICATION, APPLICATION_VERSION, QUEUE
from downslope.api.store.jobs import JobStore
from downslope.api.store.tables import TableStore
from downslope.errors import DownslopeError, UnavailableError
from downslope.settings import Settings

logger = logging.getLogger("downslope")

TICK_SECONDS = 0.015
"""How often the worker looks for a notification that a job has been queued."""
SLOT_SECONDS = 0.1
"""How long after a job the worker polls at every tick. DBOS frees the job's slot only once it has
stored the outcome, and does not announce that."""
DRAIN_POLL_SECONDS = 0.05


class Worker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._store = JobStore(TableStore(settings))
        self._queue = Queue(settings, self._store)
        self._name = ""
        self._stopping = threading.Event()
        self._drain_until = math.inf
        self._poll_until = 0.0
        self.needs_restart = False
        """Whether the worker has stopped because only a new process can go on."""

    def run(self) -> None:
        """Run jobs until stopped and drained. The caller must then end the process."""
        workflow.register(self._settings, self._queue, self._store, self._poll_soon, self._restart)
        if not self._launch():
            return
        logger.info(
            "Worker %s takes up to %d jobs at a time.", self._name, self._settings.job_concurrency
        )
        threading.Thread(target=self._keep_up, daemon=True).start()
        seen = 0
        while not self._stopping.wait(TICK_SECONDS):
            notified = self._store.last_notified()
            if notified != seen or time.monotonic() < self._poll_until:
                DBOS.wake_queue(QUEUE)
            seen = notified
        # A job that cannot be handed back is taken over once its lease has run out.
        with suppress(UnavailableError, dbos.error.DBOSException):
            self._drain()

    def stop(self, seconds: float) -> None:
        """Take no more jobs, and hand back those that are not finished after this long."""
        self._drain_until = min(self._drain_until, time.monotonic() + seconds)
        self._stopping.set()

    def _restart(self, cause: str) -> None:
        if not self._stopping.is_set():
            logger.warning("The worker starts afresh, since %s.", cause)
            self.needs_restart = True
            self.stop(0)

    def _poll_soon(self) -> None:
        self._poll_until = time.monotonic() + SLOT_SECONDS

    def _launch(self) -> bool:
        """Start DBOS once the database, the data directory and the fork server are ready.

        Return False if the worker was stopped first.
        """
        warming = child.start_fork_server()
        logged = None
        while not self._stopping.is_set():
            try:
                self._queue.register()
                if not self._name:
                    self._claim_name()
                while warming.is_alive():
                    if self._stopping.wait(TICK_SECONDS):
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
                return True
            except (DownslopeError, *DATABASE_ERRORS) as error:
                DBOS.destroy()
                reason = getattr(error, "detail", database_down().detail)
                if reason != logged:
                    logger.warning("The worker is waiting. %s", reason)
                logged = reason
                self._stopping.wait(workflow.RECONNECT_SECONDS)
        return False

    def _claim_name(self) -> None:
        """Take the first name for this host that no live worker has, and lock it.

        A worker that is restarted thus gets its old name, and DBOS resumes its jobs at once.
        """
        host = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]
        for number in itertools.count(1):
            name = f"{host}-{number}"
            self._name_lock = FileLock(self._store.disk.queue / f"worker-{name}.lock")
            with self._store.disk.reporting_failures(), suppress(Timeout):
                self._name_lock.acquire(blocking=False)
                self._name = name
                return

    def _keep_up(self) -> None:
        """Do the chores of `upkeep` again and again, until the worker is stopped."""
        lease = self._settings.job_lease_seconds
        retention = self._settings.job_retention_seconds
        leases = upkeep.Leases(self._queue, lease)
        inode = self._queue.inode
        while not self._stopping.wait(min(lease, retention or lease, 10) / 5):
            try:
                if lost := leases.lost_workers():
                    logger.warning(
                        "Taking over the jobs of %s, which showed no sign of life.", ", ".join(lost)
                    )
                    self._requeue_jobs_of(lost)
                if self._queue.inode != inode:
                    self._restart("the job database has been replaced")
                if retention:
                    upkeep.remove_expired(self._queue, retention)
                upkeep.remove_stranded(self._queue, self._store)
            except UnavailableError:
                pass
            except Exception as error:  # Nothing may end this thread.
                logger.error("Upkeep failed with %s.", type(error).__name__)

    def _drain(self) -> None:
        """Wait for the running jobs for as long as allowed, and put the rest back in the queue."""
        # This stops DBOS from taking jobs at once, and keeps it alive for as long as one runs.
        patience = {"workflow_completion_timeout_sec": int(self._settings.drain_seconds) + 60}
        threading.Thread(target=DBOS.destroy, kwargs=patience, daemon=True).start()
        time.sleep(DRAIN_POLL_SECONDS)  # DBOS may be in the middle of taking a job.
        logger.info("Draining: worker %s takes no more jobs.", self._name)
        while running := self._queue.running(self._name):
            if time.monotonic() >= self._drain_until:
                for record in running:
                    self._queue.excuse_attempt(record)
                self._requeue_jobs_of([self._name])
                logger.info("Handed %d unfinished jobs back to the queue.", len(running))
                return
            time.sleep(DRAIN_POLL_SECONDS)

    def _requeue_jobs_of(self, workers: list[str]) -> None:
        DBOS.recover_workflows(workers)
        self._store.notify_workers()
