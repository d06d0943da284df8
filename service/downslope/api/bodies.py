"""Receiving request bodies, within limits of size and time."""

import asyncio
import time
from collections.abc import AsyncIterator

import anyio
from anyio.lowlevel import RunVar
from fastapi import Request

from downslope.errors import StalledError, TooLargeError, UnsupportedMediaError

SLOWEST_BYTES_PER_SECOND = 2**13
SMALL_BYTES = 2**19

_turns: RunVar[asyncio.Lock] = RunVar("turns")


def require_json(request: Request) -> None:
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind != "application/json" and not (
        kind.startswith("application/") and kind.endswith("+json")
    ):
        raise UnsupportedMediaError(
            f"The body is declared as {kind[:80] or 'nothing'}, and this endpoint reads JSON. "
            "Send the header Content-Type: application/json, for example with curl --json."
        )
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise UnsupportedMediaError(
            "A JSON body cannot be compressed. Send it plain, or upload a file to /v1/datasets."
        )


async def receive(
    request: Request, limit: int, stall_seconds: float, remedy: str
) -> AsyncIterator[bytes]:
    """The body's chunks. A client that goes silent, or only trickles, loses its place."""
    too_large = TooLargeError(f"The body is larger than the limit of {limit:,} bytes. {remedy}")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise too_large
    chunks, received, waited = request.stream(), 0, 0.0
    while True:
        began = time.monotonic()
        with anyio.move_on_after(
            stall_seconds + min(0.0, received / SLOWEST_BYTES_PER_SECOND - waited)
        ) as waiting:
            chunk = await anext(chunks, None)
        if waiting.cancelled_caught:
            raise StalledError(
                f"The body stopped arriving after {received:,} bytes. Send the request again."
            )
        if chunk is None:
            return
        received, waited = received + len(chunk), waited + time.monotonic() - began
        if received > limit:
            raise too_large
        if received > SMALL_BYTES:
            await _take_turn()
        yield chunk


async def _take_turn() -> None:
    """Large bodies advance by one chunk between them in each pass of the event loop, which keeps those passes short."""
    if _turns.get(None) is None:
        _turns.set(asyncio.Lock())
    async with _turns.get():
        await asyncio.sleep(0)
