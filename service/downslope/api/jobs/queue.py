"""The state of all jobs, read and changed through DBOS's client.

The queue has one partition for each owner, and DBOS gives a free slot to a partition chosen at
random. A worker has one slot more than any one partition may use. So one API key cannot keep the
others waiting, however many jobs it posts.
"""

import logging
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from msgspec import convert, to_builtins

from downslope.api.jobs.records import (
    APPLICATION,
    APPLICATION_VERSION,
    HEARTBEAT_EVENT,
    QUEUE,
    UNPARTITIONED_QUEUE,
    WORKFLOW,
    Heartbeat,
    Record,
    Ticket,
    to_datetime,
)
from downslope.api.store.jobs import JobStore
from downslope.api.store.shares import Capacity
from downslope.errors import UnavailableError
from downslope.settings import Settings

if TYPE_CHECKING:
    from dbos import DBOSClient, EnqueueOptions

logger = logging.getLogger("downslope")

POLLING_SECONDS = 0.25
CONNECTIONS = 4


def database_down() -> UnavailableError:
    return UnavailableError(
        "The job database cannot be reached. Accepted jobs are safe, and direct requests such as "
        "/v1/fit still work. Try again after Retry-After seconds.",
        code="database_down",
    )


class Queue:
    """A client of the job database.

    It connects at its first use, since importing DBOS takes a second. If the database is down,
    every method raises `UnavailableError` without waiting for it.
    """

    def __init__(self, settings: Settings, store: JobStore) -> None:
        self._settings = settings
        self._store = store
        self._places = Capacity(
            settings,
            settings.max_queued_jobs,
            unit="places in the queue",
            problem="The queue is full",
            code="queue_full",
            remedy="Try again after Retry-After seconds, cancel jobs that are no longer needed, "
            "or add workers.",
        )
        self._client: DBOSClient | None = None
        self._connecting = threading.Lock()
        self._enqueueing = threading.Lock()
        self._down = False
        self.url = ""
        """The URL of the database, once connected."""
        self.inode = 0
        """The inode of SQLite's file. A connection would go on using a file that was replaced."""

    def close(self) -> None:
        if self._client:
            self._client.destroy()
            self._client = None

    def check(self) -> None:
        """Raise `UnavailableError` unless the database answers."""
        self._list(limit=1, status="PENDING")

    def register(self) -> None:
        """Store how many jobs a worker runs at once. The numbers then hold for every worker."""
        slots = self._settings.job_concurrency
        with self._connected() as client:
            client.register_queue(UNPARTITIONED_QUEUE, worker_concurrency=slots)
            client.register_queue(
                QUEUE,
                worker_concurrency=slots + 1,
                partition_worker_concurrency=slots,
                polling_interval_sec=POLLING_SECONDS,
            )

    def check_room(self, owner: str | None) -> list[Record]:
        """Raise unless the owner may queue one more job. Return the owner's waiting jobs."""
        waiting = self._list(status="ENQUEUED")
        own = [record for record in waiting if record.owner == owner]
        self._places.check(len(waiting), lambda: len(own))
        return own

    def enqueue(self, id: str, owner: str | None, ticket: Ticket) -> None:
        """Queue a job behind its owner's others. Do nothing if a job has this id already."""
        options: EnqueueOptions = {
            "workflow_name": WORKFLOW,
            "queue_name": QUEUE,
            "queue_partition_key": owner or "anyone",
            "app_version": APPLICATION_VERSION,
            "workflow_id": id,
            "attributes": to_builtins(ticket),
        }
        if owner:
            options["authenticated_user"] = owner
        with self._enqueueing, self._connected() as client:
            # The database's clock is too coarse to keep the owner's jobs in order.
            ahead = self.check_room(owner)
            options["priority"] = 1 + max((record.priority for record in ahead), default=0)
            client.enqueue(options)
        self._store.notify_workers()

    def settle_files(self, id: str, stem: str) -> Record | None:
        """Keep a submission's files if they are those of the job with this id, else delete them.

        Return the job with this id, if there is one.
        """
        record = self.find(id)
        if record and record.ticket.stem == stem:
            self._store.mark_accepted(stem)
        else:
            self._store.delete(stem)
        return record

    def find(self, id: str) -> Record | None:
        return next(map(self._with_heartbeat, self._list(workflow_ids=[id])), None)

    def running(self, worker: str | None = None) -> list[Record]:
        """Return the jobs that are running on this worker, or by default on any."""
        return list(map(self._with_heartbeat, self._list(status="PENDING", executor_id=worker)))

    def depth(self) -> dict[str, int]:
        """Return the numbers of jobs that are "queued" and "running"."""
        statuses = [record.status for record in self._list(status=["ENQUEUED", "PENDING"])]
        return {"queued": statuses.count("queued"), "running": statuses.count("running")}

    def finished_before(self, nanoseconds: int, limit: int) -> list[Record]:
        return self._list(completed_before=to_datetime(nanoseconds).isoformat(), limit=limit)

    def page(self, owner: str, before: tuple[int, int], limit: int) -> list[Record]:
        """Return the owner's newest `limit` jobs whose position is less than `before`."""
        # DBOS sorts by the milliseconds alone, so its limit could cut a tie anywhere. The first
        # query only finds the span of time that the page covers, and the second reads all of it.
        end = before[0]
        older = self._list(user=owner, end_time=_timestamp(end - 1), sort_desc=True, limit=limit)
        start = min((record.position[0] for record in older), default=end)
        span = self._list(user=owner, start_time=_timestamp(start), end_time=_timestamp(end))
        span.sort(key=lambda record: record.position, reverse=True)
        page = [record for record in span if record.position < before][:limit]
        return list(map(self._with_heartbeat, page))

    def cancel(self, id: str) -> None:
        """Cancel a job unless it has ended. Its worker finds out at the next heartbeat."""
        with self._connected() as client:
            client.cancel_workflow(id)

    def drop_checkpoints_if_over(self, record: Record) -> None:
        """Remove the job's checkpoints if by now it has ended or been deleted."""
        latest = self.find(record.id)
        if latest is None or latest.ending:
            self._store.drop_checkpoints(record.ticket.stem, (latest or record).attempts)

    def excuse_attempt(self, record: Record) -> None:
        """Note that the job's present attempt does not count against its limit of tries."""
        change = {"handed_back": record.ticket.handed_back + 1}
        with self._connected() as client:
            client.update_workflow_attributes(record.id, change, merge=True)

    def delete(self, record: Record) -> None:
        """Remove a job. Its files go first, so that after a crash it can be deleted again."""
        if record.ending is None:
            self.cancel(record.id)
        # One more attempt may have begun since the record was read.
        self._store.delete(record.ticket.stem, record.attempts + 1)
        with self._connected() as client:
            client.delete_workflow(record.id)

    def _with_heartbeat(self, record: Record) -> Record:
        """Add the heartbeat of the latest attempt to the record, if the job has no result."""
        if record.status in ("running", "cancelled"):
            with self._connected() as client:
                event = client.get_event(record.id, HEARTBEAT_EVENT, timeout_seconds=0)
            if event and event["attempt"] == record.attempts:
                record.heartbeat = convert(event, Heartbeat)
        return record

    def _list(self, **filters: Any) -> list[Record]:
        with self._connected() as client:
            workflows = client.list_workflows(name=WORKFLOW, load_input=False, **filters)
        return list(map(Record.of, workflows))

    def _present_inode(self) -> int:
        if self._settings.database_url:
            return 0
        try:
            return self._store.sqlite.stat().st_ino
        except (FileNotFoundError, NotADirectoryError):
            raise sqlite3.DatabaseError("its file has been removed") from None

    @contextmanager
    def _connected(self) -> Iterator["DBOSClient"]:
        """Yield the client, and turn any failure of the database into `UnavailableError`."""
        from dbos import DBOSClient, DBOSPortableJSONSerializer

        from downslope.api.jobs.database import DATABASE_ERRORS, describe_failure, open_database

        try:
            with self._connecting:
                if self._client and self._present_inode() != self.inode:
                    logger.error(
                        "The job database has been replaced. Jobs that the new one lacks are lost."
                    )
                    self.close()
                if self._client is None:
                    self.url = open_database(self._settings, self._store)
                    self.inode = self._present_inode()
                    self._client = DBOSClient(
                        system_database_url=self.url,
                        system_database_pool_size=CONNECTIONS,
                        serializer=DBOSPortableJSONSerializer(),
                        application_name=APPLICATION,
                        retry_connection_errors=False,
                        lazy=True,
                    )
            yield self._client
        except DATABASE_ERRORS as error:
            if not self._down:
                logger.warning("The job database cannot be used. %s", describe_failure(error))
            self._down = True
            # SQLite reports a damaged file with the base class, and all else with a subclass.
            if type(getattr(error, "orig", error)) is sqlite3.DatabaseError:
                raise UnavailableError(
                    "The job database, queue/jobs.sqlite in DOWNSLOPE_DATA_DIR, has been removed "
                    "or damaged, and the accepted jobs with it. Restore the data directory from a "
                    "backup, or remove that file and restart to begin with no jobs.",
                    code="database_lost",
                ) from None
            raise database_down() from None
        self._down = False


def _timestamp(milliseconds: int) -> str:
    """Return the middle of this millisecond as text, so that DBOS rounds it down to the same."""
    return to_datetime(milliseconds * 10**6 + 500_000).isoformat()
