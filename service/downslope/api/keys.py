"""API keys. Each stands for an owner, who sees only its own tables and jobs."""

import hashlib
import hmac
from collections.abc import Callable, Coroutine, Sequence
from functools import lru_cache
from typing import Annotated, Any

from fastapi import Depends, Request
from pydantic import SecretStr

from downslope.errors import ForbiddenError, UnauthorizedError


def key_guard(keys: Sequence[SecretStr]) -> Callable[[Request], Coroutine[None, None, None]]:
    known = [hashlib.sha256(key.get_secret_value().encode()).digest() for key in keys]

    async def identify(request: Request) -> None:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise UnauthorizedError(
                "This service needs an API key. Send the header Authorization: Bearer KEY."
            )
        offered = hashlib.sha256(key.strip().encode("latin-1")).digest()
        # Digests have one length, and all are compared, so the time taken tells nothing of any key.
        if not sum(hmac.compare_digest(offered, digest) for digest in known):
            raise UnauthorizedError(
                "This API key is not known. Check it, or ask whoever runs the service for one."
            )
        request.state.owner = _owner(offered)

    return identify


@lru_cache(maxsize=2**16)
def _owner(digest: bytes) -> str:
    """This is stored, so it is slow to derive: a copy of the data must not give a short key away. Never change it."""
    return hashlib.pbkdf2_hmac("sha256", digest, b"downslope owner", 50_000, 20).hex()


def add_security_scheme(document: dict[str, Any]) -> None:
    """Add the scheme to an OpenAPI document. It is optional there, since the operator decides."""
    scheme = {
        "type": "http",
        "scheme": "bearer",
        "description": "Needed if the operator has set DOWNSLOPE_API_KEYS.",
    }
    document["components"]["securitySchemes"] = {"apiKey": scheme}
    for path, operations in document["paths"].items():
        for operation in operations.values() if path.startswith("/v1/") else ():
            operation["security"] = [{"apiKey": []}, {}]


async def _caller(request: Request) -> str | None:
    return getattr(request.state, "owner", None)


Owner = Annotated[str | None, Depends(_caller)]


async def _named_caller(owner: Owner) -> str:
    if owner is None:
        raise ForbiddenError(
            "This service has no API keys, so an id is all that protects data, and nothing is listed. "
            "Keep the ids that you are given, or set DOWNSLOPE_API_KEYS."
        )
    return owner


NamedOwner = Annotated[str, Depends(_named_caller)]
