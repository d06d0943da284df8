"""Fits and comparisons that are posted, watched, cancelled and collected later."""

import re
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Path, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BeforeValidator, WithJsonSchema

from downslope.api.gate import JSON, TheGate
from downslope.api.jobs import results
from downslope.api.jobs.async_service import Jobs
from downslope.api.jobs.records import Record
from downslope.api.jobs.replies import job_events, job_json
from downslope.api.jobs.service import check_same_request, digest
from downslope.api.keys import Owner
from downslope.api.openapi import BODY_ERRORS, json_body
from downslope.api.problems import Responses, documented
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
NO_STORE = {"Cache-Control": "no-store"}


def _unquoted(key: str | None) -> str | None:
    """Remove the quotes of an RFC 8941 string, which most clients leave off an idempotency key."""
    if quoted := re.fullmatch(r'"((?:[^"\\]|\\["\\])*)"', key or ""):
        return re.sub(r"\\(.)", r"\1", quoted[1])
    return key


async def _wait_seconds(
    prefer: Annotated[
        list[str] | None,  # The header may be repeated.
        WithJsonSchema({"type": "string"}),
        Header(description=f"`wait=n` waits up to n seconds ({LONGEST_WAIT_SECONDS} at most)."),
    ] = None,
) -> float:
    if found := re.search(
        r'(?ai)(?:^|[,;])\s*wait\s*=\s*"?(\d+(?:\.\d+)?)', ",".join(prefer or ())
    ):
        return min(float(found[1]), LONGEST_WAIT_SECONDS)
    return 0


async def _job_in_path(
    id: Annotated[str, Path(description="From the reply to `POST /v1/jobs`.")],
    jobs: Jobs,
    owner: Owner,
) -> Record:
    return await jobs.call(jobs.get, id, owner)


AnyJob = Annotated[Record, Depends(_job_in_path)]


async def _succeeded_job(job: AnyJob) -> Record:
    if job.status == "succeeded":
        return job
    remedy = "Post the request again." if job.ending else "Wait until it has succeeded."
    raise ConflictError(
        f"This job has the status {job.status}, and so no result. {remedy}", code="no_result"
    )


async def _hold_watcher_place(jobs: Jobs, owner: Owner) -> AsyncIterator[None]:
    with jobs.watching(owner):
        yield


SucceededJob = Annotated[Record, Depends(_succeeded_job)]
Wait = Annotated[float, Depends(_wait_seconds)]
IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=255,
        description="A request that repeats a key gets the job that the key first made.",
    ),
    BeforeValidator(_unquoted),
]
EVENTS: Responses = {
    # Without a type here, the schema of an event would also say that it is a string.
    200: {"model": JobEvent, "content": {"text/event-stream": {"schema": {"type": "object"}}}},
    204: {"description": "`Last-Event-ID` names the final event, so there is nothing more."},
}


class Events(StreamingResponse):
    """A stream of events. FastAPI's own allows no 204, and frames a result on the event loop."""

    media_type = "text/event-stream"


def _json(body: bytes) -> Response:
    return Response(body, headers=NO_STORE, media_type=JSON)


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
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Queue the body of a fit or a comparison. It is validated and on disk before the answer."""
    id, job = await jobs.call(jobs.reserve, idempotency_key, owner)
    if job:
        check_same_request(job, await gate.with_json(lambda body, _: digest(body)))
    else:
        ticket = await gate.with_json(partial(jobs.prepare, id))
        job = await jobs.call(jobs.accept, id, owner, ticket)
    job = await jobs.wait(request, job, wait)
    response = _json(await job_json(jobs, job))
    response.headers["Location"] = request.url_for("get_job", id=id).path
    if not (wait and job.ending):
        response.status_code = 202
    return response


@router.get("/{id}", response_model=Job)
async def get_job(request: Request, job: AnyJob, jobs: Jobs, wait: Wait) -> Response:
    """Give the job's status and progress, and in the end its `result` or its `error`."""
    return _json(await job_json(jobs, await jobs.wait(request, job, wait)))


@router.get(
    "/{id}/events",
    response_class=Events,
    responses=EVENTS,
    dependencies=[Depends(_hold_watcher_place)],
)
async def watch_job(
    job: AnyJob,
    jobs: Jobs,
    last_event_id: Annotated[str, Header(description="To resume a stream.")] = "",
) -> Response:
    """Send server-sent events, each with the job as its data.

    They are called `progress`, until a final `succeeded`, `failed` or `cancelled`. If the job is
    deleted, the final event is `gone`, with a problem as its data.
    """
    seen = -1
    if re.fullmatch("[0-9]{1,18}", last_event_id):
        seen = int(last_event_id)
    if job.ending and seen == job.revision:
        return Response(status_code=204)
    return Events(job_events(jobs, job, seen), headers=NO_STORE | {"X-Accel-Buffering": "no"})


@router.post("/{id}/cancel", response_model=Job)
async def cancel_job(job: AnyJob, jobs: Jobs) -> Response:
    """Stop a job that is queued or running. One that has ended stays as it is."""
    return _json(await job_json(jobs, await jobs.call(jobs.cancel, job)))


@router.post(
    "/{id}/predict",
    response_model=ModelPredictions,
    responses=BODY_ERRORS | CSV,
    openapi_extra=json_body(
        NewRows, {"Numbers": {"x": [5, 6]}, "Named columns": {"records": [{"x1": 5}]}}
    ),
)
async def predict_with_job(job: SucceededJob, gate: TheGate, jobs: Jobs) -> Response:
    """Apply the parameters that the job found, and those of the closed form, to new rows."""
    as_json = partial(results.predictions, jobs.store, job)
    as_csv = partial(results.predictions_as_csv, jobs.store, job)
    return await gate.answer_or_csv(NewRows, as_json, as_csv)


@router.get("/{id}/model", responses=MODEL)
async def get_job_model(job: SucceededJob, gate: TheGate, jobs: Jobs) -> Response:
    """Give the model that the job stored, to keep after the job is gone."""
    return _json(await gate.run(lambda _: results.model_file(jobs.store, job)))


@router.get("/{id}/plots/{kind}", response_class=Response, responses=IMAGE)
async def plot_job(
    job: SucceededJob, kind: Picture, options: Options, gate: TheGate, jobs: Jobs
) -> Response:
    """Draw the job's result without running it again.

    The kinds and the options are those of `/v1/plots/{kind}`.
    """
    spec = make_spec(kind, options)
    image = await gate.run(partial(results.picture, jobs.store, job, spec))
    return Response(image, media_type=spec.media_type)


@router.delete("/{id}", status_code=204)
async def delete_job(job: AnyJob, jobs: Jobs) -> None:
    """Stop the job if it has not ended, and remove its request, its data and its result."""
    await jobs.call(jobs.queue.delete, job)
