"""Probes for whoever runs the service."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from anyio import to_thread
from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from downslope.api.async_jobs import AsyncJobs
from downslope.api.metrics import exposition
from downslope.api.problems import documented
from downslope.errors import StorageFullError, UnavailableError

router = APIRouter(tags=["Operations"])

#: Well within the ten seconds that Prometheus waits.
SCRAPE_SECONDS = 5


@router.get("/healthz")
async def healthz() -> dict[str, str]:
    """The process is alive."""
    return {"status": "ok"}


@router.get("/readyz", responses=documented(UnavailableError))
async def readyz(request: Request) -> dict[str, str]:
    """The data directory can be written, and the job database answers."""
    jobs: AsyncJobs = request.app.state.jobs

    def probe() -> None:
        disk = jobs.service.store.disk
        try:
            jobs.service.queue.check()
            with disk.reporting_failures(), disk.scratch() as file:
                file.write(b"ready")
        except StorageFullError as error:
            raise UnavailableError(error.detail, code=error.code) from None

    await jobs.call(probe)
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Requests, fits, solve time and the depth of the queue, for Prometheus."""
    jobs: AsyncJobs = request.app.state.jobs
    depth: Mapping[str, int] | None = None
    with suppress(UnavailableError, StorageFullError, TimeoutError):
        depth = await asyncio.wait_for(jobs.call(jobs.service.queue.depth), SCRAPE_SECONDS)
    return Response(
        await to_thread.run_sync(exposition, depth), media_type=CONTENT_TYPE_PLAIN_0_0_4
    )
