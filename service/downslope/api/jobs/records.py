"""What the database holds about a job.

The structs are stored formats. Add fields with defaults, and change none.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct, convert

from downslope.control import Progress
from downslope.errors import Choice, DownslopeError, Fault, Fix, error_class
from downslope.schemas.jobs import Status

# DBOS runs a workflow only under the names and the version that it was queued with, so these
# never change.
APPLICATION = "downslope"
APPLICATION_VERSION = "1"
WORKFLOW = "job"
STEP = "run"
HEARTBEAT_EVENT = "beat"
QUEUE = "jobs-by-owner"
UNPARTITIONED_QUEUE = "jobs"
"""Versions up to 0.2.0 put their jobs in this queue, so workers still take jobs from it."""

_STATUSES: dict[str, Status] = {
    "ENQUEUED": "queued",
    "PENDING": "running",
    "SUCCESS": "succeeded",
    "CANCELLED": "cancelled",
}
_REVISIONS_PER_ATTEMPT = 10**9


class Ticket(Struct, frozen=True):
    """A job's description. DBOS stores it as the attributes of the workflow."""

    stem: str
    """The name that the job's files share."""
    kind: Literal["fit", "compare"]
    digest: str
    """A hash that tells whether a repeated idempotency key came with the same request."""
    accepted_ns: int
    handed_back: int = 0
    """The attempts that ended because a worker was stopped. They do not count against the job."""
    checksum: int | None = None
    """The checksum of the request's file. Jobs of version 0.1.0 have none."""
    retries: int = 0
    """The attempts that a worker began after a crash, without a trip through the queue."""


class Heartbeat(Struct, frozen=True):
    """The event that a running job keeps renewing, to show its progress and that it is alive."""

    attempt: int
    count: int
    """How many heartbeats this attempt has sent."""
    changes: int
    """How often `progress` has changed in this attempt."""
    progress: Progress | None


class Failure(Struct, frozen=True):
    """A `DownslopeError` in a form that can be stored."""

    status: int
    detail: str
    faults: tuple[Fault, ...] = ()
    code: str | None = None
    remedy: str = ""
    """The last part of `detail`, which says what to do."""
    fix: Fix | None = None
    choices: tuple[Choice, ...] = ()

    @classmethod
    def of(cls, error: DownslopeError) -> "Failure":
        """Copy the fields from the error's attributes of the same names."""
        return convert(error, cls, from_attributes=True)

    def error(self) -> DownslopeError:
        return error_class(self.status)(
            self.detail.removesuffix(self.remedy).rstrip(),
            code=self.code,
            remedy=self.remedy,
            fix=self.fix,
            choices=self.choices,
            faults=self.faults,
        )


class Ending(Struct, frozen=True):
    """How a job ended. DBOS stores it as the output of the workflow."""

    finished_ns: int
    progress: Progress | None = None
    failure: Failure | None = None
    attempt: int = 0
    """The attempt whose result counts."""
    checksums: tuple[int, int] | None = None
    """The checksums of the stored model and of the stored reply."""


_LOST = Failure(
    500, "The job could not be run; the worker's log has the cause. Post it again.", code="job_lost"
)


@dataclass
class Record:
    """All that the database knew about one job when it was asked."""

    id: str
    owner: str | None
    status: Status
    attempts: int
    """How often the job has been started. This is also the number of its latest attempt."""
    worker: str | None
    ticket: Ticket
    priority: int
    """Of one owner's waiting jobs, the one with the lowest priority starts first."""
    position: tuple[int, int]
    """A key that sorts jobs by age: the database's milliseconds, then our own nanoseconds.

    The second part breaks ties, which are common because an older SQLite counts whole seconds.
    """
    ending: Ending | None = None
    heartbeat: Heartbeat | None = None

    @classmethod
    def of(cls, workflow: Any) -> "Record":
        """Make a record from a `dbos.WorkflowStatus`."""
        ticket = convert(workflow.attributes, Ticket)
        record = cls(
            workflow.workflow_id,
            workflow.authenticated_user,
            _STATUSES.get(workflow.status, "failed"),
            (workflow.recovery_attempts or 0) + ticket.retries,
            workflow.executor_id,
            ticket,
            workflow.priority or 0,
            (workflow.created_at, ticket.accepted_ns),
        )
        finished_ns = max(ticket.accepted_ns, (workflow.completed_at or 0) * 10**6)
        match record.status:
            case "succeeded":  # The workflow did, but the fit inside it may have failed.
                record.ending = convert(workflow.output, Ending)
                if record.ending.failure:
                    record.status = "failed"
            case "failed":
                record.ending = Ending(finished_ns, failure=_LOST)
            case "cancelled":
                record.ending = Ending(finished_ns)
        return record

    @property
    def progress(self) -> Progress | None:
        """Return how far the job had come when it ended, or else at its latest heartbeat."""
        for source in (self.ending, self.heartbeat):
            if source and source.progress:
                return source.progress
        return None

    @property
    def result(self) -> tuple[str, int, tuple[int, int] | None]:
        """Return the arguments with which `JobStore` finds the model and the reply of a success."""
        assert self.ending
        return self.ticket.stem, self.ending.attempt, self.ending.checksums

    @property
    def revision(self) -> int:
        """Return a number that grows with every visible change, and is equal on all replicas."""
        after_attempt = self.attempts * _REVISIONS_PER_ATTEMPT
        if self.status == "queued":
            return after_attempt
        if self.ending:
            return after_attempt + _REVISIONS_PER_ATTEMPT
        started = after_attempt - _REVISIONS_PER_ATTEMPT + 1
        if self.heartbeat:
            return started + self.heartbeat.changes
        return started


def to_datetime(nanoseconds: int) -> datetime:
    return datetime.fromtimestamp(nanoseconds / 1e9, UTC)
