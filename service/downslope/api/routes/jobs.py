"""Fits and comparisons that are posted, watched, cancelled and collected later."""

import re
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Path, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BeforeValidator, WithJsonSchema

from downslope.api.async_jobs import Jobs
from downslope.api.gate import TheGate
from downslope.api.job_replies import job_events, job_json
from downslope.api.jobs.results import model_file, picture, predictions, predictions_as_csv
from downslope.api.jobs.service import digest, repeated
from downslope.api.keys import Owner
from downslope.api.openapi import BODY_ERRORS, json_body
from downslope.api.problems import documented
from downslope.api.routes.fits import COMPARE_EXAMPLES, CSV, FIT_EXAMPLES, MODEL
from downslope.api.routes.plots import IMAGE, Options, Picture
from downslope.errors import ConflictError, NotFoundError, StorageFullError, UnavailableError
from downslope.plots.spec import make_spec
from downslope.schemas.datasets import NewRows
from downslope.schemas.jobs import Job, JobEvent
from downslope.schemas.replies import ModelPredictions
from downslope.schemas.requests import FitOrCompareRequest

router = APIRouter(
    prefix="/jobs",
    tags=["Jobs"],
    responses=documented(NotFoundError, ConflictError, UnavailableError),
)

LONGEST_WAIT_SECONDS = 60
_WAIT = re.compile(r'(?:^|[,;])\s*wait\s*=\s*"?(\d+(?:\.\d+)?)', re.IGNORECASE | re.ASCII)


def _unquoted(key: str | None) -> str | None:
    """The header's standard form is a string of RFC 8941, but most clients send it bare."""
    quoted = re.fullmatch(r'"((?:[^"\\]|\\["\\])*)"', key or "")
    return re.sub(r"\\(.)", r"\1", quoted[1]) if quoted else key


Id = Annotated[str, Path(description="From the reply to `POST /v1/jobs`.")]
Key = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=255,
        description="A request that repeats a key gets the job that the key first made.",
    ),
    BeforeValidator(_unquoted),
]
EVENTS: dict[int | str, dict[str, Any]] = {
    200: {
        "model": JobEvent,
        "content": {"text/event-stream": {"schema": {"type": "object"}}},
    },  # Else "string".
    204: {"description": "`Last-Event-ID` names the final event, so there is nothing more."},
}


class Events(StreamingResponse):
    """FastAPI's own class can answer no 204, and frames a large result on the event loop."""

    media_type = "text/event-stream"


async def _wait_seconds(
    prefer: Annotated[
        list[str] | None,  # The header may be repeated.
        WithJsonSchema({"type": "string"}),
        Header(description=f"`wait=n` waits up to n seconds ({LONGEST_WAIT_SECONDS} at most)."),
    ] = None,
) -> float:
    found = _WAIT.search(",".join(prefer or ()))
    return min(float(found[1]), LONGEST_WAIT_SECONDS) if found else 0


Wait = Annotated[float, Depends(_wait_seconds)]


def _json(body: bytes, status: int = 200, **headers: str) -> Response:
    return Response(body, status, {"Cache-Control": "no-store", **headers}, "application/json")


@router.post(
    "",
    status_code=202,
    response_model=Job,
    responses={
        200: {"model": Job, "description": "The job ended within the time that `Prefer` allowed."}
    }
    | BODY_ERRORS
    | documented(StorageFullError),
    openapi_extra=json_body(FitOrCompareRequest, FIT_EXAMPLES | COMPARE_EXAMPLES),
)
async def submit_job(
    request: Request,
    gate: TheGate,
    jobs: Jobs,
    owner: Owner,
    wait: Wait,
    idempotency_key: Key = None,
) -> Response:
    """Queue the body of a fit or a comparison. It is validated and on disk before the answer."""
    id, earlier = await jobs.call(jobs.service.reserve, idempotency_key, owner)
    if earlier is not None:
        record = repeated(earlier, await gate.with_json(request, lambda body, _: digest(body)))
    else:
        ticket = await gate.with_json(
            request, lambda body, context: jobs.service.prepare(id, body, context)
        )
        record = await jobs.call(jobs.service.accept, id, owner, ticket)
    if wait:
        record = await jobs.wait(request, record, wait)
    status = 200 if wait and record.ending else 202
    return _json(
        await job_json(jobs, record), status, Location=request.url_for("get_job", id=id).path
    )


@router.get("/{id}", response_model=Job)
async def get_job(request: Request, id: Id, jobs: Jobs, owner: Owner, wait: Wait) -> Response:
    """The job's status and progress, and in the end its `result` or its `error`."""
    record = await jobs.call(jobs.service.get, id, owner)
    return _json(await job_json(jobs, await jobs.wait(request, record, wait) if wait else record))


async def _watcher(jobs: Jobs, owner: Owner) -> AsyncIterator[None]:
    with jobs.watching(owner):
        yield


@router.get(
    "/{id}/events", response_class=Events, responses=EVENTS, dependencies=[Depends(_watcher)]
)
async def watch_job(
    id: Id,
    jobs: Jobs,
    owner: Owner,
    last_event_id: Annotated[str, Header(description="To resume a stream.")] = "",
) -> Response:
    """Server-sent events, each with the job as its data.

    They are called `progress`, until a final `succeeded`, `failed` or `cancelled`. If the job is deleted, the final
    event is `gone`, with a problem as its data.
    """
    record = await jobs.call(jobs.service.get, id, owner)
    seen = int(last_event_id) if re.fullmatch(r"[0-9]{1,18}", last_event_id) else -1
    if record.ending and seen == record.revision:
        return Response(status_code=204)
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return Events(job_events(jobs, record, seen), headers=headers)


@router.post("/{id}/cancel", response_model=Job)
async def cancel_job(id: Id, jobs: Jobs, owner: Owner) -> Response:
    """Stop a job that is queued or running. One that has ended stays as it is."""
    return _json(await job_json(jobs, await jobs.call(jobs.service.cancel, id, owner)))


@router.post(
    "/{id}/predict",
    response_model=ModelPredictions,
    responses=BODY_ERRORS | CSV,
    openapi_extra=json_body(
        NewRows, {"Numbers": {"x": [5, 6]}, "Named columns": {"records": [{"x1": 5}]}}
    ),
)
async def predict_with_job(
    request: Request, id: Id, gate: TheGate, jobs: Jobs, owner: Owner
) -> Response:
    """Apply the parameters that the job found, and those of the closed form, to new rows."""
    record = await jobs.call(jobs.service.succeeded, id, owner)
    stored = jobs.service.store, record
    return await gate.answer_or_csv(
        request, NewRows, partial(predictions, *stored), partial(predictions_as_csv, *stored)
    )


@router.get("/{id}/model", responses=MODEL)
async def get_job_model(
    request: Request, id: Id, gate: TheGate, jobs: Jobs, owner: Owner
) -> Response:
    """The model that the job stored, to keep after the job is gone."""
    record = await jobs.call(jobs.service.succeeded, id, owner)
    return _json(await gate.run(request, lambda _: model_file(jobs.service.store, record)))


@router.get("/{id}/plots/{kind}", response_class=Response, responses=IMAGE)
async def plot_job(
    request: Request,
    id: Id,
    kind: Picture,
    options: Options,
    gate: TheGate,
    jobs: Jobs,
    owner: Owner,
) -> Response:
    """Draw the job's result, with the kinds and options of `/v1/plots/{kind}`. Nothing is run again."""
    spec, record = make_spec(kind, options), await jobs.call(jobs.service.succeeded, id, owner)
    image = await gate.run(
        request, lambda context: picture(jobs.service.store, record, spec, context)
    )
    return Response(image, media_type=spec.media_type)


@router.delete("/{id}", status_code=204)
async def delete_job(id: Id, jobs: Jobs, owner: Owner) -> None:
    """Stop the job if it has not ended, and remove its request, its data and its result."""
    await jobs.call(jobs.service.delete, id, owner)
