"""Which web pages may call the service."""

import re
from collections.abc import Callable, Coroutine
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


def _allowed(settings: Settings) -> str:
    listed = [
        ".*" if entry == "*" else re.escape(entry.rstrip("/")) for entry in settings.cors_origins
    ]
    return "|".join([LOCAL, *listed])


def _refusal(origin: str) -> ForbiddenError:
    return ForbiddenError(
        f"Pages from {origin[:200]} may not call this service.",
        code="foreign_origin",
        remedy="If they should, add that origin to DOWNSLOPE_CORS_ORIGINS.",
    )


def _is_own_address(origin: str, host: str) -> bool:
    """Any site can point its name at this machine, so only a page opened by IP address is known to be the service's."""
    with suppress(ValueError):
        page, own = urlsplit(origin), urlsplit(f"//{host}")
        # Proxies often pass the host on without its port.
        return ip_address(page.hostname or "") == ip_address(own.hostname or "") and own.port in (
            None,
            page.port,
        )
    return False


def page_guard(settings: Settings) -> Callable[[Request], Coroutine[None, None, None]]:
    """CORS alone would not do: a page can post a form to any origin without a preflight."""
    allowed = re.compile(_allowed(settings))

    async def require_allowed_origin(request: Request) -> None:
        origin = request.headers.get("origin")
        if not (
            origin is None
            or allowed.fullmatch(origin)
            or _is_own_address(origin, request.headers.get("host", ""))
        ):
            raise _refusal(origin)

    return require_allowed_origin


class Cors(CORSMiddleware):
    """Starlette refuses a preflight in plain text, which names no setting."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        exposed = ["Location", "Retry-After", "X-Request-Id"]
        super().__init__(
            app,
            allow_origin_regex=_allowed(settings),
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=exposed,
        )

    def preflight_response(self, request_headers: Headers) -> Response:
        response = super().preflight_response(request_headers)
        return (
            response if response.status_code < 400 else problem(_refusal(request_headers["origin"]))
        )
