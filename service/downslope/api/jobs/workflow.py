"""The DBOS workflow of a job: one step, which makes attempts until the job has ended.

DBOS lets only the worker that owns a workflow write to it. So `DBOS.set_event` raises once the job
has been cancelled, deleted or taken over, and that ends the attempt and its child process.
"""

import itertools
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import dbos
from dbos import DBOS
from msgspec import to_builtins

from downslope.api import metrics
from downslope.api.jobs import child
from downslope.api.jobs.queue import Queue
from downslope.api.jobs.records import (
    HEARTBEAT_EVENT,
    STEP,
    WORKFLOW,
    Ending,
    Failure,
    Heartbeat,
    Record,
)
from downslope.api.store.jobs import JobStore
from downslope.errors import UnavailableError
from downslope.settings import Settings

logger = logging.getLogger("downslope")

HEARTBEAT_SECONDS = 0.25
RECONNECT_SECONDS = 1.0


def register(
    settings: Settings,
    queue: Queue,
    store: JobStore,
    on_finished: Callable[[], None],
    restart_worker: Callable[[str], None],
) -> None:
    """Register the workflow with DBOS. `restart_worker` is called with the reason for a restart."""

    @DBOS.step(name=STEP)
    def step() -> Any:
        while True:
            record = Record.of(DBOS.get_workflow_status(DBOS.workflow_id or ""))
            try:
                ending = _attempt(record, settings, queue)
            except child.ForkServerLostError:
                restart_worker("its temporary folder has been emptied")
                threading.Event().wait()  # The job stays as it is until the drain hands it back.
            except dbos.error.DBOSBaseException:
                with suppress(UnavailableError):  # The child may have saved after a cancellation.
                    queue.drop_checkpoints_if_over(record)
                raise
            while not _database_answers(queue):
                time.sleep(RECONNECT_SECONDS)
            if ending:
                break
            time.sleep(HEARTBEAT_SECONDS)
            DBOS.set_event("retrying", record.attempts)  # Only the job's owner may count a retry.
            change = {"retries": record.ticket.retries + 1}
            DBOS.update_workflow_attributes(record.id, change, merge=True)
        store.drop_checkpoints(record.ticket.stem, record.attempts)
        outcome = "succeeded"
        if ending.failure:
            outcome = f"failed with {ending.failure.status}"
        logger.info("job=%s attempt=%d %s", record.id[:8], record.attempts, outcome)
        return to_builtins(ending)

    # DBOS's own limits would count crashes and lost workers apart, and an orderly stop as a loss.
    @DBOS.workflow(name=WORKFLOW, max_recovery_attempts=None)
    def workflow() -> Any:
        try:
            return step()
        finally:
            on_finished()


def _attempt(record: Record, settings: Settings, queue: Queue) -> Ending | None:
    """Run the job in a child process. Return how it ended, or None if it should be tried again."""
    tries = record.attempts - record.ticket.handed_back
    limit = settings.job_attempts
    if tries > limit:
        return _given_up(limit, f"its worker was lost. {child.MEMORY_REMEDY}")
    changes = 0
    progress = None
    try:
        with child.Child(settings, record.ticket, record.attempts) as process:
            for count in itertools.count(1):
                report = process.listen(HEARTBEAT_SECONDS)
                if report.ending:
                    break
                if report.progress != progress:
                    changes += 1
                    progress = report.progress
                if _database_answers(queue):
                    heartbeat = Heartbeat(record.attempts, count, changes, progress)
                    DBOS.set_event(HEARTBEAT_EVENT, to_builtins(heartbeat))
    except child.CrashError as crash:
        logger.warning("job=%s try %d of %d: %s", record.id[:8], tries, limit, crash)
        if tries < limit:
            return None
        return _given_up(limit, str(crash))
    if report.solved:
        metrics.count_solved(report.solved, "job")
    failure = report.ending and report.ending.failure
    if failure and failure.status == UnavailableError.status and tries < limit:
        return None
    return report.ending


def _given_up(limit: int, cause: str) -> Ending:
    detail = f"The job was cut short in each of {limit} tries. In the last, {cause}"
    return Ending(time.time_ns(), failure=Failure(500, detail, code="job_crashed"))


def _database_answers(queue: Queue) -> bool:
    """Return whether the database is up, which is asked before each write through DBOS.

    DBOS would retry a failed write after ever longer pauses. Those outgrow the lease, so that a
    healthy job would be taken over after an outage.
    """
    with suppress(UnavailableError):
        queue.check()
        return True
    return False
