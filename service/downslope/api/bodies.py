"""Receiving request bodies, within limits of size and time."""

import asyncio
import re
import time
from collections.abc import AsyncIterator

from anyio.lowlevel import RunVar
from fastapi import Request

from downslope.errors import StalledError, TooLargeError, UnsupportedMediaError

SLOWEST_BYTES_PER_SECOND = 2**13
SMALL_BYTES = 2**19

_large_body_lock: RunVar[asyncio.Lock] = RunVar("large_body_lock")
"""One lock for each event loop."""


def require_json(request: Request) -> None:
    """Raise unless the headers declare a body of uncompressed JSON."""
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if not re.fullmatch(r"application/(.*\+)?json", kind):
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
    """Yield the body's chunks. Raise if it passes `limit` bytes, stops, or only trickles."""
    too_large = TooLargeError(f"The body is larger than the limit of {limit:,} bytes. {remedy}")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > limit:
        raise too_large
    if not _large_body_lock.get(None):
        _large_body_lock.set(asyncio.Lock())
    chunks = request.stream()
    received = 0
    seconds_behind = 0.0  # How far the client lags behind the slowest rate that is allowed.
    while True:
        began = time.monotonic()
        try:
            async with asyncio.timeout(stall_seconds - max(0, seconds_behind)):
                chunk = await anext(chunks)
        except StopAsyncIteration:
            return
        except TimeoutError:
            raise StalledError(
                f"The body stopped arriving after {received:,} bytes. Send the request again."
            ) from None
        received += len(chunk)
        seconds_behind += time.monotonic() - began - len(chunk) / SLOWEST_BYTES_PER_SECOND
        if received > limit:
            raise too_large
        if received > SMALL_BYTES:
            # All large bodies together advance by one chunk in each pass of the event loop, which
            # keeps the passes short.
            async with _large_body_lock.get():
                await asyncio.sleep(0)
        yield chunk
