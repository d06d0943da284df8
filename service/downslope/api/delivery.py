"""Sending replies."""

from starlette.types import ASGIApp, Receive, Scope, Send


class Delivery:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self.app(scope, receive, send)
        finally:
            if "ticket" in scope:
                scope["ticket"].close()
