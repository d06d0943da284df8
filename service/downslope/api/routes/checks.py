"""Checking a caller's own training loop."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from downslope.api.gate import TheGate
from downslope.api.openapi import BODY_ERRORS, json_body
from downslope.api.routes.fits import LINE, NO_TABLE
from downslope.api.routes.plots import IMAGE
from downslope.checking import picture, verdict
from downslope.schemas.checks import CheckPlotOptions, CheckRequest, CheckResponse

router = APIRouter(tags=["Checking"], responses=BODY_ERRORS | NO_TABLE)

EXAMPLES = {
    "A loop that forgets zero_grad": {
        "dataset": LINE,
        "optimizer": {"learning_rate": 0.1},
        "trajectory": [[0, 0], [0.6, 1.7425], [1.304375, 3.770625]],
    }
}


@router.post(
    "/check", response_model=CheckResponse, openapi_extra=json_body(CheckRequest, EXAMPLES)
)
async def check(gate: TheGate) -> Response:
    """Tell whether a trajectory is what its optimizer would give.

    If it is not, the reply says where it first departs, and which mistake does that.
    """
    return await gate.answer(CheckRequest, verdict.check)


@router.post(
    "/check/plot",
    response_class=Response,
    responses=IMAGE,
    openapi_extra=json_body(CheckRequest, EXAMPLES),
)
async def plot_check(options: Annotated[CheckPlotOptions, Query()], gate: TheGate) -> Response:
    """Draw the trajectory over the optimizer's own, and the error of each step."""
    spec = picture.check_spec(options)
    return await gate.answer(
        CheckRequest, lambda body, context: picture.plot_check(body, spec, context), spec.media_type
    )
