"""The state of all jobs, read and changed through a client of DBOS's database."""

import logging
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from msgspec import convert, to_builtins

from downslope.errors import UnavailableError
from downslope.jobs.records import APPLICATION, APPLICATION_VERSION, BEAT, QUEUE, WORKFLOW, Beat, Record, Ticket, moment
from downslope.settings import Settings
from downslope.store.jobs import JobStore

if TYPE_CHECKING:
    from dbos import DBOSClient, EnqueueOptions

logger = logging.getLogger("downslope")

POLLING_SECONDS = 0.25
CONNECTIONS = 4
DATABASE_DOWN = (
    "The job database cannot be reached. Accepted jobs are safe, and direct requests such as /v1/fit still work. "
    "Try again after Retry-After seconds."
)


class Queue:
    """Connects at its first use, since importing DBOS takes a second. It never waits for a database that is down."""

    def __init__(self, settings: Settings, store: JobStore) -> None:
        self._settings, self._store = settings, store
        self._client: DBOSClient | None = None
        self._connecting, self._admitting = threading.Lock(), threading.Lock()
        self._down = False
        self.url = ""
        """Known once connected."""

    def close(self) -> None:
        if self._client is not None:
            self._client.destroy()
            self._client = None

    def check(self) -> None:
        self._list(limit=1, status="PENDING")

    def open_queue(self) -> None:
        with self._connected() as client:
            concurrency = self._settings.job_concurrency
            client.register_queue(QUEUE, worker_concurrency=concurrency, polling_interval_sec=POLLING_SECONDS)

    def is_full(self) -> bool:
        return bool(self._list(status="ENQUEUED", offset=self._settings.max_queued_jobs - 1, limit=1))

    def enqueue(self, id: str, owner: str | None, ticket: Ticket) -> bool:
        """False if the queue is full. An id that is in use stays with the job that has it."""
        options: EnqueueOptions = {
            "workflow_name": WORKFLOW,
            "queue_name": QUEUE,
            "app_version": APPLICATION_VERSION,
            "workflow_id": id,
            "attributes": to_builtins(ticket),
        }
        if owner is not None:
            options["authenticated_user"] = owner
        with self._admitting, self._connected() as client:
            if self.is_full():
                return False
            client.enqueue(options)
        self._store.ring()
        return True

    def find(self, id: str) -> Record | None:
        return next((self._with_beat(record) for record in self._list(workflow_ids=[id])), None)

    def running(self, worker: str | None = None) -> list[Record]:
        return [self._with_beat(record) for record in self._list(status="PENDING", executor_id=worker)]

    def depth(self) -> dict[str, int]:
        statuses = [record.status for record in self._list(status=["ENQUEUED", "PENDING"])]
        return {status: statuses.count(status) for status in ("queued", "running")}

    def finished_before(self, nanoseconds: int, limit: int) -> list[Record]:
        return self._list(completed_before=moment(nanoseconds).isoformat(), limit=limit)

    def page(self, owner: str, before: tuple[int, int] | None, limit: int) -> list[Record]:
        """The owner's newest jobs before a position. DBOS orders by its first half alone, so ties are read whole."""

        def time(milliseconds: int) -> str:
            return moment(milliseconds * 10**6 + 500_000).isoformat()  # DBOS rounds down.

        def ties(milliseconds: int) -> list[Record]:
            return self._list(user=owner, start_time=time(milliseconds), end_time=time(milliseconds))

        older = self._list(user=owner, end_time=before and time(before[0] - 1), sort_desc=True, limit=limit)
        found = older + (ties(older[-1].position[0]) if older else []) + (ties(before[0]) if before else [])
        unique = {record.position: record for record in found if before is None or record.position < before}
        return [self._with_beat(unique[position]) for position in sorted(unique, reverse=True)[:limit]]

    def cancel(self, id: str) -> None:
        with self._connected() as client:
            client.cancel_workflow(id)

    def excuse(self, record: Record) -> None:
        """Keep the present attempt from counting against the job."""
        with self._connected() as client:
            client.update_workflow_attributes(record.id, {"handed_back": record.ticket.handed_back + 1}, merge=True)

    def delete(self, record: Record) -> None:
        """The files go before the row, so that a crash in between leaves a job that can be deleted again."""
        if record.ending is None:
            self.cancel(record.id)
        self._store.delete(record.ticket.stem, record.attempts + 1)  # Another may have begun since it was read.
        with self._connected() as client:
            client.delete_workflow(record.id)

    def _with_beat(self, record: Record) -> Record:
        if record.status not in ("running", "cancelled"):
            return record
        with self._connected() as client:
            beat: Beat | None = convert(client.get_event(record.id, BEAT, timeout_seconds=0), Beat | None)
        return replace(record, beat=beat) if beat and beat.attempt == record.attempts else record

    def _list(self, **filters: Any) -> list[Record]:
        with self._connected() as client:
            return [Record.of(row) for row in client.list_workflows(name=WORKFLOW, load_input=False, **filters)]

    @contextmanager
    def _connected(self) -> Iterator["DBOSClient"]:
        from dbos import DBOSClient, DBOSPortableJSONSerializer
        from dbos import error as dbos_errors
        from sqlalchemy.exc import SQLAlchemyError

        from downslope.jobs.database import describe_failure, open_database

        try:
            with self._connecting:
                if self._client is None:
                    self.url = open_database(self._settings, self._store)
                    self._client = DBOSClient(
                        system_database_url=self.url,
                        system_database_pool_size=CONNECTIONS,
                        serializer=DBOSPortableJSONSerializer(),
                        application_name=APPLICATION,
                        retry_connection_errors=False,
                        lazy=True,
                    )
            yield self._client
        except (SQLAlchemyError, dbos_errors.DBOSException, sqlite3.Error, OSError) as error:
            if not self._down:
                logger.warning("The job database cannot be used. %s", describe_failure(error))
            self._down = True
            raise UnavailableError(DATABASE_DOWN) from None
        self._down = False
