"""Jobs as the event loop sees them.

Calls to the database run on threads of their own, so that they can never hold up a direct fit.
"""

import asyncio
import time
import weakref
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Annotated, TypeVar, TypeVarTuple

from fastapi import Depends, Request

from downslope.api.jobs.embedded_worker import EmbeddedWorker
from downslope.api.jobs.queue import CONNECTIONS, database_down
from downslope.api.jobs.records import Record
from downslope.api.jobs.service import JobService
from downslope.api.store.shares import Capacity
from downslope.api.workspace import Workspace
from downslope.errors import UnavailableError

Arguments = TypeVarTuple("Arguments")
T = TypeVar("T")

# The pause between two looks at a job grows from the first to the second of these, by a twentieth
# of the time waited so far.
FASTEST_POLL_SECONDS = 0.008
SLOWEST_POLL_SECONDS = 0.25


class AsyncJobs(JobService):
    """An app's job service, with its worker. Pass the inherited, blocking methods to `call`.

    It starts nothing until it is used, so an app needs no lifespan.
    """

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._settings = workspace.settings
        self.embedded_worker = EmbeddedWorker(self._settings)
        self._threads = ThreadPoolExecutor(CONNECTIONS, "downslope-jobs")
        self._watchers: Counter[str | None] = Counter()
        self._watcher_places = Capacity(
            self._settings,
            self._settings.max_job_watchers,
            unit="streams",
            problem="Too many clients are watching jobs",
            code="too_many_watchers",
            remedy="Poll GET /v1/jobs/{id}, or try again shortly.",
        )
        self._stopping = False
        # Without a lifespan, nobody may call `close`.
        weakref.finalize(self, self.embedded_worker.drain)

    def resume(self) -> None:
        """Start the worker now if jobs may be waiting from before."""
        if self._settings.database_url or self.store.last_notified():
            self.embedded_worker.start()

    def drain(self) -> None:
        """End streams and waits, whose clients will connect again, and let the worker finish."""
        self._stopping = True
        self.embedded_worker.drain()

    def close(self) -> None:
        """Stop the worker and disconnect from the database. The app can then be served again."""
        self.embedded_worker.stop()
        self.queue.close()
        self._stopping = False

    async def call(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        """Run a function that blocks on the database. If it takes too long, that counts as down."""
        future = asyncio.wrap_future(self._threads.submit(function, *arguments))
        try:
            # In Python 3.11, `asyncio.wait_for` loses a cancellation that comes with the result.
            async with asyncio.timeout(self._settings.max_wait_seconds):
                return await future
        except TimeoutError:
            raise database_down() from None

    @contextmanager
    def watching(self, owner: str | None) -> Iterator[None]:
        """Hold one of the places for streams and waits, which are limited because each polls."""
        self._watcher_places.check(self._watchers.total(), lambda: self._watchers[owner])
        self._watchers[owner] += 1
        try:
            yield
        finally:
            self._watchers[owner] -= 1

    async def follow(self, record: Record) -> AsyncIterator[Record]:
        """Yield the job's state again and again until it ends. In an outage it stays the same."""
        began = time.monotonic()
        yield record
        while record.ending is None and not self._stopping:
            pause = FASTEST_POLL_SECONDS + (time.monotonic() - began) / 20
            await asyncio.sleep(min(pause, SLOWEST_POLL_SECONDS))
            with suppress(UnavailableError):
                record = await self.call(self.get, record.id, record.owner)
            yield record

    async def wait(self, request: Request, record: Record, seconds: float) -> Record:
        """Return the job once it has ended, or as it is after this long or if it cannot wait."""
        if not seconds:
            return record
        with suppress(TimeoutError, UnavailableError), self.watching(record.owner):
            async with asyncio.timeout(seconds):
                async for record in self.follow(record):  # noqa: B007, B020
                    if await request.is_disconnected():
                        break
        return record


async def _jobs_with_worker(request: Request) -> AsyncJobs:
    jobs: AsyncJobs = request.app.state.jobs
    jobs.embedded_worker.start()
    return jobs


Jobs = Annotated[AsyncJobs, Depends(_jobs_with_worker)]
