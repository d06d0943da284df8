"""Sending replies: within the memory budget, a slice at a time, and not for ever to a client that does not read."""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from downslope.api.problems import problem
from downslope.api.scheduler import Scheduler
from downslope.errors import DownslopeError
from downslope.settings import MIB, Settings

SLICE_BYTES = MIB
LAST_SECONDS = 3
"""How long a reply may still keep the server waiting once it has been told to stop."""


class Delivery:
    """Closes the request's admission, which to the end holds the reply's bytes."""

    def __init__(self, app: ASGIApp, scheduler: Scheduler) -> None:
        self.app, self._scheduler = app, scheduler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start: list[Message] = []

        async def send_in_slices(message: Message) -> None:
            if (
                message["type"] == "http.response.start"
            ):  # Held back, so that a refusal can still take its place.
                start.append(message)
                return
            body = message.get("body", b"")
            if "admission" in scope:
                scope["admission"].close(keeping=len(body))
            elif (
                len(body) > SLICE_BYTES
            ):  # Such as a job's result, whole or as a stream's last event.
                try:
                    scope["admission"] = self._scheduler.admit(scope.get("state", {}).get("owner"))
                    scope["admission"].take(len(body))
                except DownslopeError as error:
                    if start:  # A stream just ends early, and its client connects again.
                        await problem(error)(scope, receive, send)
                    return
            if start:
                await send(start.pop())
            if len(body) > SLICE_BYTES:
                for offset in range(0, len(body), SLICE_BYTES):
                    await send(
                        {**message, "body": body[offset : offset + SLICE_BYTES], "more_body": True}
                    )
                    await asyncio.sleep(0)
                message = {**message, "body": b""}
            await send(message)

        try:
            await self.app(scope, receive, send_in_slices)
        finally:
            if "admission" in scope:
                scope["admission"].close()


def reader_patience(settings: Settings) -> float:
    return min(settings.stall_seconds, max(settings.time_limit, LAST_SECONDS))


class Connection(HttpToolsProtocol):
    """Drops a client that has stopped reading. Uvicorn would wait for it, even to shut down, and an app cannot."""

    _watching: asyncio.Task[None] | None = None
    _stopping = False

    def pause_writing(self) -> None:
        super().pause_writing()
        if self._watching is None:
            self._watching = self.loop.create_task(self._watch())

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._watching and not self._stopping:
            self._watching.cancel()
            self._watching = None

    def shutdown(self) -> None:
        super().shutdown()
        self._stopping, self._watching = (
            True,
            self._watching or self.loop.create_task(self._watch()),
        )

    async def _watch(self) -> None:
        patience, tick = self.app_state["reader_patience"], 0.25
        unsent, waited = self.transport.get_write_buffer_size(), 0.0
        while waited < (min(patience, LAST_SECONDS) if self._stopping else patience):
            await asyncio.sleep(tick)
            if self not in self.connections:
                return
            before, unsent = unsent, self.transport.get_write_buffer_size()
            waited = 0 if unsent < before and not self._stopping else waited + tick * bool(unsent)
        self.transport.abort()
