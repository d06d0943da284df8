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

    @classmethod
    def of(cls, fault: Fault, length: int) -> Self:
        return cls(pointer=_cut(fault.pointer, length), detail=_cut(fault.detail, length))


class Problem(Reply):
    """An error, as RFC 9457 has it."""

    type: str
    """Always `about:blank`."""
    title: str
    """The name of the HTTP status."""
    status: int
    """The HTTP status."""
    code: str
    """The kind of error. It stays the same between releases, while the wording may change."""
    detail: str
    """Where the error is, what caused it, and what to do about it."""
    reason: str | None = None
    """The text of `detail` without its remedy, for a front end that words its own. It comes with
    `fix` or `choices`."""
    fix: Fix | None = None
    """The change to the request that settles the error. Lay it over the body key by key, where null
    removes a key. Two keys are not part of the body: `upload` holds query parameters to upload the
    file again with, and `endpoint` a path to post to instead."""
    choices: list[Choice] | None = None
    """Several possible fixes, in the place of `fix`, where only you can know which is right."""
    errors: list[FieldError] | None = None
    """Up to five wrong places in the request. Only a 422 has them."""

    @classmethod
    def of(cls, error: DownslopeError) -> Self:
        """Return an error's reply, with its texts cut until the whole is under 8 KB.

        A fix cannot be cut, so a long one is left out. A character can take six bytes, and the last
        of the lengths fits even then.
        """
        for length, with_fix in ((1500, True), (500, True), (500, False), (100, False)):
            problem = cls(
                type="about:blank",
                title=HTTPStatus(error.status).phrase,
                status=error.status,
                code=error.code,
                detail=_cut(error.detail, length),
            )
            if with_fix and (error.fix or error.choices):
                problem.reason = _cut(error.reason, length)
            if with_fix and error.fix:
                problem.fix = error.fix
            if with_fix and error.choices:
                problem.choices = list(error.choices)
            if error.status == HTTPStatus.UNPROCESSABLE_ENTITY:
                faults = error.faults[:MAX_FAULTS] or [Fault("", error.detail)]
                problem.errors = [FieldError.of(fault, length) for fault in faults]
            if len(encode(problem)) <= MAX_BYTES:
                break
        return problem


def _cut(text: str, length: int) -> str:
    """Return at most `length` characters, without the lone surrogates that UTF-8 cannot hold."""
    if len(text) > length:
        text = text[: length - 1] + "…"
    return text.encode(errors="replace").decode()
