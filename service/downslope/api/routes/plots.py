"""Pictures, and the numbers behind them."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from downslope.api.gate import TheGate
from downslope.api.openapi import BODY_ERRORS, json_body
from downslope.api.problems import Responses
from downslope.api.routes.fits import LINE, NO_TABLE, SELECT_EXAMPLES
from downslope.fitting.selection import select
from downslope.plots import pictures
from downslope.plots.landscape.grid import cost_grid
from downslope.plots.spec import make_spec
from downslope.schemas.landscape import LandscapeRequest, LandscapeResponse
from downslope.schemas.plots import MEDIA_TYPES, Kind, PlotOptions, SelectPlotOptions
from downslope.schemas.requests import FitOrCompareRequest
from downslope.schemas.selection import SelectRequest

router = APIRouter(tags=["Pictures"], responses=BODY_ERRORS | NO_TABLE)

Options = Annotated[PlotOptions, Query()]
Picture = Annotated[Kind, Path(description="What to draw.")]
IMAGE: Responses = {
    200: {
        "description": "The picture.",
        "content": {
            media: {"schema": {"type": "string", "format": "binary"}}
            for media in MEDIA_TYPES.values()
        },
    }
}

PLOT_EXAMPLES = {
    "Three learning rates": {
        "dataset": LINE,
        "optimizers": [{"learning_rate": rate, "max_steps": 200} for rate in (0.02, 0.2, 0.25)],
    },
    "One row at a time": {
        "dataset": LINE,
        "optimizer": {"method": "sgd", "learning_rate": 0.03, "epochs": 20},
    },
}
LANDSCAPE_EXAMPLES = {
    "The bowl, with the data": {"dataset": LINE, "resolution": 5, "sample": 100},
    "The trough of one row": {
        "dataset": LINE,
        "ranges": [[-2, 4], [0, 4]],
        "resolution": 5,
        "rows": [2],
    },
}


@router.post(
    "/landscape",
    response_model=LandscapeResponse,
    openapi_extra=json_body(LandscapeRequest, LANDSCAPE_EXAMPLES),
)
async def landscape(gate: TheGate) -> Response:
    """Give the cost on a grid over two parameters, and a sample of the data.

    The other parameters are held at the optimum.
    """
    return await gate.answer(LandscapeRequest, cost_grid)


@router.post(
    "/plots/{kind}",
    response_class=Response,
    responses=IMAGE,
    openapi_extra=json_body(FitOrCompareRequest, PLOT_EXAMPLES),
)
async def plot(kind: Picture, options: Options, gate: TheGate) -> Response:
    """Run a fit or a comparison, and draw it.

    `fit` and `contour` can also be a GIF, and `batch_surface` is always one.
    """
    spec = make_spec(kind, options)
    return await gate.answer(
        FitOrCompareRequest,
        lambda body, context: pictures.plot(body.root, spec, context),
        spec.media_type,
    )


@router.post(
    "/select/plot",
    response_class=Response,
    responses=IMAGE,
    openapi_extra=json_body(SelectRequest, SELECT_EXAMPLES),
)
async def plot_selection(query: Annotated[SelectPlotOptions, Query()], gate: TheGate) -> Response:
    """Draw the cross-validated error of each candidate, or its fit to the data.

    The options are `format`, `width`, `height` and `title`, and for `fit` also `ranges`.
    """
    options = PlotOptions.model_construct(**query.model_dump(exclude={"kind"}))
    if query.kind == "fit":
        spec = make_spec("fit", options)
        return await gate.answer(
            SelectRequest,
            lambda body, context: pictures.plot_candidates(body, spec, context),
            spec.media_type,
        )
    spec = make_spec("coefficients", options)
    return await gate.answer(
        SelectRequest,
        lambda body, context: pictures.plot_selection(select(body, context), spec, context),
        spec.media_type,
    )
