"""What belongs to the caller's API key, a page at a time."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from downslope.api.async_jobs import Jobs
from downslope.api.gate import TheGate
from downslope.api.job_replies import summarize
from downslope.api.keys import NamedOwner
from downslope.api.problems import documented
from downslope.api.store.ingestion import describe
from downslope.context import Context
from downslope.errors import ForbiddenError, InvalidInputError, UnavailableError
from downslope.schemas.encoding import encode
from downslope.schemas.jobs import DatasetPage, JobPage, Paging

router = APIRouter(responses=documented(ForbiddenError, UnavailableError))

YEAR_9000_MILLISECONDS = 221_845_392_000_000


@router.get("/datasets", response_model=DatasetPage, tags=["Data sets"])
async def list_datasets(
    request: Request, paging: Annotated[Paging, Query()], gate: TheGate, owner: NamedOwner
) -> Response:
    """The tables of this API key, in order of id. A service without keys lists nothing."""

    def read(context: Context) -> bytes:
        found = context.workspace.tables.page(owner, paging.after, paging.limit + 1)
        items = [describe(stored) for stored in found[: paging.limit]]
        return encode(
            DatasetPage(items=items, next=items[-1].id if len(found) > paging.limit else None)
        )

    return Response(await gate.run(request, read), media_type="application/json")


@router.get("/jobs", response_model=JobPage, tags=["Jobs"])
async def list_jobs(paging: Annotated[Paging, Query()], owner: NamedOwner, jobs: Jobs) -> Response:
    """The jobs of this API key, newest first and without their results. A service without keys lists nothing."""
    before = (int(paging.after[:16], 16), int(paging.after[16:], 16)) if paging.after else None
    if before and before[0] > YEAR_9000_MILLISECONDS:
        raise InvalidInputError(
            "The query parameter after is not from this list. Send the next of the page before.",
            code="unknown_page",
        )
    found = await jobs.call(jobs.service.queue.page, owner, before, paging.limit + 1)
    following = (
        "{:016x}{:016x}".format(*found[paging.limit - 1].position)
        if len(found) > paging.limit
        else None
    )
    page = JobPage(items=[summarize(record) for record in found[: paging.limit]], next=following)
    return Response(encode(page), media_type="application/json")
