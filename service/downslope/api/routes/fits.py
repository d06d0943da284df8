"""Fitting, comparing, analysing and generating data."""

from fastapi import APIRouter, Request, Response

from downslope.api.gate import TheGate
from downslope.api.openapi import BODY_ERRORS, json_body
from downslope.api.problems import documented
from downslope.errors import NotFoundError
from downslope.fitting import analysis, runs
from downslope.fitting.sources import generated_data
from downslope.schemas.datasets import Synthetic
from downslope.schemas.replies import AnalyzeResponse, CompareResponse, FitResponse, SyntheticResponse
from downslope.schemas.requests import CompareRequest, FitRequest, Subject

router = APIRouter(tags=["Fitting"], responses=BODY_ERRORS)

NO_TABLE = documented(NotFoundError)
LINE = {"x": [1, 2, 3, 4], "y": [3.1, 4.9, 7.2, 8.8]}
RAVINE = {"synthetic": {"rows": 200, "features": 2, "condition_number": 100}}
FIT_EXAMPLES = {
    "A textbook run": {"dataset": LINE, "optimizer": {"method": "batch", "learning_rate": 0.1, "max_steps": 20}},
    "A data set alone": {"dataset": LINE},
    "Named columns and a prediction": {
        "dataset": {
            "records": [
                {"area": 52, "district": "north", "price": 210},
                {"area": 75, "district": "south", "price": 340},
                {"area": 61, "district": "north", "price": 255},
                {"area": 90, "district": "south", "price": 395},
                {"area": 83, "district": "north", "price": 330},
            ],
            "target": "price",
        },
        "predict": {"records": [{"area": 70, "district": "south"}]},
    },
}
COMPARE_EXAMPLES = {
    "Three methods in a ravine": {
        "dataset": RAVINE,
        "optimizers": [{"method": "batch"}, {"method": "momentum"}, {"method": "adam"}],
        "history": {"max_points": 20},
    }
}


@router.post("/fit", response_model=FitResponse, responses=NO_TABLE, openapi_extra=json_body(FitRequest, FIT_EXAMPLES))
async def fit(request: Request, gate: TheGate) -> Response:
    """Run one optimizer, and compare where it ends with the closed form. Divergence is a result, not an error."""
    return await gate.answer(request, FitRequest, runs.solve)


@router.post(
    "/compare",
    response_model=CompareResponse,
    responses=NO_TABLE,
    openapi_extra=json_body(CompareRequest, COMPARE_EXAMPLES),
)
async def compare(request: Request, gate: TheGate) -> Response:
    """Run several optimizers over one pass of the data, and rank them by the work that they needed."""
    return await gate.answer(request, CompareRequest, runs.solve)


@router.post(
    "/analyze",
    response_model=AnalyzeResponse,
    responses=NO_TABLE,
    openapi_extra=json_body(Subject, {"A ravine": {"dataset": RAVINE}}),
)
async def analyze(request: Request, gate: TheGate) -> Response:
    """The spectrum, the rank, and the stable and the best settings of each method, without running."""
    return await gate.answer(request, Subject, analysis.analyze)


@router.post(
    "/synthetic",
    response_model=SyntheticResponse,
    openapi_extra=json_body(
        Synthetic, {"A noisy line": {"rows": 10, "coefficients": [2], "intercept": 1, "noise": 0.5}}
    ),
)
async def synthetic(request: Request, gate: TheGate) -> Response:
    """The rows that the same object gives as `dataset.synthetic`."""
    return await gate.answer(request, Synthetic, generated_data)
