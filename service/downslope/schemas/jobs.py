"""What the endpoints for jobs read and answer."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, RootModel

from downslope.schemas.base import Reply, matching
from downslope.schemas.problems import Problem
from downslope.schemas.replies import CompareResponse, FitResponse
from downslope.schemas.tables import DatasetResponse

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class JobProgress(Reply):
    run: int
    """The run that is reported, as an index into `optimizers`. It is 0 for a single fit."""
    step: int
    """The steps that this run has taken."""
    max_steps: int
    """The most steps that this run will take. A stop rule may end it sooner."""
    cost: float
    """The cost at this step."""
    relative_cost_gap: float
    """The run's cost above the optimum's, without units. It has converged at 1e-6."""


class JobSummary(Reply):
    id: str
    """The job's name in `/v1/jobs/{id}`."""
    kind: Literal["fit", "compare"]
    """`compare` if the request has `optimizers`, and otherwise `fit`."""
    status: Status
    """The job's state. `succeeded`, `failed` and `cancelled` are final."""
    attempts: int
    """How often a worker has taken the job."""
    created_at: datetime
    """When the job was accepted."""
    finished_at: datetime | None
    """When the job ended, or null until then."""
    progress: JobProgress | None
    """How far the job has come, or null until its first steps are done."""
    error: Problem | None = None
    """Why the job failed."""


class FitJob(JobSummary):
    kind: Literal["fit"]
    """The request has one `optimizer`."""
    result: FitResponse | None = None
    """What `/v1/fit` answers to the same request, once the job has succeeded."""


class CompareJob(JobSummary):
    kind: Literal["compare"]
    """The request has `optimizers`."""
    result: CompareResponse | None = None
    """What `/v1/compare` answers to the same request, once the job has succeeded."""


class Job(RootModel[FitJob | CompareJob]):
    """A job, whose `kind` tells the type of its `result`."""

    root: Annotated[FitJob | CompareJob, Field(discriminator="kind")]


class StateEvent(Reply):
    id: str
    """The event's id. Send it as `Last-Event-ID` to resume the stream."""
    event: Literal["progress", "succeeded", "failed", "cancelled"]
    """What has happened. Every event but `progress` ends the stream."""
    data: Job
    """The whole job, as it is now."""


class GoneEvent(Reply):
    event: Literal["gone"]
    """The job was deleted, or its result cannot be read. This ends the stream."""
    data: Problem
    """The error, which says whether the job was deleted or its result is unreadable."""


class JobEvent(RootModel[StateEvent | GoneEvent]):
    """One server-sent event, once its `data` have been parsed as JSON."""

    root: Annotated[StateEvent | GoneEvent, Field(discriminator="event")]


_Cursor = Annotated[str, matching(r"^[0-9a-f]{32}$", 'Give the "next" of the page before')]


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    limit: Annotated[int, Field(ge=1, le=200)] = 50
    """The most items on a page."""
    after: _Cursor | None = None
    """Where the page starts: the `next` of the page before."""


class Page(Reply):
    next: str | None
    """Send this as `after` to get the next page. It is null on the last page."""


class JobPage(Page):
    items: list[JobSummary]
    """The jobs, newest first and without their results."""


class DatasetPage(Page):
    items: list[DatasetResponse]
    """The uploaded tables, in order of id."""
