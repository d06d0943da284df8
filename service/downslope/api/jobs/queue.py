"""The state of all jobs, read and changed through a client of DBOS's database."""

import logging
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from msgspec import convert, to_builtins

from downslope.api.jobs.records import (
    APPLICATION,
    APPLICATION_VERSION,
    BEAT,
    QUEUE,
    WORKFLOW,
    Beat,
    Record,
    Ticket,
    moment,
)
from downslope.api.jobs.turns import Place, Swap, next_priority
from downslope.api.store.jobs import JobStore
from downslope.api.store.shares import sharer, within_share
from downslope.errors import UnavailableError
from downslope.settings import Settings

if TYPE_CHECKING:
    from dbos import DBOSClient, EnqueueOptions
    from sqlalchemy import Engine

logger = logging.getLogger("downslope")

POLLING_SECONDS = 0.25
CONNECTIONS = 4
_DOWN = (
    "The job database cannot be reached. Accepted jobs are safe, and direct requests such as /v1/fit still work. "
    "Try again after Retry-After seconds."
)
_LOST = (
    "The job database, queue/jobs.sqlite in DOWNSLOPE_DATA_DIR, has been removed or damaged, and the accepted jobs "
    "with it. Restore the data directory from a backup, or remove that file and restart to begin with no jobs."
)
_UNDER_WAY = f"queue_name = '{QUEUE}' AND status IN ('ENQUEUED', 'PENDING')"


def database_down() -> UnavailableError:
    return UnavailableError(_DOWN, code="database_down")


class Queue:
    """Connects at its first use, since importing DBOS takes a second. It never waits for a database that is down."""

    def __init__(self, settings: Settings, store: JobStore) -> None:
        self._settings, self._store = settings, store
        self._client: DBOSClient | None = None
        self._engine: Engine
        self._connecting, self._admitting = threading.Lock(), threading.Lock()
        self._down = False
        self.url = ""
        """Known once connected."""
        self.inode = 0
        """Of SQLite's file. An open connection would go on using one that has been removed or replaced."""

    def close(self) -> None:
        if self._client is not None:
            self._client.destroy()
            self._engine.dispose()
            self._client = None

    def check(self) -> None:
        self._list(limit=1, status="PENDING")

    def open_queue(self) -> None:
        with self._connected() as client:
            concurrency = self._settings.job_concurrency
            client.register_queue(
                QUEUE, worker_concurrency=concurrency, polling_interval_sec=POLLING_SECONDS
            )

    def line(self) -> list[Place]:
        columns = (
            "workflow_uuid, authenticated_user, status = 'PENDING', priority, recovery_attempts"
        )
        rows = self._sql(
            f"SELECT {columns} FROM {{jobs}} WHERE {_UNDER_WAY} ORDER BY priority, created_at"
        )
        return [Place(*row) for row in rows]

    def check_room(self, owner: str | None) -> list[Place]:
        """Returns the line."""
        line = self.line()
        waiting = [place.owner for place in line if not place.running]
        free, own = self._settings.max_queued_jobs - len(waiting), waiting.count(owner)
        remedy = "Try again after Retry-After seconds, cancel jobs that are no longer needed, or add workers."
        if free <= 0:
            raise UnavailableError(
                f"The queue is full, with {len(waiting):,} jobs waiting. {remedy}",
                code="queue_full",
            )
        if sharer(owner, self._settings) and not within_share(own + 1, free - 1):
            reason = f"This API key has {own:,} jobs waiting, and the rest of the queue is kept for other keys."
            raise UnavailableError(f"{reason} {remedy}", code="share_used_up")
        return line

    def enqueue(self, id: str, owner: str | None, ticket: Ticket) -> None:
        """An id that is in use stays with the job that has it."""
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
            options["priority"] = next_priority(self.check_room(owner), owner)
            client.enqueue(options)
        self._store.ring()

    def find(self, id: str) -> Record | None:
        return next((self._with_beat(record) for record in self._list(workflow_ids=[id])), None)

    def running(self, worker: str | None = None) -> list[Record]:
        return [
            self._with_beat(record) for record in self._list(status="PENDING", executor_id=worker)
        ]

    def depth(self) -> dict[str, int]:
        running = [place.running for place in self.line()]
        return {"queued": running.count(False), "running": running.count(True)}

    def finished_before(self, nanoseconds: int, limit: int) -> list[Record]:
        return self._list(completed_before=moment(nanoseconds).isoformat(), limit=limit)

    def page(self, owner: str, before: tuple[int, int] | None, limit: int) -> list[Record]:
        """The owner's newest jobs before a position. DBOS orders by its first half alone, so ties are read whole."""

        def time(milliseconds: int) -> str:
            return moment(milliseconds * 10**6 + 500_000).isoformat()  # DBOS rounds down.

        def ties(milliseconds: int) -> list[Record]:
            return self._list(
                user=owner, start_time=time(milliseconds), end_time=time(milliseconds)
            )

        older = self._list(
            user=owner, end_time=before and time(before[0] - 1), sort_desc=True, limit=limit
        )
        found = (
            older
            + (ties(older[-1].position[0]) if older else [])
            + (ties(before[0]) if before else [])
        )
        unique = {
            record.position: record
            for record in found
            if before is None or record.position < before
        }
        return [
            self._with_beat(unique[position]) for position in sorted(unique, reverse=True)[:limit]
        ]

    def cancel(self, id: str) -> None:
        with self._connected() as client:
            client.cancel_workflow(id)

    def tidy(self, record: Record) -> None:
        """Remove the job's checkpoints if it has ended, or been deleted."""
        now = self.find(record.id)
        if now is None or now.ending is not None:
            self._store.drop_checkpoints(record.ticket.stem, (now or record).attempts)

    def try_again(self, record: Record) -> None:
        """Put a running job back in the queue, unless this attempt is over. Its worker finds out at the next beat."""
        self._sql(
            "UPDATE {jobs} SET status = 'ENQUEUED', owner_xid = NULL, started_at_epoch_ms = NULL "
            "WHERE workflow_uuid = :id AND status = 'PENDING' AND recovery_attempts = :attempts",
            id=record.id,
            attempts=record.attempts,
        )
        self._store.ring()

    def hand_back(self, record: Record) -> None:
        """The same, but the attempt does not count against the job."""
        with self._connected() as client:
            client.update_workflow_attributes(
                record.id, {"handed_back": record.ticket.handed_back + 1}, merge=True
            )
        self.try_again(record)

    def swap(self, swap: Swap) -> None:
        theirs = f"{_UNDER_WAY} AND coalesce(authenticated_user, '') = :owner"
        update = "UPDATE {jobs} SET priority ="
        self._sql(
            f"{update} priority + :rounds WHERE {theirs}",
            owner=swap.running.owner or "",
            rounds=swap.rounds,
        )
        self._sql(
            f"{update} :front WHERE workflow_uuid = :id", id=swap.waiting.id, front=swap.front
        )
        self.hand_back(swap.running)

    def delete(self, record: Record) -> None:
        """The files go before the row, so that a crash in between leaves a job that can be deleted again."""
        if record.ending is None:
            self.cancel(record.id)
        self._store.delete(
            record.ticket.stem, record.attempts + 1
        )  # Another may have begun since it was read.
        with self._connected() as client:
            client.delete_workflow(record.id)

    def _with_beat(self, record: Record) -> Record:
        if record.status not in ("running", "cancelled"):
            return record
        with self._connected() as client:
            beat: Beat | None = convert(
                client.get_event(record.id, BEAT, timeout_seconds=0), Beat | None
            )
        return replace(record, beat=beat) if beat and beat.attempt == record.attempts else record

    def _list(self, **filters: Any) -> list[Record]:
        with self._connected() as client:
            return [
                Record.of(row)
                for row in client.list_workflows(name=WORKFLOW, load_input=False, **filters)
            ]

    def _sql(self, statement: str, **values: object) -> list[Any]:
        """For what DBOS has no call: a light view of the whole line, a change of priority, and requeueing one job."""
        from sqlalchemy import text

        table = "workflow_status" if self._settings.database_url is None else "dbos.workflow_status"
        with self._connected(), self._engine.begin() as connection:
            result = connection.execute(text(statement.format(jobs=table)), values)
            return list(result) if result.returns_rows else []

    def _present_inode(self) -> int:
        try:
            return self._store.sqlite.stat().st_ino if self._settings.database_url is None else 0
        except (FileNotFoundError, NotADirectoryError):
            raise sqlite3.DatabaseError("its file has been removed") from None

    @contextmanager
    def _connected(self) -> Iterator["DBOSClient"]:
        from dbos import DBOSClient, DBOSPortableJSONSerializer
        from dbos import error as dbos_errors
        from sqlalchemy import create_engine
        from sqlalchemy.exc import SQLAlchemyError

        from downslope.api.jobs.database import describe_failure, open_database

        try:
            with self._connecting:
                if self._client is not None and self._present_inode() != self.inode:
                    logger.error(
                        "The job database has been replaced. Jobs that the new one lacks are lost."
                    )
                    self.close()
                if self._client is None:
                    self.url, self.inode = (
                        open_database(self._settings, self._store),
                        self._present_inode(),
                    )
                    self._engine = create_engine(
                        self.url, pool_size=1, max_overflow=0, pool_pre_ping=True
                    )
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
            # SQLite reports a damaged file with the base class, and all else with one of its subclasses.
            lost = type(getattr(error, "orig", error)) is sqlite3.DatabaseError
            raise (
                UnavailableError(_LOST, code="database_lost") if lost else database_down()
            ) from None
        self._down = False
