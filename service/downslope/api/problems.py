"""Every error as an RFC 9457 problem."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from downslope.errors import DownslopeError, Fault
from downslope.schemas.decoding import MAX_FAULTS, unknown_key
from downslope.schemas.encoding import encode
from downslope.schemas.replies import FieldError, Problem
from downslope.solvers.control import CancelledError

MEDIA_TYPE = "application/problem+json"
CLIENT_LEFT = 499
MAX_BYTES = 8000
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
        faults = [Fault("", _wrong_parameter(request, item)) for item in error.errors()[:MAX_FAULTS]]
        return problem(422, faults[0].detail, faults)

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        path, status = request.scope["path"], error.status_code
        if status == HTTPStatus.METHOD_NOT_ALLOWED:
            allowed = _allowed_methods(request)
            return problem(status, f"{path} does not take {request.method}. Use {allowed}.", headers={"Allow": allowed})
        nothing = f"There is nothing at {path}. /docs lists the endpoints, such as POST /v1/fit."
        return problem(status, nothing if status == HTTPStatus.NOT_FOUND else error.detail, headers=error.headers)

    @app.exception_handler(MemoryError)
    async def exhausted(request: Request, error: MemoryError) -> Response:
        return problem(503, "The service ran out of memory. Try again later, or use fewer rows or features.")

    @app.exception_handler(ClientDisconnect)
    @app.exception_handler(CancelledError)
    async def abandoned(request: Request, error: Exception) -> Response:
        return Response(status_code=CLIENT_LEFT)  # Seen only in the log.


def _wrong_parameter(request: Request, error: Mapping[str, Any]) -> str:
    place, name = error["loc"][0], error["loc"][:2][-1]
    if error["type"] != "extra_forbidden":
        return f"The {place} parameter {name} is wrong: {error['msg']}."
    (query,) = request.scope["route"].dependant.query_params  # Only a model forbids other keys, and it stands alone.
    return f"The query parameter {unknown_key(name, list(query.field_info.annotation.model_fields))}."


def _allowed_methods(request: Request) -> str:
    """Of all the routes at this path. The router names only those of the first, and none for a static file."""
    path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
    routes = [route for route in iter_route_contexts(request.app.routes) if route.methods]
    methods = {method for route in routes if route.path_regex.match(path) for method in route.methods or ()} or {"GET"}
    return ", ".join(sorted(methods | {"HEAD"} if "GET" in methods else methods))
