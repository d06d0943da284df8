"""What the database holds about a job. These are stored formats: add fields with defaults, and change none."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct, convert

from downslope.control import Progress
from downslope.errors import Choice, DownslopeError, Fault, Fix, error_class
from downslope.schemas.jobs import Status

# DBOS runs a workflow only under the names and the version that it was queued with, so these never change.
APPLICATION = "downslope"
APPLICATION_VERSION = "1"
QUEUE = "jobs"
WORKFLOW = "job"
STEP = "run"
BEAT = "beat"

BEAT_SECONDS = 0.25

_STATUSES: dict[str, Status] = {
    "ENQUEUED": "queued",
    "PENDING": "running",
    "CANCELLED": "cancelled",
}


class Ticket(Struct, frozen=True):
    """The attributes of the workflow."""

    stem: str
    kind: Literal["fit", "compare"]
    digest: str
    accepted_ns: int
    handed_back: int = 0
    """Attempts that a worker gave up because it was told to stop. They do not count against the job."""
    checksum: int | None = None
    """Of the request."""


class Beat(Struct, frozen=True):
    """The event that a running job renews, as its sign of life."""

    attempt: int
    count: int
    changes: int
    """How often `progress` has changed in this attempt."""
    progress: Progress | None
    saved: bool = False
    """Whether this attempt has stored a checkpoint."""


class Failure(Struct, frozen=True):
    status: int
    detail: str
    faults: tuple[Fault, ...] = ()
    code: str | None = None
    remedy: str = ""
    """The end of `detail`."""
    fix: Fix | None = None
    choices: tuple[Choice, ...] = ()

    @classmethod
    def of(cls, error: DownslopeError) -> "Failure":
        return cls(
            error.status,
            error.detail,
            error.faults,
            error.code,
            error.remedy,
            error.fix,
            error.choices,
        )

    def error(self) -> DownslopeError:
        reason = self.detail.removesuffix(self.remedy).rstrip()
        return error_class(self.status)(
            reason,
            code=self.code,
            remedy=self.remedy,
            fix=self.fix,
            choices=self.choices,
            faults=self.faults,
        )


class Ending(Struct, frozen=True):
    """The output of the workflow."""

    finished_ns: int
    progress: Progress | None = None
    failure: Failure | None = None
    attempt: int = 0
    """The one whose result counts."""
    checksums: tuple[int, int] | None = None
    """Of its model and of its reply."""


_LOST = Failure(
    500, "The job could not be run; the worker's log has the cause. Post it again.", code="job_lost"
)


@dataclass(frozen=True)
class Record:
    id: str
    owner: str | None
    status: Status
    attempts: int
    worker: str | None
    ticket: Ticket
    position: tuple[int, int]
    """Orders jobs by age: the database's clock, which counts whole seconds in older SQLite, and then our own."""
    ending: Ending | None
    beat: Beat | None = None

    @classmethod
    def of(cls, row: Any) -> "Record":
        """From a `WorkflowStatus` of DBOS."""
        ticket, status, ending = (
            convert(row.attributes, Ticket),
            _STATUSES.get(row.status, "failed"),
            None,
        )
        if row.status == "SUCCESS":
            ending = convert(row.output, Ending)
            status = "failed" if ending.failure else "succeeded"
        elif status in ("failed", "cancelled"):
            finished = max(ticket.accepted_ns, (row.completed_at or 0) * 10**6)
            ending = Ending(finished, failure=_LOST if status == "failed" else None)
        position = row.created_at, ticket.accepted_ns
        return cls(
            row.workflow_id,
            row.authenticated_user,
            status,
            row.recovery_attempts or 0,
            row.executor_id,
            ticket,
            position,
            ending,
        )

    @property
    def progress(self) -> Progress | None:
        return (self.ending and self.ending.progress) or (self.beat and self.beat.progress) or None

    @property
    def result(self) -> tuple[str, int, tuple[int, int] | None]:
        """How the store knows the result of a job that has succeeded."""
        ending = self.ending or Ending(0)
        return self.ticket.stem, ending.attempt, ending.checksums

    @property
    def revision(self) -> int:
        """Grows with every change that a client can see, and is the same whichever replica is asked."""
        span = 10**9
        if self.status == "running":
            return (self.attempts - 1) * span + 1 + (self.beat.changes if self.beat else 0)
        return (self.attempts + (self.status != "queued")) * span


def moment(nanoseconds: int) -> datetime:
    return datetime.fromtimestamp(nanoseconds / 1e9, UTC)
