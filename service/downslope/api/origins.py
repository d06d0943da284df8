"""Which web pages may call the service."""

import re
from typing import Any

from fastapi import Depends, Request, Response
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from downslope.api.problems import problem
from downslope.errors import ForbiddenError
from downslope.settings import Settings

LOCAL = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")


def is_allowed(origin: str, settings: Settings) -> bool:
    listed = [entry.rstrip("/") for entry in settings.cors_origins]
    return LOCAL.fullmatch(origin) is not None or origin in listed or "*" in listed


async def require_allowed_origin(request: Request) -> None:
    """Guard a route that changes what is stored. A page can post a form to any origin without a preflight."""
    origin = request.headers.get("origin")
    if origin is None or is_allowed(origin, request.app.state.gate.settings):
        return
    # The service's own pages are allowed. But any site can point its name at a loopback address, over plain HTTP.
    scheme, _, host = origin.partition("://")
    on_loopback = str((request.scope.get("server") or [""])[0]).startswith(("127.", "::1", "::ffff:127."))
    if host != request.headers.get("host") or (on_loopback and scheme != "https"):
        raise ForbiddenError("This page's origin may not upload or delete. Add the origin to DOWNSLOPE_CORS_ORIGINS.")


FROM_ALLOWED_PAGES = [Depends(require_allowed_origin)]


class Cors(CORSMiddleware):
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        exposed = ["Location", "Retry-After", "X-Request-Id"]
        super().__init__(app, allow_methods=["GET", "POST", "DELETE"], allow_headers=["*"], expose_headers=exposed)
        self.settings = settings

    def is_allowed_origin(self, origin: str) -> bool:
        return is_allowed(origin, self.settings)

    def preflight_response(self, request_headers: Headers) -> Any:
        response: Response = super().preflight_response(request_headers)
        if response.status_code < 400:
            return response
        return problem(
            ForbiddenError("This page's origin or method is not allowed. Add the origin to DOWNSLOPE_CORS_ORIGINS.")
        )
