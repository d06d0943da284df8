"""Pictures, and the numbers behind them."""

from fastapi import APIRouter, Request, Response

from downslope.api.gate import TheGate
from downslope.api.openapi import BODY_ERRORS, json_body
from downslope.api.routes.fits import LINE, NO_TABLE
from downslope.fitting.landscape import survey
from downslope.schemas.landscape import LandscapeRequest, LandscapeResponse

router = APIRouter(tags=["Pictures"], responses=BODY_ERRORS | NO_TABLE)

LANDSCAPE_EXAMPLES = {
    "The bowl, with the data": {"dataset": LINE, "resolution": 5, "sample": 100},
    "The trough of one row": {"dataset": LINE, "ranges": [[-2, 4], [0, 4]], "resolution": 5, "rows": [2]},
}


@router.post(
    "/landscape", response_model=LandscapeResponse, openapi_extra=json_body(LandscapeRequest, LANDSCAPE_EXAMPLES)
)
async def landscape(request: Request, gate: TheGate) -> Response:
    """The cost on a grid over two parameters, with the others held at the optimum, and a sample of the data."""
    return await gate.answer(request, LandscapeRequest, survey)
