"""The application factory, and what an app does to its process while it is served."""

import gc
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

from anyio import to_thread
from fastapi import APIRouter, Depends, FastAPI
from fastapi_offline import FastAPIOffline
from threadpoolctl import threadpool_limits

from downslope import __version__
from downslope.api import keys, middleware, openapi, origins, playground, problems
from downslope.api.delivery import deliver
from downslope.api.jobs.async_service import AsyncJobs
from downslope.api.metrics import count_solved
from downslope.api.routes import checks, datasets, fits, health, jobs, listings, plots
from downslope.api.scheduler import Scheduler
from downslope.api.uploads import Receiver
from downslope.api.workspace import Workspace
from downslope.errors import ForbiddenError, UnauthorizedError
from downslope.settings import Settings

SWITCH_SECONDS = 0.0002
"""How long a busy thread may keep the interpreter lock. The event loop gives the lock up at every
read, so with Python's usual 5 ms a few uploads would stall all other requests."""


def create_app(settings: Settings | None = None) -> FastAPI:
    """Return the service as an ASGI app. By default its settings come from the environment."""
    settings = settings or Settings()
    app = FastAPIOffline(
        title="Downslope",
        summary="Gradient descent on linear models, with its history and its distance from the "
        "exact answer.",
        version=__version__,
        redoc_url=None,
        lifespan=_lifespan,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
    )
    workspace = Workspace(settings, on_solved=partial(count_solved, via="direct"))
    app.state.workspace = workspace
    app.state.scheduler = Scheduler(settings)
    app.state.jobs = AsyncJobs(workspace)
    app.state.receiver = Receiver(workspace)

    # No page can know a key unless its user gave it one, so with keys the origin does not matter.
    guard = keys.key_guard if settings.api_keys else origins.page_guard
    v1 = APIRouter(
        prefix="/v1",
        dependencies=[Depends(guard(settings))],
        responses=problems.documented(UnauthorizedError, ForbiddenError),
    )
    for routes in (fits, plots, checks, datasets, jobs, listings):
        v1.include_router(routes.router)
    for router in (v1, health.router, playground.router):
        app.include_router(router)

    problems.install(app)
    openapi.install(app)
    # A request passes through the last of these first.
    for handle in (deliver, middleware.compress, middleware.log):
        app.add_middleware(middleware.for_http, handle)
    app.add_middleware(origins.Cors, settings)
    app.add_middleware(middleware.for_http, partial(middleware.undo_proxy, settings.root_path))
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[dict[str, Settings]]:
    """Set the process up for several fits at once, and put everything back afterwards."""
    service: AsyncJobs = app.state.jobs
    service.resume()
    async with AsyncExitStack() as undo:
        undo.push_async_callback(to_thread.run_sync, service.close)
        undo.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(SWITCH_SECONDS)
        # A full collection would walk all that has been imported, while every request waits.
        gc.freeze()
        undo.callback(gc.unfreeze)
        undo.enter_context(threadpool_limits(1))  # BLAS's threads would only fight over the cores.

        # The lifespan ends only after the last request, so event streams must be ended sooner.
        def drain_first(server_handler: Callable[..., None], *arguments: Any) -> None:
            service.drain()
            server_handler(*arguments)

        for number in (signal.SIGINT, signal.SIGTERM):
            handler = signal.getsignal(number)
            if callable(handler) and threading.current_thread() is threading.main_thread():
                signal.signal(number, partial(drain_first, handler))
                undo.callback(signal.signal, number, handler)
        yield {"settings": app.state.workspace.settings}  # For `delivery.Connection`.
