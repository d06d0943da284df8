"""The one exception tree. Each class carries the HTTP status that it stands for, and knows nothing else of HTTP."""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    """One wrong place in a request: a JSON pointer to it, and what to do about it."""

    pointer: str
    detail: str


def pointer_token(key: str) -> str:
    """A key as one step of a JSON pointer."""
    return key.replace("~", "~0").replace("/", "~1")


def loggable(error: Exception) -> str:
    """An exception's type and frames. Its message is left out, since it can quote the user's data."""
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"


class DownslopeError(Exception):
    """A failure that the user can act on. `detail` names the place and the remedy."""

    status = 500

    def __init__(self, detail: str, pointer: str | None = None, *, faults: Sequence[Fault] = ()) -> None:
        super().__init__(detail)
        self.detail = detail
        self.faults = tuple(faults) if pointer is None else (Fault(pointer, detail),)


class UnauthorizedError(DownslopeError):
    """The API key is missing or wrong."""

    status = 401


class ForbiddenError(DownslopeError):
    """The caller may not do this."""

    status = 403


class NotFoundError(DownslopeError):
    """There is nothing with this id."""

    status = 404


class StalledError(DownslopeError):
    """The client stopped sending its body."""

    status = 408


class ConflictError(DownslopeError):
    """The request does not fit the present state of what it names."""

    status = 409


class TooLargeError(DownslopeError):
    """The body is over the size limit."""

    status = 413


class UnsupportedMediaError(DownslopeError):
    """The body is not of a type that this endpoint reads."""

    status = 415


class InvalidInputError(DownslopeError):
    """The request is malformed, inconsistent, or past a limit."""

    status = 422


class UnavailableError(DownslopeError):
    """The service cannot take the request now; repeat it after `Retry-After` seconds."""

    status = 503


class StorageFullError(DownslopeError):
    """The quota or the disk is full."""

    status = 507
