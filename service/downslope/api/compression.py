"""Starlette's gzip middleware on ISA-L, since zlib takes longer to compress a history than the solvers to make it."""

import re
from typing import Any

from isal import isal_zlib
from starlette.datastructures import Headers
from starlette.middleware.gzip import GZipResponder, IdentityResponder
from starlette.types import ASGIApp, Receive, Scope, Send

from downslope.caching import cached_property

SMALLEST_BYTES = 2**13


class _Responder(GZipResponder):
    @cached_property
    def compressor(self) -> Any:
        return isal_zlib.compressobj(1, isal_zlib.DEFLATED, 16 + isal_zlib.MAX_WBITS)


class Compression:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        if (
            "range" in headers
        ):  # Files go whole. A part is not compressed, and a bad range is refused in plain text.
            scope["headers"] = [header for header in headers.raw if header[0] != b"range"]
        responder = (
            _Responder if _accepts_gzip(headers.get("accept-encoding", "")) else IdentityResponder
        )
        await responder(self.app, SMALLEST_BYTES)(scope, receive, send)


def _accepts_gzip(header: str) -> bool:
    """Starlette only looks for the word, and so takes `gzip;q=0` for a yes."""
    weights = dict(item.partition(";")[::2] for item in "".join(header.lower().split()).split(","))
    return not re.fullmatch(r"q=0(\.0*)?", weights.get("gzip", weights.get("*", "q=0")))
