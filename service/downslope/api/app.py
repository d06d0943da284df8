"""The application factory."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from anyio import to_thread
from fastapi import APIRouter, Depends, FastAPI
from fastapi_offline import FastAPIOffline

from downslope.api import keys, openapi, playground, problems
from downslope.api.async_jobs import AsyncJobs
from downslope.api.compression import Compression
from downslope.api.delivery import Delivery, reader_patience
from downslope.api.gate import Gate, side_by_side
from downslope.api.metrics import count_solved
from downslope.api.origins import Cors, page_guard
from downslope.api.proxy import Forwarded
from downslope.api.request_log import RequestLog
from downslope.api.routes import checks, datasets, fits, health, jobs, listings, plots
from downslope.api.shutdown import on_stop_signal
from downslope.api.uploads import Receiver
from downslope.context import Workspace
from downslope.errors import ForbiddenError, UnauthorizedError
from downslope.settings import Settings


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[dict[str, float]]:
    service: AsyncJobs = app.state.jobs
    service.resume()
    try:
        with side_by_side(), on_stop_signal(service.drain):
            yield {"reader_patience": reader_patience(app.state.gate.settings)}
    finally:
        await to_thread.run_sync(service.close)


def create_app(settings: Settings | None = None) -> FastAPI:
    settings = settings or Settings()
    app = FastAPIOffline(
        title="Downslope",
        summary="Gradient descent on linear models, with its history and its distance from the exact answer.",
        version=version("downslope"),
        redoc_url=None,
        lifespan=_lifespan,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.gate = Gate(
        Workspace(settings, on_solved=lambda solved: count_solved(solved, "direct"))
    )
    app.state.jobs = AsyncJobs(app.state.gate.workspace)
    app.state.receiver = Receiver(app.state.gate.workspace)

    # No page can know a key unless its user gave it one, so with keys the origin does not matter.
    guard = keys.key_guard(settings.api_keys) if settings.api_keys else page_guard(settings)
    v1 = APIRouter(
        prefix="/v1",
        dependencies=[Depends(guard)],
        responses=problems.documented(UnauthorizedError, ForbiddenError),
    )
    v1.include_router(fits.router)
    v1.include_router(plots.router)
    v1.include_router(checks.router)
    v1.include_router(datasets.router)
    v1.include_router(jobs.router)
    v1.include_router(listings.router)
    app.include_router(v1)
    app.include_router(health.router)
    app.include_router(playground.router)

    problems.install(app)
    openapi.install(app)
    app.add_middleware(Delivery, scheduler=app.state.gate.scheduler)
    app.add_middleware(Compression)
    app.add_middleware(RequestLog)
    app.add_middleware(Cors, settings=settings)
    app.add_middleware(Forwarded, root_path=settings.root_path)
    return app
