"""Every error as an RFC 9457 problem."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from downslope.control import CancelledError
from downslope.errors import (
    DownslopeError,
    Fault,
    InvalidInputError,
    NotFoundError,
    UnavailableError,
    WrongMethodError,
)
from downslope.schemas.corrections import correct
from downslope.schemas.encoding import encode
from downslope.schemas.problems import MAX_FAULTS, Problem

MEDIA_TYPE = "application/problem+json"
CLIENT_LEFT = 499
RETRY_SECONDS = 2

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": str(RETRY_SECONDS)}}


def problem(error: DownslopeError, headers: Mapping[str, str] | None = None) -> Response:
    headers = {**_HEADERS.get(error.status, {}), **(headers or {})}
    return Response(encode(Problem.of(error)), error.status, headers, MEDIA_TYPE)


def documented(*errors: type[DownslopeError]) -> dict[int | str, dict[str, Any]]:
    """The `responses` of a route that can fail in these ways."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {error.status: {"description": error.__doc__, "content": content} for error in errors}


def install(app: FastAPI) -> None:
    @app.exception_handler(DownslopeError)
    async def refused(request: Request, error: DownslopeError) -> Response:
        return problem(error)

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(request: Request, error: RequestValidationError) -> Response:
        faults = [
            Fault("", _wrong_parameter(request, item)) for item in error.errors()[:MAX_FAULTS]
        ]
        return problem(InvalidInputError(faults[0].detail, faults=faults))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        path = request.scope["path"]
        if error.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
            allowed = _allowed_methods(request)
            return problem(
                WrongMethodError(f"{path} does not take {request.method}. Use {allowed}."),
                {"Allow": allowed},
            )
        return problem(
            NotFoundError(
                f"There is nothing at {path}. /docs lists the endpoints, such as POST /v1/fit."
            )
        )

    @app.exception_handler(MemoryError)
    async def exhausted(request: Request, error: MemoryError) -> Response:
        return problem(
            UnavailableError(
                "The service ran out of memory. Try again later, or use fewer rows or features.",
                code="out_of_memory",
            )
        )

    @app.exception_handler(ClientDisconnect)
    @app.exception_handler(CancelledError)
    async def abandoned(request: Request, error: Exception) -> Response:
        return Response(status_code=CLIENT_LEFT)  # Seen only in the log.


def _wrong_parameter(request: Request, error: Mapping[str, Any]) -> str:
    place, name = error["loc"][0], error["loc"][:2][-1]
    if error["type"] != "extra_forbidden":
        return f"The {place} parameter {name} is wrong: {error['msg']}."
    (query,) = request.scope[
        "route"
    ].dependant.query_params  # Only a model forbids other keys, and it stands alone.
    return f"The query parameter {correct(name, {}, list(query.field_info.annotation.model_fields)).message}"


def _allowed_methods(request: Request) -> str:
    """Of all the routes at this path. The router names only those of the first, and none for a static file."""
    path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
    routes = [route for route in iter_route_contexts(request.app.routes) if route.methods]
    methods = {
        method for route in routes if route.path_regex.match(path) for method in route.methods or ()
    } or {"GET"}
    return ", ".join(sorted(methods | {"HEAD"} if "GET" in methods else methods))
