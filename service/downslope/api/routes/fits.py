"""Fitting, comparing, analysing and generating data."""

import re
from collections.abc import Callable
from typing import Annotated

import msgspec
import orjson
from fastapi import APIRouter, Depends, Header, Response
from pydantic import WithJsonSchema

from downslope.api.gate import TheGate
from downslope.api.openapi import BODY_ERRORS, json_body
from downslope.api.problems import Responses, documented
from downslope.errors import NotFoundError
from downslope.fitting import analysis, selection
from downslope.fitting import fit as fitting
from downslope.fitting.context import Context
from downslope.fitting.sources import generated_data
from downslope.schemas.datasets import Synthetic
from downslope.schemas.replies import (
    AnalyzeResponse,
    CompareResponse,
    FitResponse,
    SyntheticResponse,
)
from downslope.schemas.requests import CompareRequest, FitOrCompareRequest, FitRequest, Subject
from downslope.schemas.selection import SelectRequest, SelectResponse

router = APIRouter(tags=["Fitting"], responses=BODY_ERRORS)

NO_TABLE = documented(NotFoundError)
CSV: Responses = {
    200: {"description": "JSON or, with `Accept: text/csv`, the predictions alone as CSV."}
}
"""CSV is only described: with a second media type, a generated client would expect strings too."""
MODEL: Responses = {
    200: {
        "description": "A file for `downslope predict`.",
        "content": {"application/json": {"schema": {"type": "object"}}},
    }
}
LINE = {"x": [1, 2, 3, 4], "y": [3.1, 4.9, 7.2, 8.8]}
RAVINE = {"synthetic": {"rows": 200, "features": 2, "condition_number": 100}}
FIT_EXAMPLES = {
    "A textbook run": {
        "dataset": LINE,
        "optimizer": {"method": "batch", "learning_rate": 0.1, "max_steps": 20},
    },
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
SELECT_EXAMPLES = {
    "A line or a parabola": {
        "dataset": LINE,
        "candidates": [{"model": {"degree": n}} for n in (1, 2)],
        "folds": 4,
    }
}


Solve = Callable[[FitRequest | CompareRequest, Context], FitResponse | CompareResponse]


async def _solver(
    prefer: Annotated[
        list[str] | None,  # The header may be repeated.
        WithJsonSchema({"type": "string"}),
        Header(description="`fitted-model` adds what `/v1/model` answers, as `fitted_model`."),
    ] = None,
) -> Solve:
    """Return the function that makes the reply which the client prefers."""
    if "fitted-model" in re.split(r"[\s,;]+", ",".join(prefer or ()).lower()):
        return _solve_with_model
    return fitting.solve


def _solve_with_model(
    request: FitRequest | CompareRequest, context: Context
) -> FitResponse | CompareResponse:
    reply, model = fitting.solve_with_model(request, context)
    return reply.model_copy(update={"fitted_model": orjson.Fragment(msgspec.json.encode(model))})


Solver = Annotated[Solve, Depends(_solver)]


@router.post(
    "/fit",
    response_model=FitResponse,
    responses=NO_TABLE | CSV,
    openapi_extra=json_body(FitRequest, FIT_EXAMPLES),
)
async def fit(gate: TheGate, solve: Solver) -> Response:
    """Run one optimizer, and compare where it ends with the closed form.

    Divergence is a result, not an error.
    """
    return await gate.answer_or_csv(FitRequest, solve, fitting.solve_as_csv)


@router.post(
    "/compare",
    response_model=CompareResponse,
    responses=NO_TABLE,
    openapi_extra=json_body(CompareRequest, COMPARE_EXAMPLES),
)
async def compare(gate: TheGate, solve: Solver) -> Response:
    """Run several optimizers on one pass over the data, and rank them by the work they needed."""
    return await gate.answer(CompareRequest, solve)


@router.post(
    "/analyze",
    response_model=AnalyzeResponse,
    responses=NO_TABLE,
    openapi_extra=json_body(Subject, {"A ravine": {"dataset": RAVINE}}),
)
async def analyze(gate: TheGate) -> Response:
    """Give the spectrum, the rank, and each method's stable and best settings. Nothing is run."""
    return await gate.answer(Subject, analysis.analyze)


@router.post(
    "/select",
    response_model=SelectResponse,
    responses=NO_TABLE,
    openapi_extra=json_body(SelectRequest, SELECT_EXAMPLES),
)
async def select(gate: TheGate) -> Response:
    """Compare formulas, degrees and penalties by cross-validation, on the same rows and folds."""
    return await gate.answer(SelectRequest, selection.select)


@router.post(
    "/model",
    responses=NO_TABLE | MODEL,
    openapi_extra=json_body(FitOrCompareRequest, {"A line": {"dataset": LINE}}),
)
async def fit_model(gate: TheGate) -> Response:
    """Run a fit or a comparison, and answer with the model to keep."""

    def work(body: FitOrCompareRequest, context: Context) -> bytes:
        _, model = fitting.solve_with_model(fitting.without_listed_rows(body.root), context)
        return msgspec.json.encode(model)

    return await gate.answer(FitOrCompareRequest, work)


@router.post(
    "/synthetic",
    response_model=SyntheticResponse,
    openapi_extra=json_body(
        Synthetic, {"A noisy line": {"rows": 10, "coefficients": [2], "intercept": 1, "noise": 0.5}}
    ),
)
async def synthetic(gate: TheGate) -> Response:
    """Generate the rows that the same object gives as `dataset.synthetic`."""
    return await gate.answer(Synthetic, generated_data)
