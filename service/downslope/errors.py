"""The one exception tree. Each class has an HTTP status, and knows nothing else of HTTP."""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Fix = dict[str, Any]
"""A change to a request, such as `{"model": {"degree": 2}}`.

It is laid over the body key by key, where null removes a key. Two keys are not part of the body:
`upload` holds query parameters to upload the file again with, and `endpoint` a path to post to
instead.
"""


@dataclass(frozen=True)
class Fault:
    """One wrong place in a request: a JSON pointer to it, and what to do about it."""

    pointer: str
    detail: str


@dataclass(frozen=True)
class Choice:
    """One answer to a question that only the user can settle, and the change that gives it."""

    meaning: str
    """The answer in a few words, fit for a button."""
    fix: Fix
    """The change that gives this answer, as a problem's `fix` has it."""


def pointer_token(key: str) -> str:
    """Return a key as one step of a JSON pointer."""
    return key.replace("~", "~0").replace("/", "~1")


def loggable(error: Exception) -> str:
    """Return an exception's type and frames, without its message, which can quote users' data."""
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"


class DownslopeError(Exception):
    """A failure that the user can act on.

    `reason` names the place and the cause. `remedy` says in words what `fix` or `choices` say as
    data, so the page and the command line can replace it by their own words. `detail` is both.
    """

    status = 500
    code = "internal_error"

    def __init__(
        self,
        reason: str,
        pointer: str | None = None,
        *,
        code: str | None = None,
        remedy: str = "",
        fix: Fix | None = None,
        choices: Sequence[Choice] = (),
        faults: Sequence[Fault] = (),
    ) -> None:
        self.reason = reason
        self.remedy = remedy
        self.detail = f"{reason} {remedy}".rstrip()
        super().__init__(self.detail)
        self.code = code or self.code
        self.fix = fix
        self.choices = tuple(choices)
        self.faults = tuple(faults)
        if pointer is not None:
            self.faults = (Fault(pointer, self.detail),)


class UnauthorizedError(DownslopeError):
    """The API key is missing or wrong."""

    status = 401
    code = "unauthorized"


class ForbiddenError(DownslopeError):
    """The caller may not do this."""

    status = 403
    code = "forbidden"


class NotFoundError(DownslopeError):
    """There is nothing with this id."""

    status = 404
    code = "not_found"


class WrongMethodError(DownslopeError):
    """The path does not take this method."""

    status = 405
    code = "wrong_method"


class StalledError(DownslopeError):
    """The client stopped sending its body."""

    status = 408
    code = "stalled"


class ConflictError(DownslopeError):
    """The request does not fit the present state of what it names."""

    status = 409
    code = "conflict"


class TooLargeError(DownslopeError):
    """The body is over the size limit."""

    status = 413
    code = "too_large"


class UnsupportedMediaError(DownslopeError):
    """The body is not of a type that this endpoint reads."""

    status = 415
    code = "unsupported_media_type"


class InvalidInputError(DownslopeError):
    """The request is malformed, inconsistent, or past a limit."""

    status = 422
    code = "invalid_input"


class UnavailableError(DownslopeError):
    """The service cannot take the request now; repeat it after `Retry-After` seconds."""

    status = 503
    code = "unavailable"


class StorageFullError(DownslopeError):
    """The quota or the disk is full."""

    status = 507
    code = "storage_full"


def error_class(status: int) -> type[DownslopeError]:
    """Return the class with this HTTP status, to raise an error that was stored or received."""
    classes = (kind for kind in DownslopeError.__subclasses__() if kind.status == status)
    return next(classes, DownslopeError)
