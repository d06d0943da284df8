"""Jobs as the event loop sees them. The database has threads of its own, so that it can never hold up a direct fit."""

import asyncio
import time
import weakref
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Annotated, ParamSpec, TypeVar

from fastapi import Depends, Request

from downslope.api.jobs.embedded_worker import EmbeddedWorker
from downslope.api.jobs.queue import CONNECTIONS, database_down
from downslope.api.jobs.records import Record
from downslope.api.jobs.service import JobService
from downslope.api.store.shares import sharer, within_share
from downslope.context import Workspace
from downslope.errors import UnavailableError

P = ParamSpec("P")
T = TypeVar("T")

FASTEST_POLL_SECONDS, SLOWEST_POLL_SECONDS = 0.008, 0.25


class AsyncJobs:
    """Starts nothing until it is used, and needs no lifespan."""

    def __init__(self, workspace: Workspace) -> None:
        self._settings = workspace.settings
        self.service = JobService(workspace)
        self.embedded_worker = EmbeddedWorker(self._settings)
        self._threads = ThreadPoolExecutor(CONNECTIONS, "downslope-jobs")
        self._watchers: Counter[str | None] = Counter()
        self._stopping = False
        weakref.finalize(
            self, self.embedded_worker.drain
        )  # Without a lifespan, nobody calls `close`.

    def resume(self) -> None:
        """Start the worker now if jobs may be waiting from before."""
        if self._settings.database_url is not None or self.service.store.last_rung():
            self.embedded_worker.start()

    def drain(self) -> None:
        """End streams and waits. Their clients come back to another replica, or after the restart."""
        self._stopping = True
        self.embedded_worker.drain()

    def close(self) -> None:
        self.embedded_worker.stop()
        self.service.queue.close()
        self._stopping = False  # An app can be served again.

    async def call(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            async with asyncio.timeout(self._settings.max_wait_seconds):
                return await asyncio.wrap_future(self._threads.submit(work, *args, **kwargs))
        except TimeoutError:
            raise database_down() from None

    @contextmanager
    def watching(self, owner: str | None) -> Iterator[None]:
        """Hold one of the places for streams and waits, each of which polls the database."""
        free = self._settings.max_job_watchers - self._watchers.total()
        remedy = "Poll GET /v1/jobs/{id}, or try again shortly."
        if free <= 0:
            raise UnavailableError(
                f"Too many clients are watching jobs. {remedy}", code="too_many_watchers"
            )
        if sharer(owner, self._settings) and not within_share(self._watchers[owner] + 1, free - 1):
            raise UnavailableError(
                f"This API key has its share of open streams. {remedy}", code="share_used_up"
            )
        self._watchers[owner] += 1
        try:
            yield
        finally:
            self._watchers[owner] -= 1

    async def follow(self, record: Record) -> AsyncIterator[Record]:
        """The job's state, again and again until it ends. A database that is down only makes it stand still."""
        began = time.monotonic()
        yield record
        while record.ending is None and not self._stopping:
            await asyncio.sleep(
                min(SLOWEST_POLL_SECONDS, FASTEST_POLL_SECONDS + (time.monotonic() - began) / 20)
            )
            with suppress(UnavailableError):
                record = await self.call(self.service.get, record.id, record.owner)
            yield record

    async def wait(self, request: Request, record: Record, seconds: float) -> Record:
        """The job once it has ended, or as it is after this long. Waiting is a preference, and is never an error."""
        with suppress(TimeoutError, UnavailableError), self.watching(record.owner):
            async with asyncio.timeout(seconds):
                async for record in self.follow(record):  # noqa: B007, B020
                    if await request.is_disconnected():
                        break
        return record


async def _service(request: Request) -> AsyncJobs:
    service: AsyncJobs = request.app.state.jobs
    service.embedded_worker.start()
    return service


Jobs = Annotated[AsyncJobs, Depends(_service)]
