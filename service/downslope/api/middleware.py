"""What is done to every request: undoing a proxy's changes, logging and compressing."""

import logging
import re
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import Any

from isal import isal_zlib
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.gzip import GZipResponder, IdentityResponder
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from downslope.api.metrics import count_request
from downslope.api.problems import problem
from downslope.caching import cached_property
from downslope.errors import DownslopeError, loggable
from downslope.settings import PATH_PREFIX

logger = logging.getLogger("downslope")

SMALLEST_COMPRESSED_BYTES = 2**13


def for_http(app: ASGIApp, handle: Callable[..., Awaitable[None]]) -> ASGIApp:
    """Return an app that passes HTTP requests to `handle(app, scope, receive, send)`."""

    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await handle(app, scope, receive, send)
        else:
            await app(scope, receive, send)

    return wrapped


async def undo_proxy(root: str, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Give a request the host and the path that its client used. `root` is the setting for that.

    The headers need no trust, since they change only the links in the reply to whoever sent them.
    """
    headers = MutableHeaders(scope=scope)
    if host := headers.get("x-forwarded-host"):
        headers["host"] = host.partition(",")[0].strip()
    prefix = (root or headers.get("x-forwarded-prefix", "")).rstrip("/")
    if prefix and re.fullmatch(PATH_PREFIX, prefix) and not scope.get("root_path"):
        scope["root_path"] = prefix
        # Some proxies take the prefix off the path, and some do not.
        if not f"{scope['path']}/".startswith(f"{prefix}/"):
            scope["path"] = prefix + scope["path"]
    await app(scope, receive, send)


async def log(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Give the request an id, and log one line that holds nothing else which the user sent.

    This is also the last resort for an exception that nothing has handled.
    """
    request_id = Headers(scope=scope).get("x-request-id", "")
    if not re.fullmatch(r"[\w.-]{1,64}", request_id, re.ASCII):
        request_id = secrets.token_hex(8)
    began = time.perf_counter()
    status = 0

    async def send_with_id(message: Message) -> None:
        nonlocal status
        if message["type"] == "http.response.start":
            status = message["status"]
            added = {"x-request-id": request_id, "x-content-type-options": "nosniff"}
            MutableHeaders(scope=message).update(added)
        await send(message)

    try:
        await app(scope, receive, send_with_id)
    except Exception as error:
        logger.error("request_id=%s failed with %s", request_id, loggable(error))
        if not status:
            detail = f"Downslope has a fault. Report it with the request id {request_id}."
            await problem(DownslopeError(detail))(scope, receive, send_with_id)
    finally:
        # The log names the route's template, since a path holds ids that give access to data.
        # Only the first of these two has the template with its prefix.
        matched = scope.get("fastapi", {}).get("effective_route_context") or scope.get("route")
        route = getattr(matched, "path", None) or "other"
        method = scope["method"]
        seconds = time.perf_counter() - began
        count_request(method, route, status, seconds)
        logger.info(
            "request_id=%s %s %s %d %.1fms", request_id, method, route, status, seconds * 1e3
        )


class _FastGzip(GZipResponder):
    """Compresses with ISA-L, since zlib takes longer over a history than the solvers do."""

    @cached_property
    def compressor(self) -> Any:
        return isal_zlib.compressobj(1, isal_zlib.DEFLATED, 16 + isal_zlib.MAX_WBITS)


async def compress(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Compress the reply with gzip if the client accepts that."""
    headers = MutableHeaders(scope=scope)
    # Files are sent whole. A part would not be compressed, and a bad range refused in plain text.
    del headers["range"]
    responder = (
        _FastGzip if _accepts_gzip(headers.get("accept-encoding", "")) else IdentityResponder
    )
    await responder(app, SMALLEST_COMPRESSED_BYTES)(scope, receive, send)


def _accepts_gzip(header: str) -> bool:
    """Read an Accept-Encoding header. Starlette's own test would take `gzip;q=0` for a yes."""
    items = "".join(header.lower().split()).split(",")
    weights = dict(item.partition(";")[::2] for item in items)
    return not re.fullmatch(r"q=0(\.0*)?", weights.get("gzip", weights.get("*", "q=0")))
