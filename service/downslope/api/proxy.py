"""Seeing a request as its client sent it, before a proxy changed its host and its path."""

import re

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Receive, Scope, Send

from downslope.settings import PATH_PREFIX


class Forwarded:
    """The headers need no trust: they change only the links in the reply to whoever sent them."""

    def __init__(self, app: ASGIApp, root_path: str) -> None:
        self.app, self.root_path = app, root_path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = MutableHeaders(scope=scope)
            if host := headers.get("x-forwarded-host"):
                headers["host"] = host.partition(",")[0].strip()
            prefix = (self.root_path or headers.get("x-forwarded-prefix", "")).rstrip("/")
            if prefix and re.fullmatch(PATH_PREFIX, prefix) and not scope.get("root_path"):
                scope["root_path"] = prefix
                if not f"{scope['path']}/".startswith(
                    f"{prefix}/"
                ):  # Some proxies take it off, and some do not.
                    scope["path"] = prefix + scope["path"]
        await self.app(scope, receive, send)
