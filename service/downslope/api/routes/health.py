"""Probes for whoever runs the service."""

import asyncio
from contextlib import suppress

from anyio import to_thread
from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from downslope.api.jobs.async_service import AsyncJobs
from downslope.api.metrics import Scrape
from downslope.api.problems import documented
from downslope.errors import StorageFullError, UnavailableError

router = APIRouter(tags=["Operations"])

SCRAPE_SECONDS = 5
"""The longest wait for the database, which is well within the ten seconds that Prometheus waits."""


@router.get("/healthz")
async def healthz() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.get("/readyz", responses=documented(UnavailableError))
async def readyz(request: Request) -> dict[str, str]:
    """The data directory can be written, and the job database answers."""
    jobs: AsyncJobs = request.app.state.jobs
    disk = jobs.store.disk

    def probe() -> None:
        jobs.queue.check()
        with disk.reporting_failures(), disk.scratch() as file:
            file.write(b"ready")

    try:
        await jobs.call(probe)
    except StorageFullError as error:
        raise UnavailableError(error.detail, code=error.code) from None
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Report requests, fits, solve time and the depth of the queue to Prometheus."""
    jobs: AsyncJobs = request.app.state.jobs
    depth = None
    with suppress(UnavailableError, StorageFullError, TimeoutError):
        depth = await asyncio.wait_for(jobs.call(jobs.queue.depth), SCRAPE_SECONDS)
    text = await to_thread.run_sync(generate_latest, Scrape(depth))
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
