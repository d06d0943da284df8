"""One log line for each request, with its id and without anything that the user sent."""

import logging
import re
import secrets
import time

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from downslope.api.metrics import count_request
from downslope.api.problems import problem
from downslope.errors import DownslopeError, loggable

logger = logging.getLogger("downslope")

_USABLE_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)


class RequestLog:
    """Also the last resort for an exception that nothing else has handled."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        offered = Headers(scope=scope).get("x-request-id", "")
        request_id = offered if _USABLE_ID.fullmatch(offered) else secrets.token_hex(8)
        began, status = time.perf_counter(), 0

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                added = [
                    (b"x-request-id", request_id.encode()),
                    (b"x-content-type-options", b"nosniff"),
                ]
                message["headers"] = [*message.get("headers", ()), *added]
            await send(message)

        try:
            await self.app(scope, receive, send_with_id)
        except Exception as error:
            logger.error("request_id=%s failed with %s", request_id, loggable(error))
            if not status:
                detail = f"Downslope has a fault. Report it with the request id {request_id}."
                await problem(DownslopeError(detail))(scope, receive, send_with_id)
        finally:
            # The route's template, since a path holds ids that give access to data.
            matched = scope.get("fastapi", {}).get("effective_route_context") or scope.get(
                "route"
            )  # With its prefix.
            route = getattr(matched, "path", None) or "other"
            elapsed = time.perf_counter() - began
            count_request(scope["method"], route, status, elapsed)
            logger.info(
                "request_id=%s %s %s %d %.1fms",
                request_id,
                scope["method"],
                route,
                status,
                elapsed * 1000,
            )
