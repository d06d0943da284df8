"""Making a job's result, and using it afterwards."""

import time
from dataclasses import replace

import msgspec
import numpy as np

from downslope.context import Context
from downslope.features.defaults import CONSTANT_IN_USE
from downslope.features.encoding import Encoding
from downslope.features.terms import Features, Term, predict, raw_powers
from downslope.fitting.runs import check, solved
from downslope.fitting.sources import SettledModel, with_table
from downslope.jobs.records import Ending, Record, Ticket
from downslope.plots.pictures import plot_result
from downslope.plots.spec import Spec
from downslope.schemas.datasets import NewRows, StoredData, TableFields
from downslope.schemas.decoding import decode
from downslope.schemas.encoding import encode
from downslope.schemas.jobs import JobPredictions, RunPredictions
from downslope.schemas.replies import CompareResponse, FitResponse
from downslope.schemas.requests import CompareRequest, FitOrCompareRequest, FitRequest
from downslope.solvers.control import Progress
from downslope.solvers.losses import LOSSES, LossName
from downslope.store.jobs import JobStore


class FittedModel(msgspec.Struct, frozen=True):
    """All that a prediction needs. A stored format: add fields with defaults, and change none."""

    encoding: Encoding
    intercept: bool
    closed_form: list[float] | None
    runs: list[tuple[str, list[float]]]
    """The label and the parameters of each."""
    terms: tuple[Term, ...] = ()
    degrees: tuple[int, ...] = ()
    """Format 1 has these in the place of `terms`: the highest raw power of each feature."""
    loss: LossName = "squared"

    @property
    def features(self) -> Features:
        return Features(self.encoding, self.terms or raw_powers(self.degrees), self.intercept)


def stored_request(store: JobStore, ticket: Ticket) -> FitRequest | CompareRequest:
    request = decode(store.request(ticket.stem, ticket.checksum), FitOrCompareRequest).root
    dataset = request.dataset
    return with_table(request, store.table(ticket.stem, dataset.id)) if isinstance(dataset, StoredData) else request


def make_result(store: JobStore, ticket: Ticket, attempt: int, context: Context) -> Ending:
    """Solve a stored request, store the result, and say where its longest run ended."""
    request = stored_request(store, ticket)
    checked = check(request, context)
    with solved(checked, context) as (_, reply):
        runs = reply.runs if isinstance(reply, CompareResponse) else [reply]
    features, exact = checked.source.features, reply.closed_form.parameters
    model = FittedModel(
        features.encoding,
        features.intercept,
        None if exact is None else exact.tolist(),
        [(run.label, run.parameters.tolist()) for run in runs],
        features.terms,
        loss=request.model.loss,
    )
    checksums = store.add_result(ticket.stem, attempt, msgspec.json.encode(model), encode(reply))
    index, run = max(enumerate(runs), key=lambda pair: pair[1].steps)
    length = getattr(run.optimizer, "max_steps", None) or run.steps
    progress = Progress(index, run.steps, length, run.cost, run.comparison.relative_cost_gap)
    return Ending(time.time_ns(), progress, attempt=attempt, checksums=checksums)


def picture(store: JobStore, record: Record, spec: Spec, context: Context) -> bytes:
    request = stored_request(store, record.ticket)
    reply = (FitResponse if isinstance(request, FitRequest) else CompareResponse).model_validate_json(
        store.reply(*record.result)
    )
    model, dataset = _model(store, record), request.dataset
    if isinstance(dataset, TableFields):
        names = [source.name for source in model.encoding.sources]
        # In format 1 a column still took its gaps' rows with it after it had been left out.
        names += [out.name for out in reply.data.columns_left_out if model.degrees and out.reason == CONSTANT_IN_USE]
        dataset = dataset.model_copy(update={"features": names})
    settled = SettledModel(**dict(request.model), features=model.features)
    return plot_result(request.model_copy(update={"dataset": dataset, "model": settled}), reply, spec, context)


def _model(store: JobStore, record: Record) -> FittedModel:
    return msgspec.json.decode(store.model(*record.result), type=FittedModel)


def predictions(store: JobStore, record: Record, rows: NewRows, context: Context) -> JobPredictions:
    model = _model(store, record)
    most_rows = context.settings.max_response_numbers // (len(model.runs) + 1)
    design = model.features.new_rows(rows, "", min(context.settings.max_cells, most_rows * len(model.runs[0][1])))
    design = replace(design, loss=LOSSES[model.loss]())
    closed_form = None if model.closed_form is None else predict(design, np.array(model.closed_form), "")
    runs = [RunPredictions(label=label, optimizer=predict(design, np.array(found), "")) for label, found in model.runs]
    if record.ticket.kind == "fit":
        return JobPredictions(closed_form=closed_form, optimizer=runs[0].optimizer)
    return JobPredictions(closed_form=closed_form, runs=runs)
