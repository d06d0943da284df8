"""Calls that a service answers."""

import math
import tempfile
import time
import uuid
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Any, BinaryIO, Self, TypeVar, Unpack
from urllib.parse import quote

import httpx
import msgspec
import numpy as np
import orjson
from pydantic import BaseModel, ValidationError

from downslope import errors
from downslope.errors import DownslopeError
from downslope.fitting.model import FittedModel
from downslope.fitting.synthetic import default_names
from downslope.interface import calls, frames
from downslope.interface.checks import CheckResult
from downslope.interface.files import opened
from downslope.interface.keywords import (
    CheckKeywords,
    CompareKeywords,
    DataKeywords,
    FitKeywords,
    JobKeywords,
    ReadingKeywords,
    SelectKeywords,
    spelled_out,
)
from downslope.interface.models import column_names
from downslope.interface.progress import ProgressBar
from downslope.interface.results import (
    AnalyzeResult,
    CompareResult,
    FitResult,
    Result,
    SelectResult,
)
from downslope.plots.spec import Spec
from downslope.schemas import jobs
from downslope.schemas.checks import CheckRequest
from downslope.schemas.datasets import ArrayData, NewRows, StoredData
from downslope.schemas.decoding import validate
from downslope.schemas.encoding import encode
from downslope.schemas.problems import Problem
from downslope.schemas.replies import ModelPredictions
from downslope.schemas.requests import CompareRequest, FitRequest, Subject
from downslope.schemas.selection import SelectRequest
from downslope.schemas.tables import DatasetResponse, ReadOptions, UploadOptions
from downslope.wording import quoted

AnyReply = TypeVar("AnyReply", bound=BaseModel)
AnyResult = TypeVar("AnyResult", bound=Result)

BINARY_NUMBERS = 200_000
"""From about this many numbers, an upload and its deletion were measured to be faster than JSON."""
POLL_SECONDS = 0.5
FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 300.0
"""A service that asks the client to wait longer than this is reported as unavailable."""


class Client:
    """A connection to a Downslope service.

    `retries` counts the further tries of a request. Other keywords go to `httpx.Client`.
    """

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

    @spelled_out
    def fit(self, x: Any = None, y: Any = None, **keywords: Unpack[FitKeywords]) -> FitResult:
        """Do what `downslope.fit` does, on the service."""
        return self._call("/fit", FitRequest, FitResult, x, y, keywords)

    @spelled_out
    def compare(
        self, x: Any = None, y: Any = None, **keywords: Unpack[CompareKeywords]
    ) -> CompareResult:
        """Do what `downslope.compare` does, on the service."""
        return self._call("/compare", CompareRequest, CompareResult, x, y, keywords)

    @spelled_out
    def analyze(
        self, x: Any = None, y: Any = None, **keywords: Unpack[DataKeywords]
    ) -> AnalyzeResult:
        """Do what `downslope.analyze` does, on the service."""
        return self._call("/analyze", Subject, AnalyzeResult, x, y, keywords)

    @spelled_out
    def select(
        self, x: Any = None, y: Any = None, **keywords: Unpack[SelectKeywords]
    ) -> SelectResult:
        """Do what `downslope.select` does, on the service."""
        return self._call("/select", SelectRequest, SelectResult, x, y, keywords)

    @spelled_out
    def check(self, x: Any = None, y: Any = None, **keywords: Unpack[CheckKeywords]) -> CheckResult:
        """Do what `downslope.check` does, on the service."""
        return self._call("/check", CheckRequest, CheckResult, x, y, keywords)

    @spelled_out
    def submit(self, x: Any = None, y: Any = None, **keywords: Unpack[JobKeywords]) -> "Job":
        """Queue a fit or, with `optimizers`, a comparison. Retries make no second job."""
        schema = CompareRequest if "optimizers" in keywords else FitRequest
        with _Uploads(self) as uploads:
            request = calls.make_request(schema, x, y, keywords, uploads.lend, self.dataset)
            headers = {"Idempotency-Key": str(uuid.uuid4())}
            response = self._send("POST", "/jobs", uploads.encode(request), headers=headers)
        return Job(self, _parsed(response, jobs.Job).root.id)

    def job(self, id: str) -> "Job":
        """Return the job with this id."""
        return Job(self, id)

    def upload(self, data: Any, **options: Any) -> DatasetResponse:
        """Store a path, an open file or a frame. Give the reply to `fit` in the place of `x`."""
        query = validate(calls.plain(options), UploadOptions).model_dump(exclude_defaults=True)
        with _as_file(data) as file:
            return _parsed(self._send("POST", "/datasets", file, params=query), DatasetResponse)

    def dataset(self, id: str) -> DatasetResponse:
        """Return what the upload of a table answered."""
        return _parsed(self._send("GET", _path("datasets", id)), DatasetResponse)

    def delete(self, dataset: DatasetResponse | str) -> None:
        """Delete an uploaded table."""
        if isinstance(dataset, DatasetResponse):
            dataset = dataset.id
        self._send("DELETE", _path("datasets", dataset))

    def _call(
        self,
        path: str,
        schema: type[Subject],
        result: type[AnyResult],
        x: Any,
        y: Any,
        keywords: Mapping[str, Any],
    ) -> AnyResult:
        """Post the request for a call's arguments, and return the result."""
        with _Uploads(self) as uploads:
            request = calls.make_request(schema, x, y, keywords, uploads.lend, self.dataset)
            checksum = calls.checksum(request.dataset)
            body = uploads.encode(request)
            response = self._send("POST", path, body, headers={"Prefer": "fitted-model"})

        def draw(spec: Spec) -> bytes:
            # The service kept nothing, but the same request gives the same runs.
            calls.require_unchanged(request.dataset, checksum)
            plot_path = f"/plots/{spec.kind}"
            query = _query(spec)
            if schema in (CheckRequest, SelectRequest):
                plot_path = f"{path}/plot"
            if schema is SelectRequest:
                query["kind"] = spec.kind
            with uploads:
                dataset = uploads.lend_again(request.dataset)
                again = request.model_copy(update={"dataset": dataset})
                again.model_fields_set.discard("predict")  # A picture has no use for new rows.
                body = uploads.encode(again)
                return self._send("POST", plot_path, body, params=query).content

        with _expecting_downslope(response):
            document = orjson.loads(response.content)
            reply = result.model_validate(document)
            model = msgspec.convert(document.get("fitted_model"), FittedModel | None, str_keys=True)
        return result.of(reply, calls.input_paths(x, keywords.get("predict")), draw, model)

    def _send(
        self, method: str, path: str, body: bytes | BinaryIO | None = None, **options: Any
    ) -> httpx.Response:
        """Send a request, with JSON bytes or a file, and try again where that is safe."""
        headers = options.pop("headers", {})
        is_upload = False
        for tried in count():
            if isinstance(body, bytes):
                headers["Content-Type"] = "application/json"
            elif body is not None:
                is_upload = True
                headers["Content-Length"] = str(body.seek(0, 2))
                body.seek(0)
            error: DownslopeError
            try:
                response = self._http.request(
                    method, f"/v1{path}", content=body, headers=headers, **options
                )
            except httpx.RequestError as cause:
                place = self._http.base_url.copy_with(username=None, password=None)
                reason = f"No answer from {place}: {cause or type(cause).__name__}."
                error = errors.UnavailableError(reason, code="unreachable")
                pause = FIRST_PAUSE_SECONDS * 2**tried
                # An upload that may have arrived is not repeated: nobody could delete the first.
                may_be_stored = is_upload and not isinstance(cause, httpx.ConnectError)
                if may_be_stored or isinstance(cause, httpx.ReadTimeout):
                    break
            else:
                if response.is_success:
                    return response
                error = _error(response)
                pause = _retry_after(response)
            if tried >= self._retries or pause > LONGEST_PAUSE_SECONDS:
                break
            time.sleep(pause)
        raise error


class _Uploads(ExitStack):
    """The tables that are uploaded for one call, and deleted when the `with` block ends."""

    def __init__(self, client: Client) -> None:
        super().__init__()
        self._client = client
        self._sources: dict[str, tuple[Any, ReadOptions, int]] = {}

    def lend(self, source: Any, options: ReadOptions) -> DatasetResponse:
        """Upload a file or a frame, and remember its checksum."""
        with _as_file(source) as file:
            checksum = calls.checksum(file)
            table = self._client.upload(file, **dict(options))
        self._sources[table.id] = (source, options, checksum)
        self.callback(self._discard, table)
        return table

    def lend_again(self, dataset: Any) -> Any:
        """Return the data set with a new id if it was lent before, unless it has changed since."""
        if getattr(dataset, "id", None) not in self._sources:
            return dataset
        source, options, checksum = self._sources[dataset.id]
        with _as_file(source) as file:
            calls.require_unchanged(file, checksum)
            return dataset.model_copy(update={"id": self.lend(file, options).id})

    def encode(self, request: Subject) -> bytes:
        """Return the request as JSON. Large arrays are uploaded, if a table means the same."""
        arrays = request.dataset
        if not isinstance(arrays, ArrayData) or arrays.x.size < BINARY_NUMBERS:
            return encode(request)
        x = arrays.x.reshape(len(arrays.x), -1)
        features = arrays.feature_names or default_names(x.shape[1])
        columns = [*zip(features, x.T, strict=True), ("y", np.ravel(arrays.y))]
        weights = None
        if arrays.weights is not None:
            weights = "weights"
            columns.append((weights, arrays.weights.ravel()))
        if len(dict(columns)) == len(columns):
            table = self.lend(dict(columns), ReadOptions())
            # Reading a table tidies its names, and may take its numbers for dates.
            found = [(column.name, column.type, column.problem) for column in table.columns]
            if found == [(name, "number", None) for name, _ in columns]:
                stored = StoredData(id=table.id, target="y", features=[*features], weights=weights)
                request = request.model_copy(update={"dataset": stored})
        return encode(request)

    def _discard(self, table: DatasetResponse) -> None:
        """Delete a table. A failure only warns, so that it hides no result and no other error."""
        try:
            self._client.delete(table)
        except DownslopeError as error:
            message = f"The service still holds the data set {table.id}: {error.detail}"
            warnings.warn(message, stacklevel=2)


class Job:
    """A fit or a comparison that a service runs, and keeps until it is deleted."""

    def __init__(self, client: Client, id: str) -> None:
        self.id = id
        self._client = client

    def __repr__(self) -> str:
        return f"Job({self.id!r})"

    def status(self, wait: float = 0) -> jobs.FitJob | jobs.CompareJob:
        """Return the job as it is now, or as soon as it ends if that is within `wait` seconds."""
        return _parsed(self._send("GET", headers={"Prefer": f"wait={wait:.3f}"}), jobs.Job).root

    def result(self, timeout: float = math.inf) -> FitResult | CompareResult:
        """Wait for the result, with a progress bar. The job outlasts a timeout or an interrupt."""
        deadline = time.monotonic() + timeout
        with ProgressBar() as bar:
            while True:
                next_poll = min(time.monotonic() + POLL_SECONDS, deadline)
                job = self.status(wait=max(0, next_poll - time.monotonic()))
                if job.finished_at:
                    break
                if time.monotonic() >= deadline:
                    reason = f"Job {self.id} is still {job.status} after {timeout:g} s."
                    raise errors.UnavailableError(reason, code="timed_out")
                share = 0.0
                if job.progress:
                    share = job.progress.step / max(1, job.progress.max_steps)
                bar.show(job.status.title(), share)
                # A proxy may drop the wish to wait, and a busy service may not grant it.
                time.sleep(max(0, next_poll - time.monotonic()))
        if job.error:
            raise _of_problem(job.error)
        if job.result is None:
            raise errors.ConflictError(f"Job {self.id} was cancelled.", code="cancelled")
        result = FitResult if job.kind == "fit" else CompareResult
        return result.of(job.result, draw=self._draw, model=self._model())

    def predict(self, rows: Any, **reading: Unpack[ReadingKeywords]) -> ModelPredictions:
        """Predict numbers, records, a frame, an upload, or a file with the options to read it."""
        options = validate(calls.plain(reading), ReadOptions)
        with _Uploads(self._client) as uploads:
            fields = calls.new_rows(rows, self._column_names(), options, uploads.lend)
            body = encode(validate(fields, NewRows))
            return _parsed(self._send("POST", "/predict", body), ModelPredictions)

    def cancel(self) -> None:
        self._send("POST", "/cancel")

    def delete(self) -> None:
        """Stop the job, and remove its request, its data and its result."""
        self._send("DELETE")

    def _model(self) -> FittedModel:
        return msgspec.json.decode(self._send("GET", "/model").content, type=FittedModel)

    def _column_names(self) -> Iterator[str]:
        """Yield the fitted columns. The service is asked only if the names are needed."""
        yield from column_names(self._model())

    def _draw(self, spec: Spec) -> bytes:
        return self._send("GET", f"/plots/{spec.kind}", params=_query(spec)).content

    def _send(self, method: str, path: str = "", *body: bytes, **options: Any) -> httpx.Response:
        return self._client._send(method, _path("jobs", self.id) + path, *body, **options)


@contextmanager
def _as_file(data: Any) -> Iterator[BinaryIO]:
    """Yield a path or an open file as it is, and a frame as a Parquet file."""
    if calls.is_file(data):
        with opened(data) as file:
            yield file
        return
    frame = frames.as_frame(data)
    if frame is None:
        raise errors.InvalidInputError(
            f"Upload a path, an open file or a data frame, not a {type(data).__name__}."
        )
    with tempfile.TemporaryFile() as file:
        frames.write_parquet(frame, file)
        yield file


def _path(collection: str, id: str) -> str:
    if not id.isalnum():
        raise errors.NotFoundError(f"{quoted(id)} is not an id.")
    return f"/{collection}/{quote(id)}"


def _query(spec: Spec) -> dict[str, Any]:
    return spec.options.model_dump(exclude_defaults=True)


@contextmanager
def _expecting_downslope(response: httpx.Response) -> Iterator[None]:
    """Report a failure to parse the response as the answer of some other server."""
    try:
        yield
    except ValueError as error:
        raise DownslopeError(
            f"The answer to {response.request.url.path} is not that of this version of Downslope. "
            "Check the URL.",
            code="unexpected_reply",
        ) from error


def _parsed(response: httpx.Response, schema: type[AnyReply]) -> AnyReply:
    with _expecting_downslope(response):
        return schema.model_validate(orjson.loads(response.content))


def _error(response: httpx.Response) -> DownslopeError:
    """Return the error that a failed response stands for."""
    with suppress(ValidationError):
        return _of_problem(Problem.model_validate_json(response.content))
    status = response.status_code
    reason = f"The answer was {status}, and not from Downslope: {quoted(response.text)}."
    return errors.error_class(status)(reason, code="unexpected_reply")


def _of_problem(problem: Problem) -> DownslopeError:
    """Return the error that the service raised, from the problem that it sent."""
    reason = problem.detail
    if problem.reason and problem.detail.startswith(problem.reason):
        reason = problem.reason
    return errors.error_class(problem.status)(
        reason,
        code=problem.code,
        remedy=problem.detail.removeprefix(reason).strip(),
        fix=problem.fix,
        choices=problem.choices or (),
        faults=[errors.Fault(fault.pointer, fault.detail) for fault in problem.errors or ()],
    )


def _retry_after(response: httpx.Response) -> float:
    """Return the seconds to wait before another try, or infinity if the response invites none."""
    if response.status_code in (429, 503):
        value = response.headers.get("Retry-After", "")
        with suppress(ValueError):
            if value.isdigit():
                return float(value)
            return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return math.inf
