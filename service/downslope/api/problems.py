"""Every error as an RFC 9457 problem."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from downslope.errors import DownslopeError, Fault
from downslope.schemas.encoding import encode
from downslope.schemas.replies import FieldError, Problem
from downslope.solvers.control import CancelledError

MEDIA_TYPE = "application/problem+json"
CLIENT_LEFT = 499
MAX_BYTES = 8000
MAX_FAULTS = 5
RETRY_SECONDS = 2

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": str(RETRY_SECONDS)}}


def problem(
    status: int, detail: str, faults: Sequence[Fault] = (), headers: Mapping[str, str] | None = None
) -> Response:
    body = encode(describe_problem(status, detail, faults))
    return Response(body, status, {**_HEADERS.get(status, {}), **(headers or {})}, MEDIA_TYPE)


def describe_problem(status: int, detail: str, faults: Sequence[Fault] = ()) -> Problem:
    for length in (1500, 500, 100):  # A character can take six bytes, so the last always fits.
        reply = Problem(type="about:blank", title=HTTPStatus(status).phrase, status=status, detail=_cut(detail, length))
        if status == HTTPStatus.UNPROCESSABLE_ENTITY:
            shown = faults[:MAX_FAULTS] or [Fault("", detail)]
            reply.errors = [
                FieldError(pointer=_cut(fault.pointer, length), detail=_cut(fault.detail, length)) for fault in shown
            ]
        if len(encode(reply)) <= MAX_BYTES:
            break
    return reply


def _cut(text: str, length: int) -> str:
    return (text if len(text) <= length else text[: length - 1] + "…").encode(errors="replace").decode()


def documented(*errors: type[DownslopeError]) -> dict[int | str, dict[str, Any]]:
    """The `responses` of a route that can fail in these ways."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {error.status: {"description": error.__doc__, "content": content} for error in errors}


def install(app: FastAPI) -> None:
    @app.exception_handler(DownslopeError)
    async def refused(request: Request, error: DownslopeError) -> Response:
        return problem(error.status, error.detail, error.faults)

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(request: Request, error: RequestValidationError) -> Response:
        faults = [
            Fault("", f"The {item['loc'][0]} parameter {item['loc'][:2][-1]} is wrong: {item['msg']}.")
            for item in error.errors()
        ]
        return problem(422, faults[0].detail, faults)

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        path, allowed = request.scope["path"], (error.headers or {}).get("Allow", "another method")
        details = {
            404: f"There is nothing at {path}. /docs lists the endpoints, such as POST /v1/fit.",
            405: f"{path} does not take {request.method}. Use {allowed}.",
        }
        return problem(error.status_code, details.get(error.status_code, error.detail), headers=error.headers)

    @app.exception_handler(ClientDisconnect)
    @app.exception_handler(CancelledError)
    async def abandoned(request: Request, error: Exception) -> Response:
        return Response(status_code=CLIENT_LEFT)  # Seen only in the log.
