"""Which web pages may call the service."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import Request, Response
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from downslope.api.problems import problem
from downslope.errors import ForbiddenError
from downslope.settings import Settings

LOCAL = r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?"


def page_guard(settings: Settings) -> Callable[[Request], Awaitable[None]]:
    """Return a dependency that refuses requests from pages on other origins.

    CORS alone would not do, since a page can post a form to any origin without a preflight.
    """
    allowed = re.compile(_allowed_pattern(settings))

    async def require_allowed_origin(request: Request) -> None:
        origin = request.headers.get("origin")
        if origin is None or allowed.fullmatch(origin):
            return
        if not _is_own_address(origin, request.headers.get("host", "")):
            raise _refusal(origin)

    return require_allowed_origin


class Cors(CORSMiddleware):
    """Starlette's CORS, changed to refuse a preflight with a problem that names the setting."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        super().__init__(
            app,
            allow_origin_regex=_allowed_pattern(settings),
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Location", "Retry-After", "X-Request-Id"],
        )

    def preflight_response(self, request_headers: Headers) -> Response:
        response = super().preflight_response(request_headers)
        if response.status_code < 400:
            return response
        return problem(_refusal(request_headers["origin"]))


def _allowed_pattern(settings: Settings) -> str:
    """Return a regular expression for the local origins and those that the settings list."""
    if "*" in settings.cors_origins:
        return ".*"
    return "|".join([LOCAL, *(re.escape(entry.rstrip("/")) for entry in settings.cors_origins)])


def _is_own_address(origin: str, host: str) -> bool:
    """Return whether the origin is the service's own, given as an IP address.

    A name proves nothing, since any site can point its name at this machine.
    """
    with suppress(ValueError):
        page = urlsplit(origin)
        own = urlsplit(f"//{host}")
        same_address = ip_address(page.hostname or "") == ip_address(own.hostname or "")
        return same_address and own.port in (None, page.port)  # Proxies often drop the port.
    return False


def _refusal(origin: str) -> ForbiddenError:
    return ForbiddenError(
        f"Pages from {origin[:200]} may not call this service.",
        code="foreign_origin",
        remedy="If they should, add that origin to DOWNSLOPE_CORS_ORIGINS.",
    )
