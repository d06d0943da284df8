"""Calls that a service answers."""

import math
import tempfile
import time
import uuid
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import partial
from itertools import count
from typing import Any, BinaryIO, Self, TypeVar
from urllib.parse import quote

import httpx
import numpy as np
import orjson
from pydantic import BaseModel, ValidationError

from downslope.errors import (
    ConflictError,
    DownslopeError,
    Fault,
    InvalidInputError,
    NotFoundError,
    UnavailableError,
    error_class,
)
from downslope.fitting.fitted_model import FittedModel, read_model
from downslope.fitting.synthetic import default_names
from downslope.interface import frames
from downslope.interface.calls import Call, Fitter, R, is_file, make_call, new_rows, opened, plain
from downslope.interface.checks import CheckResult
from downslope.interface.progress import ProgressBar
from downslope.interface.results import AnalyzeResult, CompareResult, FitResult, SelectResult
from downslope.plots.spec import Spec
from downslope.schemas import jobs
from downslope.schemas.datasets import ArrayData, NewRows, StoredData, TableFields
from downslope.schemas.decoding import validate
from downslope.schemas.encoding import encode
from downslope.schemas.problems import Problem
from downslope.schemas.replies import ModelPredictions
from downslope.schemas.requests import CompareRequest, FitRequest
from downslope.schemas.tables import DatasetResponse, UploadOptions
from downslope.wording import quoted

M = TypeVar("M", bound=BaseModel)

BINARY_NUMBERS = 200_000
"""From about here, an upload and its deletion take less time than the same numbers as JSON."""
POLL_SECONDS = 0.5
FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 300.0
"""A service that asks for more patience than this is reported as unavailable."""


class Client(Fitter):
    """A Downslope service. `retries` counts further tries of a request; other keywords go to `httpx.Client`."""

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        api_key: str | None = None,
        retries: int = 5,
        **options: Any,
    ) -> None:
        self._retries = retries
        options.setdefault("timeout", httpx.Timeout(600, connect=10))
        self._http = httpx.Client(base_url=url, **options)
        if api_key is not None:
            self._http.headers["Authorization"] = f"Bearer {api_key}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def upload(self, data: Any, **options: Any) -> DatasetResponse:
        """Store a path, an open file or a frame until it is deleted. Give the reply to `fit` in the place of `x`."""
        query = validate(plain(options), UploadOptions).model_dump(exclude_defaults=True)
        with ExitStack() as stack:
            if is_file(data):
                file = stack.enter_context(opened(data))
            elif (frame := frames.as_frame(data)) is not None:
                frames.write_parquet(frame, file := stack.enter_context(tempfile.TemporaryFile()))
            else:
                raise InvalidInputError(
                    f"Upload a path, an open file or a data frame, not a {type(data).__name__}."
                )
            return _parsed(self._send("POST", "/datasets", file, params=query), DatasetResponse)

    def dataset(self, id: str) -> DatasetResponse:
        """What the upload answered."""
        return _parsed(self._send("GET", _path("datasets", id)), DatasetResponse)

    def delete(self, dataset: DatasetResponse | str) -> None:
        self._send("DELETE", _path("datasets", dataset if isinstance(dataset, str) else dataset.id))

    def submit(self, x: Any = None, y: Any = None, **fields: Any) -> "Job":
        """Queue a fit or, with `optimizers`, a comparison. However often the request is tried, it makes one job."""
        call = make_call(CompareRequest if "optimizers" in fields else FitRequest, x, y, fields)
        with self._body(call) as body:
            response = self._send(
                "POST", "/jobs", body, headers={"Idempotency-Key": str(uuid.uuid4())}
            )
        return Job(self, _parsed(response, jobs.Job).root.id)

    def job(self, id: str) -> "Job":
        return Job(self, id)

    def answer(self, endpoint: str, call: Call[Any], result: type[R]) -> R:
        with self._body(call) as body:
            reply = _parsed(self._send("POST", f"/{endpoint}", body), result)
        if isinstance(reply, AnalyzeResult | SelectResult):
            return reply

        def draw(spec: Spec) -> bytes:
            with self._body(
                call
            ) as body:  # The service kept nothing, and the same request gives the same runs.
                return self._send("POST", f"/plots/{spec.kind}", body, params=_query(spec)).content

        def keep() -> FittedModel:
            with self._body(call) as body:
                return read_model(self._send("POST", "/model", body).content)

        return reply.backed_by(draw, keep)

    def answer_check(self, call: Call[Any]) -> CheckResult:
        def post(path: str, **options: Any) -> httpx.Response:
            with self._body(call) as body:
                return self._send("POST", path, body, **options)

        result = _parsed(post("/check"), CheckResult)
        return result.drawn_by(
            lambda options: (
                post("/check/plot", params=options.model_dump(exclude_none=True)).content
            )
        )

    @contextmanager
    def _body(self, call: Call[Any]) -> Iterator[bytes]:
        """The request as JSON. A file, a frame or large arrays are uploaded first, and deleted afterwards."""
        request, dataset = call.request, call.request.dataset
        with ExitStack() as stack:
            stored = partial(self._lend, stack)
            if call.new_source is not None:
                request = request.model_copy(
                    update={"predict": NewRows(id=stored(call.new_source, **call.new_reading).id)}
                )
            if call.source is not None:
                fields = dataset.model_dump(
                    include=set(TableFields.model_fields), exclude_unset=True
                )
                dataset = StoredData(
                    id=stored(call.source, **plain(dict(call.reading or ()))).id, **fields
                )
            elif (
                isinstance(dataset, ArrayData)
                and dataset.x.size >= BINARY_NUMBERS
                and (columns := _columns(dataset))
            ):
                table = stored(columns)
                # A table's names are tidied, and its numbers may be taken for dates. Arrays must mean what they say.
                if [(c.name, c.type, c.problem) for c in table.columns] == [
                    (name, "number", None) for name in columns
                ]:
                    weights = None if dataset.weights is None else "weights"
                    features = [name for name in columns if name not in ("y", weights)]
                    dataset = StoredData(
                        id=table.id, target="y", features=features, weights=weights
                    )
            yield encode(request.model_copy(update={"dataset": dataset}))

    def _lend(self, stack: ExitStack, data: Any, **options: Any) -> DatasetResponse:
        """Upload it for as long as the stack is open."""
        table = self.upload(data, **options)
        stack.callback(self._discard, table)
        return table

    def _discard(self, table: DatasetResponse) -> None:
        """A failure to tidy up must not cost the result, nor hide the error that came before it."""
        try:
            self.delete(table)
        except DownslopeError as error:
            warnings.warn(
                f"The service still holds the data set {table.id}: {error.detail}", stacklevel=2
            )

    def _send(
        self, method: str, path: str, body: bytes | BinaryIO | None = None, **options: Any
    ) -> httpx.Response:
        headers = options.pop("headers", {}) | (
            {"Content-Type": "application/json"} if isinstance(body, bytes) else {}
        )
        for tried in count():
            error: DownslopeError
            if is_upload := body is not None and not isinstance(body, bytes):
                headers["Content-Length"] = str(body.seek(0, 2))
                body.seek(0)
            try:
                response = self._http.request(
                    method, f"/v1{path}", content=body, headers=headers, **options
                )
            except httpx.RequestError as cause:
                place = self._http.base_url.copy_with(username=None, password=None)
                error = UnavailableError(
                    f"No answer from {place}: {cause or type(cause).__name__}.", code="unreachable"
                )
                # An upload that may have arrived is not sent again, since nobody could delete the first copy.
                again = isinstance(cause, httpx.ConnectError) or not (
                    is_upload or isinstance(cause, httpx.ReadTimeout)
                )
                pause = FIRST_PAUSE_SECONDS * 2**tried if again else math.inf
            else:
                if response.is_success:
                    return response
                error, pause = _error(response), _retry_after(response)
            if tried >= self._retries or not pause <= LONGEST_PAUSE_SECONDS:
                break
            time.sleep(pause)
        raise error


class Job:
    """A fit or a comparison that a service runs, and keeps until it is deleted."""

    def __init__(self, client: Client, id: str) -> None:
        self.id = id
        self._client = client

    def _send(
        self, method: str, path: str = "", body: bytes | None = None, **options: Any
    ) -> httpx.Response:
        return self._client._send(method, _path("jobs", self.id) + path, body, **options)

    def __repr__(self) -> str:
        return f"Job({self.id!r})"

    def status(self, wait: float = 0) -> jobs.FitJob | jobs.CompareJob:
        """The job as it is now, or as soon as it ends if that is within `wait` seconds."""
        return _parsed(self._send("GET", headers={"Prefer": f"wait={wait:.3f}"}), jobs.Job).root

    def result(self, timeout: float = math.inf) -> FitResult | CompareResult:
        """Wait for the end, with a progress bar. After a timeout or an interrupt the job goes on."""
        deadline = time.monotonic() + timeout
        with ProgressBar() as bar:
            while not (
                job := self.status(max(0, min(POLL_SECONDS, deadline - time.monotonic())))
            ).finished_at:
                if time.monotonic() >= deadline:
                    raise UnavailableError(
                        f"Job {self.id} is still {job.status} after {timeout:g} s.",
                        code="timed_out",
                    )
                bar.show(
                    job.status.title(),
                    job.progress.step / max(1, job.progress.max_steps) if job.progress else 0,
                )
        if job.result is None:
            raise (
                _of_problem(job.error)
                if job.error
                else ConflictError(f"Job {self.id} was cancelled.", code="cancelled")
            )
        result = FitResult.of(job.result) if job.kind == "fit" else CompareResult.of(job.result)
        return result.backed_by(
            lambda spec: self._send("GET", f"/plots/{spec.kind}", params=_query(spec)).content,
            lambda: read_model(self._send("GET", "/model").content),
        )

    def predict(self, rows: Any, **reading: Any) -> ModelPredictions:
        """For numbers, records, a frame, an upload, or a file with the options for reading it."""
        fields, source = new_rows(rows)
        with ExitStack() as stack:
            body = encode(
                validate(fields or {"id": self._client._lend(stack, source, **reading).id}, NewRows)
            )
            return _parsed(self._send("POST", "/predict", body), ModelPredictions)

    def cancel(self) -> None:
        self._send("POST", "/cancel")

    def delete(self) -> None:
        """Stop the job, and remove its request, its data and its result."""
        self._send("DELETE")


def _path(collection: str, id: str) -> str:
    if not id.isalnum():
        raise NotFoundError(f"{quoted(id)} is not an id.")
    return f"/{collection}/{quote(id)}"


def _query(spec: Spec) -> dict[str, Any]:
    return spec.options.model_dump(exclude_defaults=True)


def _columns(arrays: ArrayData) -> dict[str, Any] | None:
    """The arrays as named columns, unless two would have one name."""
    x = arrays.x.reshape(len(arrays.x), -1)
    columns = [
        *zip(arrays.feature_names or default_names(x.shape[1]), x.T, strict=True),
        ("y", np.ravel(arrays.y)),
    ]
    columns += [] if arrays.weights is None else [("weights", arrays.weights.ravel())]
    return dict(columns) if len(dict(columns)) == len(columns) else None


def _parsed(response: httpx.Response, model: type[M]) -> M:
    try:
        return model.model_validate(orjson.loads(response.content))
    except ValueError as error:
        reason = f"The answer to {response.request.url.path} is not that of this version of Downslope. Check the URL."
        raise DownslopeError(reason, code="unexpected_reply") from error


def _error(response: httpx.Response) -> DownslopeError:
    with suppress(ValidationError):
        return _of_problem(Problem.model_validate_json(response.content))
    reason = (
        f"The answer was {response.status_code}, and not from Downslope: {quoted(response.text)}."
    )
    return error_class(response.status_code)(reason, code="unexpected_reply")


def _of_problem(problem: Problem) -> DownslopeError:
    reason = (
        problem.reason
        if problem.reason and problem.detail.startswith(problem.reason)
        else problem.detail
    )
    return error_class(problem.status)(
        reason,
        code=problem.code,
        remedy=problem.detail.removeprefix(reason).strip(),
        fix=problem.fix,
        choices=problem.choices or (),
        faults=[Fault(each.pointer, each.detail) for each in problem.errors or ()],
    )


def _retry_after(response: httpx.Response) -> float:
    """The seconds that the answer asks for, as a number or as a date. Infinite if it invites no other try."""
    value = response.headers.get("Retry-After", "") if response.status_code in (429, 503) else ""
    with suppress(ValueError):
        return max(
            0.0,
            float(value)
            if value.isdigit()
            else parsedate_to_datetime(value).timestamp() - time.time(),
        )
    return math.inf
