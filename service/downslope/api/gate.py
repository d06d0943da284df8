"""Running requests off the event loop, in their turn, for only as long as their clients wait."""

import asyncio
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Annotated, BinaryIO, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from starlette.types import Receive, Scope, Send
from threadpoolctl import threadpool_limits

from downslope.api import bodies
from downslope.api.delivery import SLICE_BYTES
from downslope.api.scheduler import Admission, Scheduler
from downslope.context import Context, Workspace
from downslope.control import CancelledError
from downslope.schemas.decoding import decode
from downslope.schemas.encoding import encode

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

SWITCH_SECONDS = 0.0002
FILE_BYTES_PER_LIMIT = 2**23
"""A file gets the time limit once for this many of its bytes, since no job can read it instead."""
TAKEN_BY_JOBS = ("fit", "compare")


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
        self.scheduler = Scheduler(self.settings)

    def admit(self, request: Request) -> Admission:
        """The request's admission, which `Delivery` closes once the reply is sent."""
        if "admission" not in request.scope:
            owner, route = getattr(request.state, "owner", None), request.scope["route"].name
            request.scope["admission"] = self.scheduler.admit(
                owner, could_be_job=route in TAKEN_BY_JOBS
            )
        admission: Admission = request.scope["admission"]
        return admission

    async def run(self, request: Request, work: Callable[[Context], T], file_bytes: int = 0) -> T:
        """Do the work on a thread. The body must have been read: what is received next is the client leaving."""
        admission = self.admit(request)
        context = Context(self.workspace, admission.owner, direct=True)
        watching = asyncio.ensure_future(_cancel_on_leaving(request, admission))
        try:
            await admission.queue(
                self.settings.time_limit * max(1, file_bytes / FILE_BYTES_PER_LIMIT)
            )
            # The scheduler bounds the threads, so this limiter need not.
            result = await to_thread.run_sync(
                admission.work, lambda: work(context), limiter=CapacityLimiter(1)
            )
            admission.close(keeping=len(result) if isinstance(result, bytes) else 0)
            return result
        except Exception as error:
            raise admission.refusal or error from None
        finally:
            watching.cancel()

    async def with_json(self, request: Request, work: Callable[[bytearray, Context], T]) -> T:
        """Receive a JSON body and hand it, unparsed, to work on a thread."""
        bodies.require_json(request)
        settings, admission, body = self.settings, self.admit(request), bytearray()
        remedy = "Upload large data as a file to /v1/datasets."
        async for chunk in bodies.receive(
            request, settings.max_body_bytes, settings.stall_seconds, remedy
        ):
            admission.take(len(chunk))
            body += chunk
        return await self.run(request, lambda context: work(body, context))

    async def answer(
        self, request: Request, model: type[M], work: Callable[[M, Context], BaseModel]
    ) -> Response:
        """Parse, work and serialise, all on a thread."""

        def task(body: bytearray, context: Context) -> bytes:
            return encode(work(decode(body, model), context))

        reply = await self.with_json(request, task)
        return Response(reply, media_type="application/json")

    async def answer_or_csv(
        self,
        request: Request,
        model: type[M],
        work: Callable[[M, Context], BaseModel],
        csv: Callable[[M, Context, BinaryIO], None],
    ) -> Response:
        """CSV goes to those who name it first in Accept. It waits in a scratch file, so that it takes no memory, a slow
        reader holds no core, and a failure halfway is still an error."""
        if not request.headers.get("accept", "").lower().startswith("text/csv"):
            return await self.answer(request, model, work)

        def task(body: bytearray, context: Context) -> BinaryIO:
            disk = self.workspace.tables.disk
            with ExitStack() as on_failure, disk.reporting_failures():
                csv(decode(body, model), context, file := on_failure.enter_context(disk.scratch()))
                file.flush()
                on_failure.pop_all()
            return file

        return _Spooled(await self.with_json(request, task), "text/csv")


class _Spooled(StreamingResponse):
    """Sends a file that has just been written, and closes it."""

    def __init__(self, file: BinaryIO, media_type: str) -> None:
        self._file, length = file, str(file.tell())
        file.seek(0)
        super().__init__(
            iter(partial(file.read, SLICE_BYTES), b""), 200, {"content-length": length}, media_type
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._file:
            await super().__call__(scope, receive, send)


async def _cancel_on_leaving(request: Request, admission: Admission) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    admission.stop(CancelledError())


async def _gate(request: Request) -> Gate:
    gate: Gate = request.app.state.gate
    return gate


TheGate = Annotated[Gate, Depends(_gate)]
