"""Every error as an RFC 9457 problem."""

from collections.abc import Mapping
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
"""The status of a request whose client is gone. It is seen only in the log and the metrics."""

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}

Responses = dict[int | str, dict[str, Any]]
"""A route's `responses`: what the OpenAPI document says of each status."""


def problem(error: DownslopeError) -> Response:
    return Response(encode(Problem.of(error)), error.status, _HEADERS.get(error.status), MEDIA_TYPE)


def documented(*errors: type[DownslopeError]) -> Responses:
    """Return the `responses` of a route that can fail in these ways."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {error.status: {"description": error.__doc__, "content": content} for error in errors}


def install(app: FastAPI) -> None:
    """Make the app answer every expected exception with a problem."""
    expected = (DownslopeError, RequestValidationError, HTTPException, MemoryError)
    for kind in (*expected, ClientDisconnect, CancelledError):
        app.add_exception_handler(kind, _answer)


async def _answer(request: Request, error: Exception) -> Response:
    path = request.scope["path"]
    match error:
        case DownslopeError():
            return problem(error)
        case RequestValidationError():
            faults = [Fault("", _describe(request, each)) for each in error.errors()[:MAX_FAULTS]]
            return problem(InvalidInputError(faults[0].detail, faults=faults))
        case HTTPException(status_code=WrongMethodError.status):
            allowed = _allowed_methods(request)
            detail = f"{path} does not take {request.method}. Use {allowed}."
            response = problem(WrongMethodError(detail))
            response.headers["Allow"] = allowed
            return response
        case HTTPException():
            detail = f"There is nothing at {path}. /docs lists the endpoints, such as POST /v1/fit."
            return problem(NotFoundError(detail))
        case MemoryError():
            detail = (
                "The service ran out of memory. Try again later, or use fewer rows or features."
            )
            return problem(UnavailableError(detail, code="out_of_memory"))
    return Response(status_code=CLIENT_LEFT)


def _describe(request: Request, error: Mapping[str, Any]) -> str:
    """Return a sentence for one of pydantic's errors about a path, query or header parameter."""
    place = error["loc"][0]
    name = error["loc"][:2][-1]
    if error["type"] != "extra_forbidden":
        message = error["msg"].removeprefix("Value error, ")
        return f"The {place} parameter {name} is wrong: {message}."
    # Only a model forbids other keys, and such a model is the route's whole query.
    (query,) = request.scope["route"].dependant.query_params
    known = list(query.field_info.annotation.model_fields)
    return f"The query parameter {correct(name, {}, known).message}"


def _allowed_methods(request: Request) -> str:
    """Return the methods of all routes at this path. The router would name only the first's."""
    path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
    methods: set[str] = set()
    for route in iter_route_contexts(request.app.routes):
        if route.methods and route.path_regex.match(path):
            methods.update(route.methods)
    if "GET" in methods or not methods:  # A static file has no route.
        methods.update(("GET", "HEAD"))
    return ", ".join(sorted(methods))
