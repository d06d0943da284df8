"""A fitted model's predictions for new rows, as JSON or as CSV. They are made a block at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np

from downslope import control
from downslope.arrays import Array, Mask
from downslope.errors import InvalidInputError
from downslope.features.encoding import Reasons
from downslope.features.new_tables import NewTable, match_table
from downslope.features.terms import Features
from downslope.fitting.context import Context
from downslope.fitting.model import FittedModel
from downslope.glm.matrix import Matrix
from downslope.inference.likelihood import Covariance
from downslope.inference.separation import UNDETERMINED
from downslope.schemas.datasets import NewRows
from downslope.schemas.inference import Unscored
from downslope.schemas.replies import ModelPredictions, Notice, RunPredictions
from downslope.tables.values.dates import write_date
from downslope.wording import counted, quoted, without_controls

BLOCK_CELLS = 2**18
CSV_NUMBERS = (
    "prediction",
    "confidence_low",
    "confidence_high",
    "prediction_low",
    "prediction_high",
)
NUMBERS_PER_ROW = len(CSV_NUMBERS)
"""A row has these numbers from the closed form, and then one for each run."""
UNSCORED_BYTES = 600
"""The memory that a reply takes for each row that has no prediction."""

_UNDETERMINED = "a combination of values for which the fitted rows determine no prediction"
_SEPARATED = "is like rows that the fit predicts perfectly, so its prediction has no finite optimum"
_NO_OPTIMUM = "The model has no optimum, so this is from a run that did not converge."

Rows = Array | NewTable
"""Rows to predict. An array came in the request, so a fault in one of its rows is an error."""


def open_rows(features: Features, rows: NewRows, pointer: str, context: Context) -> Rows:
    """Return a request's rows to predict, after checking that they have the fitted columns."""
    table = rows.table
    if rows.id is not None:
        table = context.open_table(rows.id)
    if table is None:
        return features.new_rows(rows, pointer, context.settings.max_cells)
    return match_table(table, features.encoding, f"{pointer}/id")


def check_reply_size(rows: Rows, numbers_per_row: int, pointer: str, context: Context) -> None:
    most = context.settings.max_response_numbers // numbers_per_row
    if len(rows) > most:
        raise InvalidInputError(
            f"At most {most:,} rows can be predicted at once as JSON.",
            pointer,
            code="past_limit",
            remedy="Send fewer, or ask for CSV, with Accept: text/csv.",
        )


def predictions(
    model: FittedModel, rows: Rows, pointer: str, *, compared: bool
) -> ModelPredictions:
    """Return the predictions for JSON. If `compared` is set, each run's are listed by its label."""
    control.reserve(16 * len(rows) * (NUMBERS_PER_ROW + len(model.runs)))
    numbers = np.empty((NUMBERS_PER_ROW + len(model.runs), len(rows)))
    tally = _Tally(rows)
    unscored = []
    for block in _score(model, rows, pointer):
        numbers[:, block.span] = block.numbers
        control.reserve(UNSCORED_BYTES * len(block.reasons))
        for row, reason in sorted(block.reasons.items()):
            unscored.append(Unscored(row=block.span.start + row + 1, reason=f"It {reason}."))
        tally.add(block)

    reply = ModelPredictions(
        closed_form=None,
        confidence_intervals=None,
        prediction_intervals=None,
        units=model.units,
        unscored=unscored,
    )
    if model.closed_form is not None:
        reply.closed_form = numbers[0]
    if model.uncertainty:
        reply.confidence_intervals = numbers[1:3].T
    if model.uncertainty and model.uncertainty.noise is not None:
        reply.prediction_intervals = numbers[3:5].T
    if warnings := tally.warnings():
        reply.warnings = warnings
    of_runs = numbers[NUMBERS_PER_ROW:]
    if compared:
        labelled = zip(model.runs, of_runs, strict=True)
        reply.runs = [RunPredictions(label=label, optimizer=own) for (label, _), own in labelled]
    else:
        reply.optimizer = of_runs[0]
    return reply


def write_csv(model: FittedModel, rows: Rows, pointer: str, file: BinaryIO) -> list[Notice]:
    """Write a line for each row, and return the warnings.

    The prediction is the closed form's or, if there is no optimum, the first run's.
    """
    import pyarrow as pa
    from pyarrow import csv

    # A spreadsheet would run a cell that starts like a formula. The notes start with our own words.
    units = without_controls(model.units or "")
    if units and not units[0].isalnum():
        units = f"'{units}"
    tally = _Tally(rows)
    for block in _score(model, rows, pointer):
        numbers = block.numbers[:NUMBERS_PER_ROW]
        if model.closed_form is None:
            numbers[0] = block.numbers[NUMBERS_PER_ROW]
        count = numbers.shape[1]
        lines = rows.lines(block.span) if isinstance(rows, NewTable) else np.full(count, np.nan)
        columns = {
            "row": np.arange(block.span.start, block.span.stop) + 1,
            "line": pa.array(lines, mask=np.isnan(lines)).cast(pa.int64()),
        }
        for name, values in zip(CSV_NUMBERS, numbers, strict=True):
            columns[name] = pa.array(values, mask=np.isnan(values))
        columns["units"] = pa.repeat(units, count)
        columns["note"] = pa.array(_notes(model, block), pa.string())
        if not block.span.start:
            file.write(",".join(columns).encode() + b"\n")
        buffer = pa.BufferOutputStream()
        csv.write_csv(pa.table(columns), buffer, csv.WriteOptions(include_header=False))
        file.write(buffer.getvalue())
        tally.add(block)
    return tally.warnings()


@dataclass(frozen=True, eq=False)
class _Block:
    """The predictions for some consecutive rows. Rows count from the block's start."""

    span: slice
    numbers: Array
    """The numbers of `CSV_NUMBERS`, and then each run's prediction, as (numbers, rows)."""
    reasons: Reasons
    outside: dict[str, list[int]] = field(default_factory=dict)
    """The rows that lie outside the fitted data, under the words that say how. These follow
    "has"."""


def _score(model: FittedModel, rows: Rows, pointer: str) -> Iterator[_Block]:
    features = model.features
    width = len(features.parameter_names)
    optimum = model.closed_form or [np.nan] * width
    parameters = np.array([optimum, *(parameters for _, parameters in model.runs)])
    covariance = None
    if model.uncertainty:
        covariance = Covariance(
            np.array(model.uncertainty.centre), np.array(model.uncertainty.root)
        )

    size = max(256, BLOCK_CELLS // (width + len(parameters)))
    for start in range(0, len(rows), size):
        control.check()
        span = slice(start, min(start + size, len(rows)))
        with np.errstate(all="ignore"):
            x, reasons = rows.encode(span) if isinstance(rows, NewTable) else (rows[span], {})
            matrix = features.unchecked_matrix((x,))
            block = _Block(span, _numbers(model, matrix, parameters, covariance), reasons)
            overflows = ~np.isfinite(block.numbers[0 if model.closed_form else NUMBERS_PER_ROW])
            if overflows.any() and not isinstance(rows, NewTable):
                row = start + int(overflows.argmax()) + 1
                reason = f"The prediction for row {row} overflows. Check its values."
                raise InvalidInputError(reason, pointer, code="overflow")
            _mark_doubts(model, block, x, matrix, overflows)
        yield block


def _numbers(
    model: FittedModel, matrix: Matrix, parameters: Array, covariance: Covariance | None
) -> Array:
    """Return `_Block.numbers`, given the parameters of the optimum and then of each run."""
    family = model.family
    p = matrix.times(parameters)
    numbers = np.full((NUMBERS_PER_ROW + len(model.runs), matrix.rows), np.nan)
    numbers[0] = family.mean(p[0])
    numbers[NUMBERS_PER_ROW:] = family.mean(p[1:])
    if model.uncertainty and covariance:
        errors = covariance.prediction_errors(matrix)
        sides = np.array([[-1.0], [1.0]]) * model.uncertainty.critical_value
        numbers[1:3] = family.mean(p[0] + sides * errors)
        if model.uncertainty.noise is not None:
            numbers[3:5] = p[0] + sides * np.hypot(errors, model.uncertainty.noise)
    return numbers


def _mark_doubts(
    model: FittedModel, block: _Block, x: Array, matrix: Matrix, overflows: Mask
) -> None:
    """Blank the numbers of rows that have no prediction, and note those outside the fitted data."""
    for row in np.flatnonzero(overflows).tolist():
        block.reasons.setdefault(row, "has values so large that its prediction overflows")
    block.numbers[:, list(block.reasons)] = np.nan
    block.numbers[np.isinf(block.numbers)] = np.nan

    outside = {}
    if model.flat:
        centres, direction = map(np.array, model.flat)
        undetermined = np.abs(direction @ matrix.columns(centres)) > UNDETERMINED
        outside[_UNDETERMINED] = undetermined
        if model.separable:  # The runs still have their numbers for these rows.
            block.numbers[:NUMBERS_PER_ROW, undetermined] = np.nan
            for row in np.flatnonzero(undetermined).tolist():
                block.reasons.setdefault(row, _SEPARATED)
    for at, (low, high) in model.ranges.items():
        far = _is_far(x[:, at], low, high)
        if far.any():
            outside[_fitted_range(model, at)] = far
    for words, mask in outside.items():
        rows = [row for row in np.flatnonzero(mask).tolist() if row not in block.reasons]
        if rows:
            block.outside[words] = rows


def _is_far(values: Array, low: float, high: float) -> Mask:
    """Return which values are further from a range than it is wide.

    If the range's values are all of one size, a tenth of the lowest is far too, as 0.12 is from a
    range of 5 to 20. That is usually a share where the fit had a percentage.
    """
    least = 2 * low - high
    if low > high / 10 > 0:
        least = max(least, low / 10)
    return (values < least) | (values > 2 * high - low)


def _fitted_range(model: FittedModel, at: int) -> str:
    ends = [f"{end:g}" for end in model.ranges[at]]
    if model.encoding.quantities.get(at) == "date":
        ends = [write_date(float(np.floor(end))) for end in model.ranges[at]]
    name = quoted(model.encoding.feature_names[at])
    return f"{name} far outside the fitted range, {' to '.join(ends)}"


def _notes(model: FittedModel, block: _Block) -> list[str | None]:
    """Return the CSV's note for each row of a block."""
    of_all = [_NO_OPTIMUM] if model.closed_form is None else []
    notes = [" ".join(of_all) or None] * block.numbers.shape[1]
    for words, rows in block.outside.items():
        note = " ".join([f"It has {words}.", *of_all])
        for row in rows:
            notes[row] = note
    for row, reason in block.reasons.items():
        notes[row] = without_controls(f"It {reason}.")
    return notes


class _Tally:
    """Counts the doubtful rows of all blocks, for the warnings about them."""

    def __init__(self, rows: Rows) -> None:
        self._reading_notes = rows.notes if isinstance(rows, NewTable) else ()
        self._unscored = 0
        self._first_unscored = ""
        self._outside: dict[str, tuple[int, int]] = {}
        """For each way of lying outside the data, the first such row and their number."""

    def add(self, block: _Block) -> None:
        first_row = block.span.start + 1
        if block.reasons and not self._unscored:
            row = min(block.reasons)
            self._first_unscored = f"Row {first_row + row:,} {block.reasons[row]}."
        self._unscored += len(block.reasons)
        for words, rows in block.outside.items():
            first, count = self._outside.get(words, (first_row + rows[0], 0))
            self._outside[words] = first, count + len(rows)

    def warnings(self) -> list[Notice]:
        notices = []
        if self._unscored:
            message = (
                f"{counted(self._unscored, 'row')} could not be predicted. {self._first_unscored}"
            )
            notices.append(Notice(code="rows_not_predicted", message=message))
        for words, (first, count) in self._outside.items():
            message = f"Row {first:,} to predict has {words}"
            if count > 1:
                message += f", and so {counted(count - 1, 'more row')}"
            if words == _UNDETERMINED:
                message += ". Do not rely on the one given."
            else:
                message += ". Check its units: the data say nothing about such values."
            notices.append(Notice(code="extrapolation", message=message))
        for note in self._reading_notes:
            notices.append(
                Notice(code="doubtful_values", message=f"In the rows to predict: {note}")
            )
        return notices
