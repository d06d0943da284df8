"""Running a route's work off the event loop, in its turn, for only as long as its client waits."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Annotated, BinaryIO, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel
from starlette.types import Receive, Scope, Send

from downslope.api import bodies
from downslope.api.delivery import SLICE_BYTES, admit
from downslope.api.workspace import Workspace
from downslope.control import CancelledError
from downslope.fitting.context import Context
from downslope.schemas.decoding import decode
from downslope.schemas.encoding import encode

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

JSON = "application/json"
FILE_BYTES_PER_LIMIT = 2**23
"""An upload gets the time limit once for each this many bytes, since no job can read it instead."""


class Gate:
    """Runs the work of one request under the app's scheduler. A route gets it as `TheGate`."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.workspace: Workspace = request.app.state.workspace
        self.settings = self.workspace.settings

    async def run(self, work: Callable[[Context], T], file_bytes: int = 0) -> T:
        """Do the work on a thread, and return its result. Any body must have been received."""
        admission = admit(self.request.scope)
        context = self.workspace.context(admission.owner, direct=True)
        time_limit = self.settings.time_limit * max(1, file_bytes / FILE_BYTES_PER_LIMIT)

        async def stop_when_the_client_leaves() -> None:
            while (await self.request.receive())["type"] != "http.disconnect":
                pass
            admission.stop(CancelledError())

        watching = asyncio.create_task(stop_when_the_client_leaves())
        try:
            await admission.queue(time_limit)
            # The scheduler bounds the threads, so a limiter of its own keeps anyio from doing so.
            result = await to_thread.run_sync(
                admission.work, partial(work, context), limiter=CapacityLimiter(1)
            )
            admission.close(keeping=len(result) if isinstance(result, bytes) else 0)
            return result
        except Exception as error:
            raise admission.refusal or error from None
        finally:
            watching.cancel()

    async def with_json(self, work: Callable[[bytearray, Context], T]) -> T:
        """Receive a JSON body, and run work that takes it unparsed."""
        bodies.require_json(self.request)
        admission = admit(self.request.scope)
        body = bytearray()
        remedy = "Upload large data as a file to /v1/datasets."
        async for chunk in bodies.receive(
            self.request, self.settings.max_body_bytes, self.settings.stall_seconds, remedy
        ):
            admission.reserve_now(len(chunk))
            body += chunk
        return await self.run(partial(work, body))

    async def answer(
        self,
        model: type[M],
        work: Callable[[M, Context], BaseModel | bytes],
        media_type: str = JSON,
    ) -> Response:
        """Parse the body as a `model`, run the work on it, and answer with what that returns."""

        def task(body: bytearray, context: Context) -> bytes:
            reply = work(decode(body, model), context)
            if isinstance(reply, bytes):
                return reply
            return encode(reply)

        return Response(await self.with_json(task), media_type=media_type)

    async def answer_or_csv(
        self,
        model: type[M],
        work: Callable[[M, Context], BaseModel],
        write_csv: Callable[[M, Context, BinaryIO], None],
    ) -> Response:
        """Do as `answer` does or, if Accept names CSV first, answer with what `write_csv` writes.

        The CSV waits in a scratch file. So it takes no memory, a slow reader holds no core, and a
        failure halfway is still an error.
        """
        if not self.request.headers.get("accept", "").lower().startswith("text/csv"):
            return await self.answer(model, work)

        def task(body: bytearray, context: Context) -> BinaryIO:
            disk = self.workspace.tables.disk
            # On a full disk, closing the file fails too, so that must be reported as well.
            with disk.reporting_failures(), ExitStack() as on_failure:
                file = on_failure.enter_context(disk.scratch())
                write_csv(decode(body, model), context, file)
                file.flush()
                on_failure.pop_all()
            return file

        return _CsvResponse(await self.with_json(task))


class _CsvResponse(StreamingResponse):
    """Sends a file that has just been written, and closes it."""

    media_type = "text/csv"

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        headers = {"content-length": str(file.tell())}
        file.seek(0)
        super().__init__(iter(partial(file.read, SLICE_BYTES), b""), headers=headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._file:
            await super().__call__(scope, receive, send)


async def _gate(request: Request) -> Gate:
    return Gate(request)  # FastAPI would call the class itself on a thread.


TheGate = Annotated[Gate, Depends(_gate)]
