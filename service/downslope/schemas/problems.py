"""What every error answers."""

from http import HTTPStatus
from typing import Self

from downslope.errors import Choice, DownslopeError, Fault, Fix
from downslope.schemas.base import Reply
from downslope.schemas.encoding import encode

MAX_FAULTS = 5
MAX_BYTES = 8000


class FieldError(Reply):
    pointer: str
    """A JSON pointer into the request as sent."""
    detail: str
    """What is wrong there, and what to do about it."""


class Problem(Reply):
    """An error, as RFC 9457 has it."""

    type: str
    """Always `about:blank`."""
    title: str
    """The name of the status."""
    status: int
    """The HTTP status."""
    code: str
    """What kind of error this is. It stays the same between releases, while the wording may change."""
    detail: str
    """The place, the cause and the remedy."""
    reason: str | None = None
    """With `fix` or `choices`: `detail` without its remedy, for a front end that words its own."""
    fix: Fix | None = None
    """The change that settles it. Lay it over the body key by key, where null removes a key; but `upload` holds query
    parameters to upload the file again with, and `endpoint` a path to post to instead."""
    choices: list[Choice] | None = None
    """In the place of `fix`, where only you can know which of several changes is right."""
    errors: list[FieldError] | None = None
    """For a 422: up to five wrong places."""

    @classmethod
    def of(cls, error: DownslopeError) -> Self:
        """Users' text is cut until the whole is under 8 KB. A fix cannot be cut, so a long one is left out."""
        for length, with_fix in ((1500, True), (500, True), (500, False), (100, False)):
            problem = cls(
                type="about:blank",
                title=HTTPStatus(error.status).phrase,
                status=error.status,
                code=error.code,
                detail=_cut(error.detail, length),
            )
            if with_fix and error.fix:
                problem.reason, problem.fix = _cut(error.reason, length), error.fix
            if with_fix and error.choices:
                problem.reason, problem.choices = _cut(error.reason, length), list(error.choices)
            if error.status == HTTPStatus.UNPROCESSABLE_ENTITY:
                problem.errors = [
                    FieldError(
                        pointer=_cut(fault.pointer, length), detail=_cut(fault.detail, length)
                    )
                    for fault in error.faults[:MAX_FAULTS] or [Fault("", error.detail)]
                ]
            if (
                len(encode(problem)) <= MAX_BYTES
            ):  # A character can take six bytes, so the last length always fits.
                break
        return problem


def _cut(text: str, length: int) -> str:
    return (
        (text if len(text) <= length else text[: length - 1] + "…")
        .encode(errors="replace")
        .decode()
    )
