"""API keys. Each stands for an *owner*, who sees only its own tables and jobs."""

import hashlib
import hmac
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Annotated

from fastapi import Depends, Request

from downslope.errors import ForbiddenError, UnauthorizedError
from downslope.settings import Settings


def key_guard(settings: Settings) -> Callable[[Request], Awaitable[None]]:
    """Return a dependency that demands a known key, and puts its owner in the request's scope."""
    known = [hashlib.sha256(key.get_secret_value().encode()).digest() for key in settings.api_keys]

    async def identify(request: Request) -> None:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise UnauthorizedError(
                "This service needs an API key. Send the header Authorization: Bearer KEY."
            )
        offered = hashlib.sha256(key.strip().encode("latin-1")).digest()
        # Digests have one length and all are compared, so the time taken tells nothing of a key.
        if not sum(hmac.compare_digest(offered, digest) for digest in known):
            raise UnauthorizedError(
                "This API key is not known. Check it, or ask whoever runs the service for one."
            )
        request.scope["owner"] = _owner_of(offered)

    return identify


@cache
def _owner_of(key_digest: bytes) -> str:
    """Return the owner that a known key stands for. Owners are stored, so this must never change.

    It is slow on purpose, so that a copy of the data does not give a short key away.
    """
    return hashlib.pbkdf2_hmac("sha256", key_digest, b"downslope owner", 50_000, 20).hex()


async def _caller(request: Request) -> str | None:
    return request.scope.get("owner")


Owner = Annotated[str | None, Depends(_caller)]
"""A route's parameter for the caller's owner, which is None in a service without keys."""


async def _named_caller(owner: Owner) -> str:
    if owner is None:
        raise ForbiddenError(
            "This service has no API keys, so an id is all that protects data, and nothing is "
            "listed. Keep the ids that you are given, or set DOWNSLOPE_API_KEYS."
        )
    return owner


NamedOwner = Annotated[str, Depends(_named_caller)]
"""The same for a route that a service without keys refuses."""
