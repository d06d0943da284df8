"""Running requests off the event loop, a bounded number at a time, for only as long as their clients wait."""

import asyncio
import gc
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request, Response
from pydantic import BaseModel
from threadpoolctl import threadpool_limits

from downslope.api import bodies
from downslope.context import Context, Workspace
from downslope.errors import UnavailableError
from downslope.schemas.decoding import decode
from downslope.schemas.encoding import encode
from downslope.solvers.control import CancelledError, Control

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

_BUSY = "The service is busy with other requests. Try again after Retry-After seconds."

SWITCH_SECONDS = 0.0002


@contextmanager
def side_by_side() -> Iterator[None]:
    """Set the process up for several fits at once.

    BLAS's own threads would only fight over the cores. And the event loop gives up the interpreter lock at every
    read, so with the usual 5 ms wait to get it back from a busy thread, a few uploads would stall all other requests.
    """
    usual = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.freeze()  # A full collection would walk all that was imported, with everything else waiting.
    try:
        with threadpool_limits(1):
            yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(usual)


class Gate:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.settings = workspace.settings
        self._threads = ThreadPoolExecutor(self.settings.concurrency, "downslope")
        self._admitted = 0
        self._body_bytes = 0

    @contextmanager
    def admit(self) -> Iterator[None]:
        """Hold one of the places for requests that are arriving, waiting or running."""
        if self._admitted >= self.settings.concurrency + self.settings.max_waiting:
            raise UnavailableError(_BUSY)
        self._admitted += 1
        try:
            yield
        finally:
            self._admitted -= 1

    async def run(self, request: Request, work: Callable[[Context], T]) -> T:
        """Do the work on a thread. The body must have been read: what is received next is the client leaving."""
        control = Control()

        def start() -> T:
            control.deadline = time.monotonic() + self.settings.time_limit
            return work(Context(self.workspace, control, getattr(request.state, "owner", None), direct=True))

        queued = self._threads.submit(start)
        result, left = asyncio.wrap_future(queued), asyncio.ensure_future(_disconnection(request))
        either: set[asyncio.Future[Any]] = {result, left}
        try:
            await asyncio.wait(either, timeout=self.settings.max_wait_seconds, return_when=asyncio.FIRST_COMPLETED)
            if queued.cancel():
                raise CancelledError if left.done() else UnavailableError(_BUSY)
            if not result.done():
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            control.cancelled = left.done()
            return await result
        finally:
            control.cancelled = True
            left.cancel()
            result.cancel()

    async def with_json(self, request: Request, work: Callable[[bytearray, Context], T]) -> T:
        """Receive a JSON body and hand it, unparsed, to work on a thread."""
        bodies.require_json(request)
        settings, body, size = self.settings, bytearray(), 0
        with self.admit():
            try:
                remedy = "Upload large data as a file to /v1/datasets."
                async for chunk in bodies.receive(request, settings.max_body_bytes, settings.stall_seconds, remedy):
                    body += chunk
                    size, self._body_bytes = size + len(chunk), self._body_bytes + len(chunk)
                    if self._body_bytes > max(settings.max_body_bytes, settings.memory_budget_bytes // 4):
                        raise UnavailableError(_BUSY)
                return await self.run(request, lambda context: work(body, context))
            finally:
                self._body_bytes -= size

    async def answer(self, request: Request, model: type[M], work: Callable[[M, Context], BaseModel]) -> Response:
        """Parse, work and serialise, all on a thread."""
        reply = await self.with_json(request, lambda body, context: encode(work(decode(body, model), context)))
        return Response(reply, media_type="application/json")


async def _disconnection(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def _gate(request: Request) -> Gate:
    gate: Gate = request.app.state.gate
    return gate


TheGate = Annotated[Gate, Depends(_gate)]
