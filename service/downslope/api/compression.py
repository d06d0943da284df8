"""Starlette's gzip middleware on ISA-L, since zlib takes longer to compress a history than the solvers to make it."""

from functools import cached_property
from typing import Any

from isal import isal_zlib
from starlette.datastructures import Headers
from starlette.middleware.gzip import GZipResponder
from starlette.types import ASGIApp, Receive, Scope, Send

SMALLEST_BYTES = 2**13


class _Responder(GZipResponder):
    @cached_property
    def compressor(self) -> Any:
        return isal_zlib.compressobj(1, isal_zlib.DEFLATED, 16 + isal_zlib.MAX_WBITS)


class Compression:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope) if scope["type"] == "http" else Headers()
        if "range" in headers:  # Files go whole. A part is not compressed, and a bad range is refused in plain text.
            scope["headers"] = [header for header in headers.raw if header[0] != b"range"]
        wanted = "gzip" in headers.get("accept-encoding", "")
        await (_Responder(self.app, SMALLEST_BYTES) if wanted else self.app)(scope, receive, send)
