"""What belongs to the caller's API key, a page at a time."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from downslope.api.gate import JSON, TheGate
from downslope.api.jobs.async_service import Jobs
from downslope.api.jobs.replies import summarize
from downslope.api.keys import NamedOwner
from downslope.api.problems import documented
from downslope.api.routes.datasets import describe
from downslope.errors import InvalidInputError, UnavailableError
from downslope.fitting.context import Context
from downslope.schemas.encoding import encode
from downslope.schemas.jobs import DatasetPage, JobPage, Paging

router = APIRouter(responses=documented(UnavailableError))

PagingQuery = Annotated[Paging, Query()]
LAST_POSITION = (221_845_392_000_000, 0)
"""The position of a job from the year 9000, where a list that begins with the newest begins."""


@router.get("/datasets", response_model=DatasetPage, tags=["Data sets"])
async def list_datasets(paging: PagingQuery, gate: TheGate, owner: NamedOwner) -> Response:
    """List the tables of this API key, in order of id. A service without keys lists nothing."""

    def read(context: Context) -> bytes:
        found = gate.workspace.tables.page(owner, paging.after, paging.limit + 1)
        page = DatasetPage(items=list(map(describe, found[: paging.limit])), next=None)
        if len(found) > paging.limit:
            page.next = page.items[-1].id
        return encode(page)

    return Response(await gate.run(read), media_type=JSON)


@router.get("/jobs", response_model=JobPage, tags=["Jobs"])
async def list_jobs(paging: PagingQuery, owner: NamedOwner, jobs: Jobs) -> Response:
    """List the jobs of this API key, newest first and without their results.

    A service without keys lists nothing.
    """
    before = LAST_POSITION
    if paging.after:  # It is the two numbers of a position, in 16 hexadecimal digits each.
        before = divmod(int(paging.after, 16), 16**16)
    if before > LAST_POSITION:
        raise InvalidInputError(
            "The query parameter after is not from this list. Send the next of the page before.",
            code="unknown_page",
        )
    found = await jobs.call(jobs.queue.page, owner, before, paging.limit + 1)
    page = JobPage(items=list(map(summarize, found[: paging.limit])), next=None)
    if len(found) > paging.limit:
        page.next = "{:016x}{:016x}".format(*found[-2].position)
    return Response(encode(page), media_type=JSON)
