"""Serving the playground: its files, the Plotly bundle, and the methods that it offers."""

import mimetypes
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.staticfiles import StaticFiles

from downslope.optimize.theory import Searching
from downslope.schemas.optimizers import LOOP_FIELDS, METHODS, Iterative, Ordered

WEB = Path(__file__).parent / "web"
BUNDLE = "plotly.min.js"

POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "connect-src 'self'",
    "img-src 'self'",
    "style-src 'self' 'unsafe-inline'",  # Plotly writes its own styles into the page.
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(POLICY),
    # Browsers always revalidate, so that an upgrade never mixes old modules with new ones.
    "Cache-Control": "no-cache",
}

# Browsers refuse a module of any other type, and Windows' registry often says text/plain.
mimetypes.add_type("text/javascript", ".js")

# The bundle is found through the wheel's metadata, since importing plotly would slow every start.
_plotly_files = StaticFiles(
    directory=str(distribution("plotly").locate_file("plotly/package_data"))
)


async def _add_headers(response: Response) -> None:
    response.headers.update(HEADERS)


router = APIRouter(dependencies=[Depends(_add_headers)], include_in_schema=False)
router.frontend("/", directory=WEB, fallback=None)


@router.api_route(f"/{BUNDLE}", methods=["GET", "HEAD"])
async def plotly_bundle(request: Request) -> Response:
    response = await _plotly_files.get_response(BUNDLE, request.scope)
    await _add_headers(response)
    return response


@router.get("/methods.json")
def methods() -> dict[str, Any]:
    return {name: _offer(model) for name, model in METHODS.items() if issubclass(model, Iterative)}


@cache
def _offer(model: type[Iterative]) -> dict[str, Any]:
    """Describe a method for the page. `settings` has the JSON schema of each field of its own."""
    fields = model.model_json_schema()["properties"]
    rates = [word for form in fields["learning_rate"]["oneOf"] for word in form.get("enum", ())]
    return {
        "name": model.title or model.__name__,
        "stochastic": model.rows_per_step != "all",
        "linear": model.algorithm.theory.is_linear,
        "searching": isinstance(model.algorithm.theory, Searching),
        "searches": [word for word in rates if word != "auto"],
        "l1": model.algorithm.theory.takes_l1,
        "settings": {
            name: schema
            for name, schema in fields.items()
            if name not in (*Ordered.model_fields, *LOOP_FIELDS)
        },
    }
