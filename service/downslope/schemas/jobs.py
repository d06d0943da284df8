"""What the endpoints for jobs read and answer."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, RootModel

from downslope.schemas.base import Reply
from downslope.schemas.problems import Problem
from downslope.schemas.replies import CompareResponse, FitResponse
from downslope.schemas.tables import DatasetResponse

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class JobProgress(Reply):
    run: int
    """An index into `optimizers`, whose runs take turns. 0 for a single fit."""
    step: int
    """The steps that this run has taken."""
    max_steps: int
    """A stop rule may end the run sooner."""
    cost: float
    """The cost at this step."""
    relative_cost_gap: float
    """How much of the way to the closed form's cost is left."""


class JobSummary(Reply):
    id: str
    """Names the job in `/v1/jobs/{id}`."""
    kind: Literal["fit", "compare"]
    """`compare` if the request has `optimizers`."""
    status: Status
    """The last three are final."""
    attempts: int
    """How often a worker has taken the job."""
    created_at: datetime
    """When it was accepted."""
    finished_at: datetime | None
    """Null until it has ended."""
    progress: JobProgress | None
    """Null until the first steps are done."""
    error: Problem | None = None
    """Why the job failed."""


class FitJob(JobSummary):
    kind: Literal["fit"]
    """The request has one `optimizer`."""
    result: FitResponse | None = None
    """Once the job has succeeded: what `/v1/fit` answers to the same request."""


class CompareJob(JobSummary):
    kind: Literal["compare"]
    """The request has `optimizers`."""
    result: CompareResponse | None = None
    """Once the job has succeeded: what `/v1/compare` answers to the same request."""


class Job(RootModel[FitJob | CompareJob]):
    """A job, whose `kind` tells the type of its `result`."""

    root: Annotated[FitJob | CompareJob, Field(discriminator="kind")]


class StateEvent(Reply):
    id: str
    """Send it as `Last-Event-ID` to resume."""
    event: Literal["progress", "succeeded", "failed", "cancelled"]
    """All but `progress` end the stream."""
    data: Job
    """The whole job, as it is now."""


class GoneEvent(Reply):
    event: Literal["gone"]
    """The job was deleted, or its result cannot be read. This ends the stream."""
    data: Problem
    """Which of the two."""


class JobEvent(RootModel[StateEvent | GoneEvent]):
    """One server-sent event, once its `data` have been parsed as JSON."""

    root: Annotated[StateEvent | GoneEvent, Field(discriminator="event")]


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    limit: Annotated[int, Field(ge=1, le=200)] = 50
    """The most items on a page."""
    after: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")] | None = None
    """The `next` of the page before."""


class Page(Reply):
    next: str | None
    """Send this as `after` to get the next page. Null on the last."""


class JobPage(Page):
    items: list[JobSummary]
    """Newest first, without their results."""


class DatasetPage(Page):
    items: list[DatasetResponse]
    """In order of id."""
