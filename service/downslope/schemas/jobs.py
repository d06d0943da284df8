"""What the endpoints for jobs read and answer."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from downslope.schemas.base import Reply, Vector
from downslope.schemas.problems import Problem
from downslope.schemas.replies import CompareResponse, FitResponse
from downslope.schemas.tables import DatasetResponse

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class JobProgress(Reply):
    run: int
    """An index into `optimizers`, whose runs take turns. 0 for a single fit."""
    step: int
    max_steps: int
    """A stop rule may end the run sooner."""
    cost: float
    relative_cost_gap: float


class JobSummary(Reply):
    id: str
    kind: Literal["fit", "compare"]
    status: Status
    attempts: int
    """How often a worker has taken the job. Each attempt starts from step 0."""
    created_at: datetime
    finished_at: datetime | None
    progress: JobProgress | None
    """Null until the first steps are done."""
    error: Problem | None = None
    """Why the job failed."""


class Job(JobSummary):
    result: FitResponse | CompareResponse | None = None
    """Once the job has succeeded: what `/v1/fit` or `/v1/compare` answers to the same request."""


class RunPredictions(Reply):
    label: str
    optimizer: Vector


class JobPredictions(Reply):
    closed_form: Vector
    optimizer: Vector | None = None
    """For a fit."""
    runs: list[RunPredictions] | None = None
    """For a comparison, in the order of its request."""


class Paging(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    limit: Annotated[int, Field(ge=1, le=200)] = 50
    after: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")] | None = None
    """The `next` of the page before."""


class Page(Reply):
    next: str | None
    """Send this as `after` to get the next page. Null on the last."""


class JobPage(Page):
    items: list[JobSummary]


class DatasetPage(Page):
    items: list[DatasetResponse]
