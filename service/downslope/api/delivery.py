"""Sending replies: within the memory budget, in slices, and not for ever to a stalled client."""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from downslope.api.admission import Admission
from downslope.api.problems import problem
from downslope.errors import DownslopeError
from downslope.settings import MIB

SLICE_BYTES = MIB
LAST_SECONDS = 3
"""How long a reply may still keep the server waiting once that has been told to stop."""
TICK_SECONDS = 0.25


def admit(scope: Scope) -> Admission:
    """Return a request's admission, which is made at the first call and closed by `deliver`."""
    if "admission" not in scope:
        could_be_job = getattr(scope.get("route"), "name", "") in ("fit", "compare")
        scope["admission"] = scope["app"].state.scheduler.admit(scope.get("owner"), could_be_job)
    admission: Admission = scope["admission"]
    return admission


async def deliver(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Send the app's reply, whose bytes the request's admission holds. Then close the admission."""
    held_back: list[Message] = []

    async def send_in_slices(message: Message) -> None:
        if message["type"] == "http.response.start":
            held_back.append(message)  # A refusal may yet have to take the place of this reply.
            return
        body = message.get("body", b"")
        is_large = len(body) > SLICE_BYTES
        if "admission" in scope:
            scope["admission"].close(keeping=len(body))
        elif is_large:  # A job's result was made without an admission, but needs one now.
            try:
                admit(scope).reserve_now(len(body))
            except DownslopeError as error:
                if held_back:  # Otherwise a stream just ends early, and its client connects again.
                    await problem(error)(scope, receive, send)
                return
        if held_back:
            await send(held_back.pop())
        if is_large:
            for offset in range(0, len(body), SLICE_BYTES):
                part = body[offset : offset + SLICE_BYTES]
                await send({**message, "body": part, "more_body": True})
                await asyncio.sleep(0)
            message = {**message, "body": b""}
        await send(message)

    try:
        await app(scope, receive, send_in_slices)
    finally:
        if "admission" in scope:
            scope["admission"].close()


class Connection(HttpToolsProtocol):
    """Uvicorn's HTTP protocol, changed to drop a client that has stopped reading.

    Uvicorn would wait for such a client even at shutdown, and an app cannot close a connection.
    """

    _watchdog: asyncio.Task[None] | None = None
    _stopping = False

    def pause_writing(self) -> None:
        super().pause_writing()
        self._start_watchdog()

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._watchdog and not self._stopping:
            self._watchdog.cancel()
            self._watchdog = None

    def shutdown(self) -> None:
        super().shutdown()
        self._stopping = True
        self._start_watchdog()

    def _start_watchdog(self) -> None:
        self._watchdog = self._watchdog or self.loop.create_task(self._abort_when_stalled())

    async def _abort_when_stalled(self) -> None:
        settings = self.app_state["settings"]
        patience = min(settings.stall_seconds, max(settings.time_limit, LAST_SECONDS))
        waited = 0.0
        while waited < patience:
            unsent_before = self.transport.get_write_buffer_size()
            await asyncio.sleep(TICK_SECONDS)
            if self not in self.connections:
                return
            unsent = self.transport.get_write_buffer_size()
            if unsent:
                waited += TICK_SECONDS
            if self._stopping:
                patience = min(patience, LAST_SECONDS)
            elif unsent < unsent_before:  # The client is slow, but it is reading.
                waited = 0
        self.transport.abort()
