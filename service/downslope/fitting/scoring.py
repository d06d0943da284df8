"""A model's predictions for new rows, made a stretch of rows at a time, as JSON or as CSV."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from downslope import control
from downslope.context import Context
from downslope.errors import InvalidInputError
from downslope.features.encoding import Reasons
from downslope.features.new_tables import NewTable, match_table
from downslope.features.terms import Features, columns_of, design_of
from downslope.fitting.fitted_model import FittedModel
from downslope.inference.covariance import Covariance
from downslope.inference.influence import centred
from downslope.inference.separation import UNDETERMINED
from downslope.schemas.datasets import NewRows
from downslope.schemas.inference import Unscored
from downslope.schemas.replies import ModelPredictions, Notice, RunPredictions
from downslope.solvers.arrays import Array, Mask
from downslope.solvers.design import Design
from downslope.solvers.losses import LOSSES
from downslope.wording import counted, quoted

CHUNK_CELLS = 2**18
NUMBERS_PER_ROW = 5
"""Of a reply, besides one for each run: the closed form's prediction, and the ends of two intervals."""

_UNDETERMINED = "a combination of values for which the fitted rows determine no prediction"
_SEPARATED = "is like rows that the fit predicts perfectly, so its prediction has no finite optimum"
_NO_OPTIMUM = "The model has no optimum, so this is from a run that did not converge."
_CHECK_UNITS = ". Check its units: the data say nothing about such values."

Rows = Array | NewTable
"""Rows that came in the request are encoded at once, and a fault in one is an error."""


@dataclass(frozen=True, eq=False)
class _Scored:
    start: int
    numbers: Array
    """(5 + runs, rows): the closed form, its confidence interval, its prediction interval, and then each run."""
    reasons: Reasons
    far: dict[str, list[int]]
    """For each way of lying outside the data, in words that follow "has", the rows that do."""


def open_rows(features: Features, rows: NewRows, pointer: str, context: Context) -> Rows:
    if rows.id is None and rows.table is None:
        return features.new_rows(rows, pointer, context.settings.max_cells)
    table = rows.table if rows.id is None else context.workspace.tables.open(rows.id, context.owner)
    return match_table(table, features.encoding, f"{pointer}/id")


def check_reply_size(rows: Rows, per_row: int, pointer: str, context: Context) -> None:
    if len(rows) > (most := context.settings.max_response_numbers // per_row):
        raise InvalidInputError(
            f"At most {most:,} rows can be predicted at once as JSON.",
            pointer,
            code="past_limit",
            remedy="Send fewer, or ask for CSV, with Accept: text/csv.",
        )


def _score(model: FittedModel, rows: Rows, pointer: str) -> Iterator[_Scored]:
    features, loss, spread = model.features, LOSSES[model.loss](), model.uncertainty
    width = len(features.parameter_names)
    parameters = np.array(
        [model.closed_form or [np.nan] * width, *(found for _, found in model.runs)]
    )
    covariance = spread and Covariance(np.array(spread.centre), np.array(spread.root))
    size = max(256, CHUNK_CELLS // (width + len(parameters)))
    for start in range(0, len(rows), size):
        control.check()
        span = slice(start, start + size)
        with np.errstate(all="ignore"):
            x, reasons = rows.encode(span) if isinstance(rows, NewTable) else (rows[span], {})
            design = Design((x,), np.zeros(len(x)), intercept=features.intercept)
            if not features.plain:
                design = design_of(features.terms, columns_of((x,)), design.y, features.intercept)
            p, numbers = design.predict(parameters), np.full((4 + len(parameters), len(x)), np.nan)
            numbers[0], numbers[5:] = loss.mean(p[0]), loss.mean(p[1:])
            if spread and covariance:
                errors, sides = (
                    covariance.of_predictions(design),
                    [[-spread.critical_value], [spread.critical_value]],
                )
                numbers[1:3] = loss.mean(p[0] + sides * errors)
                if spread.noise is not None:
                    numbers[3:5] = p[0] + sides * np.hypot(errors, spread.noise)
            overflows = ~np.isfinite(numbers[0 if model.closed_form else 5])
            for row in np.flatnonzero(overflows).tolist():
                if not isinstance(rows, NewTable):
                    reason = (
                        f"The prediction for row {start + row + 1} overflows. Check its values."
                    )
                    raise InvalidInputError(reason, pointer, code="overflow")
                reasons.setdefault(row, "has values so large that its prediction overflows")
            numbers[:, list(reasons)] = np.nan
            numbers[np.isinf(numbers)] = np.nan
            if model.separable:
                # The runs still have their numbers for these rows.
                for row in np.flatnonzero(_is_undetermined(model, design)).tolist():
                    numbers[:NUMBERS_PER_ROW, row] = np.nan
                    reasons.setdefault(row, _SEPARATED)
            far = {
                words: found
                for words, outside in _outside(model, x, design)
                if (
                    found := [row for row in np.flatnonzero(outside).tolist() if row not in reasons]
                )
            }
        yield _Scored(start, numbers, reasons, far)


def _is_undetermined(model: FittedModel, design: Design) -> Mask:
    if model.flat is None:
        return np.zeros(design.rows, dtype=bool)
    centre, direction = map(np.array, model.flat)
    return np.asarray(abs(direction @ centred(design, centre)) > UNDETERMINED)


def _outside(model: FittedModel, x: Array, design: Design) -> Iterator[tuple[str, Mask]]:
    yield _UNDETERMINED, _is_undetermined(model, design)
    for at, (low, high) in model.ranges.items():
        if (far := _is_far(x[:, at], low, high)).any():
            yield _fitted_range(model, at), far


def _is_far(values: Array, low: float, high: float) -> Mask:
    """Further from the range than it is wide, or a tenth of values that are all of one size, as 0.12 is of 5 to 20."""
    least = max(2 * low - high, low / 10 if low > high / 10 > 0 else -np.inf)
    return (values < least) | (values > 2 * high - low)


def _fitted_range(model: FittedModel, at: int) -> str:
    ends = [f"{end:g}" for end in model.ranges[at]]
    if model.encoding.quantities.get(at) == "date":
        ends = [str(np.datetime64(int(end), "D")) for end in model.ranges[at]]
    return f"{quoted(model.encoding.feature_names[at])} far outside the fitted range, {' to '.join(ends)}"


class _Tally:
    """What is to be said about the rows as a whole."""

    def __init__(self, rows: Rows) -> None:
        self._skipped = rows.notes if isinstance(rows, NewTable) else ()
        self._unscored, self._first = 0, ""
        self._far: dict[str, tuple[int, int]] = {}

    def add(self, part: _Scored) -> None:
        if part.reasons and not self._unscored:
            self._first = (
                f"Row {part.start + min(part.reasons) + 1:,} {part.reasons[min(part.reasons)]}."
            )
        self._unscored += len(part.reasons)
        for words, rows in part.far.items():
            first, count = self._far.get(words, (part.start + rows[0] + 1, 0))
            self._far[words] = first, count + len(rows)

    def warnings(self) -> list[Notice]:
        notices = [
            Notice(
                code="extrapolation",
                message=f"Row {first:,} to predict has {words}"
                + (f", and so {counted(count - 1, 'more row')}" if count > 1 else "")
                + (". Do not rely on the one given." if words == _UNDETERMINED else _CHECK_UNITS),
            )
            for words, (first, count) in self._far.items()
        ]
        notices += [
            Notice(code="doubtful_values", message=f"In the rows to predict: {note}")
            for note in self._skipped
        ]
        message = f"{counted(self._unscored, 'row')} could not be predicted. {self._first}"
        return (
            [Notice(code="rows_not_predicted", message=message), *notices]
            if self._unscored
            else notices
        )


def predictions(
    model: FittedModel, rows: Rows, pointer: str, *, compared: bool
) -> ModelPredictions:
    control.reserve(16 * len(rows) * (NUMBERS_PER_ROW + len(model.runs)))
    numbers, tally, unscored = (
        np.empty((NUMBERS_PER_ROW + len(model.runs), len(rows))),
        _Tally(rows),
        [],
    )
    for part in _score(model, rows, pointer):
        numbers[:, part.start :][:, : part.numbers.shape[1]] = part.numbers
        control.reserve(600 * len(part.reasons))
        unscored += [
            Unscored(row=part.start + at + 1, reason=f"It {why}.")
            for at, why in sorted(part.reasons.items())
        ]
        tally.add(part)
    spread = model.uncertainty
    reply = ModelPredictions(
        closed_form=None if model.closed_form is None else numbers[0],
        confidence_intervals=numbers[1:3].T if spread else None,
        prediction_intervals=numbers[3:5].T if spread and spread.noise is not None else None,
        units=model.units,
        unscored=unscored,
    )
    if warnings := tally.warnings():
        reply.warnings = warnings
    if compared:
        reply.runs = [
            RunPredictions(label=run[0], optimizer=row)
            for run, row in zip(model.runs, numbers[5:], strict=True)
        ]
    else:
        reply.optimizer = numbers[5]
    return reply


def write_csv(model: FittedModel, rows: Rows, pointer: str, file: BinaryIO) -> list[Notice]:
    """One line for each row, from the closed form or, if there is no optimum, from the first run."""
    import pyarrow as pa
    from pyarrow import csv

    names = ("prediction", "confidence_low", "confidence_high", "prediction_low", "prediction_high")
    tally, units = _Tally(rows), model.units or ""
    # A spreadsheet would run a cell that starts like a formula. The notes start with our own words.
    units = units if units[:1].isalnum() or not units else f"'{units}"
    for part in _score(model, rows, pointer):
        count = part.numbers.shape[1]
        notes: list[Any] = [None if model.closed_form else _NO_OPTIMUM] * count
        for words, found in part.far.items():
            note = f"It has {words}." if model.closed_form else f"It has {words}. {_NO_OPTIMUM}"
            for row in found:
                notes[row] = note
        for row, why in part.reasons.items():
            notes[row] = f"It {why}."
        values = [part.numbers[0 if model.closed_form else 5], *part.numbers[1:5]]
        span = slice(part.start, part.start + count)
        lines = rows.lines(span) if isinstance(rows, NewTable) else np.full(count, np.nan)
        columns = {
            "row": np.arange(span.start, span.stop) + 1,
            "line": pa.array(lines, mask=np.isnan(lines)).cast(pa.int64()),
            **{
                name: pa.array(each, mask=np.isnan(each))
                for name, each in zip(names, values, strict=True)
            },
            "units": pa.repeat(units, count),
            "note": pa.array(notes, pa.string()),
        }
        if not part.start:
            file.write(",".join(columns).encode() + b"\n")
        csv.write_csv(
            pa.table(columns),
            buffer := pa.BufferOutputStream(),
            csv.WriteOptions(include_header=False),
        )
        file.write(buffer.getvalue())
        tally.add(part)
    return tally.warnings()
