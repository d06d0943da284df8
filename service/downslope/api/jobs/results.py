"""Making a job's result, and using it afterwards."""

import time
from dataclasses import replace
from typing import BinaryIO

import msgspec

from downslope.api.jobs.records import Ending, Record, Ticket
from downslope.api.store.jobs import JobStore
from downslope.control import Progress
from downslope.features.defaults import CONSTANT_IN_USE
from downslope.fitting import scoring
from downslope.fitting.context import Context
from downslope.fitting.fit import solve_with_model, without_listed_rows
from downslope.fitting.model import FittedModel
from downslope.fitting.sources import with_table
from downslope.plots.pictures import plot_result
from downslope.plots.spec import Spec
from downslope.schemas.datasets import NewRows, StoredData, TableFields
from downslope.schemas.decoding import decode
from downslope.schemas.encoding import encode
from downslope.schemas.inference import Inference
from downslope.schemas.replies import CompareResponse, FitResponse, ModelPredictions
from downslope.schemas.requests import CompareRequest, FitOrCompareRequest, FitRequest


def _stored_request(store: JobStore, ticket: Ticket) -> FitRequest | CompareRequest:
    """Return a job's request, with the job's own copies of the stored tables that it names."""
    request = decode(store.request(ticket.stem, ticket.checksum), FitOrCompareRequest).root
    if request.predict and request.predict.id:
        rows = NewRows(table=store.table(ticket.stem, request.predict.id, "rows"))
        request = request.model_copy(update={"predict": rows})
    if isinstance(request.dataset, StoredData):
        return with_table(request, store.table(ticket.stem, request.dataset.id))
    return request


def make_result(store: JobStore, ticket: Ticket, attempt: int, context: Context) -> Ending:
    """Solve a stored request, store the result, and say where its longest run ended."""
    request = _stored_request(store, ticket)
    reply, model = solve_with_model(request, context)
    runs = reply.runs if isinstance(reply, CompareResponse) else [reply]
    checksums = store.add_result(ticket.stem, attempt, msgspec.json.encode(model), encode(reply))
    index, run = max(enumerate(runs), key=lambda pair: pair[1].steps)
    length = getattr(run.optimizer, "max_steps", None) or run.steps
    progress = Progress(index, run.steps, length, run.cost, run.comparison.relative_cost_gap)
    return Ending(time.time_ns(), progress, attempt=attempt, checksums=checksums)


def picture(store: JobStore, record: Record, spec: Spec, context: Context) -> bytes:
    """Draw a job's stored reply over its data, which are prepared again as they were then."""
    request = without_listed_rows(_stored_request(store, record.ticket))
    reply_type = FitResponse if record.ticket.kind == "fit" else CompareResponse
    reply = reply_type.model_validate_json(store.reply(*record.result))
    model = _model(store, record)
    dataset = request.dataset
    if isinstance(dataset, TableFields) and dataset.formula is None:
        names = [source.name for source in model.encoding.sources]
        if model.degrees:
            # Such a model is of format 1. There, rows with a missing value in a constant column
            # were dropped even though that column was left out.
            left_out = reply.data.columns_left_out
            names += [column.name for column in left_out if column.reason == CONSTANT_IN_USE]
        dataset = dataset.model_copy(update={"features": names})
    # The defaults for Huber's δ and for the covariance may have changed since the job ran.
    positive_class = model.classes[-1] if model.classes else None
    settled = request.model.model_copy(update={"positive_class": positive_class})
    if reply.model is not None:
        settled = settled.model_copy(update={"huber_delta": reply.model.huber_delta})
    inference = reply.inference or Inference(covariance="classical")
    as_fitted = {"dataset": dataset, "model": settled, "inference": inference}
    context = replace(context, stored_features=model.features)
    return plot_result(request.model_copy(update=as_fitted), reply, spec, context)


def _model(store: JobStore, record: Record) -> FittedModel:
    return msgspec.json.decode(store.model(*record.result), type=FittedModel)


def predictions(
    store: JobStore, record: Record, given: NewRows, context: Context
) -> ModelPredictions:
    """Apply a job's model to new rows."""
    model = _model(store, record)
    rows = scoring.open_rows(model.features, given, "", context)
    scoring.check_reply_size(rows, scoring.NUMBERS_PER_ROW + len(model.runs), "", context)
    return scoring.predictions(model, rows, "", compared=record.ticket.kind != "fit")


def predictions_as_csv(
    store: JobStore, record: Record, given: NewRows, context: Context, file: BinaryIO
) -> None:
    """Apply a job's model to new rows, and write the predictions to the file."""
    model = _model(store, record)
    rows = scoring.open_rows(model.features, given, "", context)
    scoring.write_csv(model, rows, "", file)


def model_file(store: JobStore, record: Record) -> bytes:
    """Return a job's model as JSON in the present format, whichever it was stored in."""
    model = _model(store, record)
    return msgspec.json.encode(
        msgspec.structs.replace(model, terms=model.features.terms, degrees=())
    )
