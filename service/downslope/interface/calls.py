"""From the arguments of a Python call to a request, whether it is answered here or by a service."""

import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Generic, TypeVar

import numpy as np

from downslope.errors import InvalidInputError
from downslope.fitting.sources import S
from downslope.interface import frames
from downslope.interface.results import AnalyzeResult, CompareResult, FitResult, SelectResult
from downslope.schemas.base import Reply, Request
from downslope.schemas.datasets import ArrayData, GeneratedData, RecordData, StoredData
from downslope.schemas.decoding import validate
from downslope.schemas.requests import CompareRequest, FitRequest, Subject
from downslope.schemas.selection import SelectRequest
from downslope.schemas.tables import DatasetResponse, ReadOptions
from downslope.tables.table import Table
from downslope.wording import printable

if TYPE_CHECKING:
    from downslope.interface.checks import CheckResult

R = TypeVar("R", FitResult, CompareResult, AnalyzeResult, SelectResult)

_DATASET_FIELDS = {
    name
    for form in (ArrayData, GeneratedData, RecordData, StoredData)
    for name in form.model_fields
}
_UNREAD = Table((), np.empty((0, 0)))


@dataclass(frozen=True)
class Call(Generic[S]):
    request: S
    source: Any = None
    """A frame, a path or an open file. Until it has been read, the request holds an empty table."""
    reading: ReadOptions | None = None
    new_source: Any = None
    """A frame, a path or an open file of rows to predict, which the request lacks until it has been read."""

    @property
    def new_reading(self) -> dict[str, Any]:
        """The options that tell how cells are written, and so hold for a second file too."""
        if self.reading is None:
            return {}
        texts = [
            name
            for name in self.reading.text_columns
            if name != getattr(self.request.dataset, "target", None)
        ]
        return self.reading.model_dump(include={"decimal", "date_order", "na_values"}) | {
            "text_columns": texts
        }


class Fitter(ABC):
    def fit(self, x: Any = None, y: Any = None, **fields: Any) -> FitResult:
        """Run one optimizer, and compare where it ends with the closed form.

        `x` is rows of numbers, a data frame, a list of records, a path or an open file. `y` is one number for each row,
        or give `target`, the name of a column. Further keywords are the fields of the request (`model`, `optimizer`,
        `predict`…), of its data set (`features`, `weights`…) and the options for reading a file (`decimal`, `sheet`…).
        """
        return self.answer("fit", make_call(FitRequest, x, y, fields), FitResult)

    def compare(self, x: Any = None, y: Any = None, **fields: Any) -> CompareResult:
        """Run each of `optimizers` over one pass of the data, and rank them. The arguments are those of `fit`."""
        return self.answer("compare", make_call(CompareRequest, x, y, fields), CompareResult)

    def analyze(self, x: Any = None, y: Any = None, **fields: Any) -> AnalyzeResult:
        """The stable and the best settings of each method, with no run. The data and `model` are given as to `fit`."""
        return self.answer("analyze", make_call(Subject, x, y, fields), AnalyzeResult)

    def check(self, x: Any = None, y: Any = None, **fields: Any) -> "CheckResult":
        """Whether `trajectory`, a loop's own parameters from its start on, is what `optimizer` gives on these data."""
        from downslope.schemas.checks import CheckRequest

        return self.answer_check(make_call(CheckRequest, x, y, fields))

    @abstractmethod
    def answer_check(self, call: Call[Any]) -> "CheckResult": ...

    def select(self, x: Any = None, y: Any = None, **fields: Any) -> SelectResult:
        """Cross-validate `candidates` on the same rows and `folds`. The data are given as to `fit`."""
        return self.answer("select", make_call(SelectRequest, x, y, fields), SelectResult)

    @abstractmethod
    def answer(self, endpoint: str, call: Call[Any], result: type[R]) -> R: ...


def make_call(model: type[S], x: Any, y: Any, fields: dict[str, Any]) -> Call[S]:
    """All is validated before any file is read, so that a mistyped option does not wait for it."""
    dataset = {
        name: value
        for name, value in fields.items()
        if name in _DATASET_FIELDS and value is not None
    }
    rest = {
        name: value
        for name, value in fields.items()
        if name not in _DATASET_FIELDS and value is not None
    }
    source = reading = None
    if isinstance(y, str):
        y, dataset["target"] = None, y
    if isinstance(x, np.ndarray):
        dataset["x"] = x
    elif isinstance(x, DatasetResponse):
        dataset["id"] = x.id
    elif is_file(x):
        source = x
    elif (frame := frames.as_frame(x)) is not None:
        source, dataset = frames.with_outside_columns(frame, y, dataset)
        y = None
    elif x is not None:
        dataset["records" if _are_records(x) else "x"] = x
    if y is not None:
        dataset["y"] = y
    if "x" in dataset and ("target" in dataset or "formula" in dataset):
        raise InvalidInputError(
            f"A {type(x).__name__} has no named columns. Give y, or give a data frame, records or a file with target.",
            "/dataset/target",
            code="conflicting_fields",
        )
    if source is not None:
        if extra := dataset.keys() - StoredData.model_fields.keys() | dataset.keys() & {"id"}:
            raise InvalidInputError(
                f"{min(extra)} does not go with a file or a frame. Name its columns in target and features.",
                f"/dataset/{min(extra)}",
                code="unknown_field",
            )
        reading = validate(
            {key: plain(rest.pop(key)) for key in ReadOptions.model_fields & rest.keys()},
            ReadOptions,
        )
        dataset["table"] = _UNREAD

    predict, given = rest.pop("predict", None), rest.pop("dataset", {})
    body = {
        "dataset": _with_arrays({**given, **dataset}) if isinstance(given, Mapping) else given,
        **plain(rest),
    }
    given, new_source = (None, None) if predict is None else new_rows(predict)
    return Call(
        validate(body | ({"predict": given} if given else {}), model), source, reading, new_source
    )


def new_rows(rows: Any) -> tuple[dict[str, Any] | None, Any]:
    """Either `predict` as the request has it, or the file or the frame that is still to be read."""
    if isinstance(rows, DatasetResponse):
        return {"id": rows.id}, None
    if (
        isinstance(rows, Mapping)
        and all(np.ndim(value) == 0 for value in rows.values())
        and rows.keys() != {"id"}
    ):
        rows = [rows]
    if (
        isinstance(rows, Mapping)
        and rows
        and (rows.keys() <= {"x", "records"} or rows.keys() == {"id"})
    ):
        return _with_arrays(rows), None
    if (source := rows if is_file(rows) else frames.as_frame(rows)) is not None:
        return None, source
    return _with_arrays({"records" if _are_records(rows) else "x": rows}), None


def plain(value: Any) -> Any:
    """Options as JSON would give them: numpy's numbers, tuples and the models of an earlier reply are all welcome."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, Request | Reply):
        return {name: plain(item) for name, item in value if name in value.model_fields_set}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    return np.asarray(value).tolist() if hasattr(value, "__array__") else value


def _with_arrays(fields: Mapping[str, Any]) -> dict[str, Any]:
    converted = {}
    for name, value in fields.items():
        if name == "records" and _are_records(value):
            converted[name] = [
                {str(key): frames.cell(item) for key, item in row.items()} for row in value
            ]
        else:
            converted[name] = _numbers(value) if name in ("x", "y", "weights") else plain(value)
    return converted


def _numbers(value: Any) -> Any:
    """What does not make an array of numbers is left for validation, which names the place that is wrong."""
    if isinstance(value, np.ndarray | str | None):
        return value
    with suppress(ValueError, TypeError, OverflowError):
        if (array := np.asarray(value)).dtype.kind in "biuf":
            return array
    return plain(value)


def _are_records(value: Any) -> bool:
    return (
        isinstance(value, list | tuple)
        and bool(value)
        and all(isinstance(item, Mapping) for item in value)
    )


def is_file(value: object) -> bool:
    return isinstance(value, str | os.PathLike) or (
        hasattr(type(value), "read") and hasattr(value, "seekable")
    )


@contextmanager
def opened(source: Any) -> Iterator[BinaryIO]:
    """A path or an open file as bytes that can be read more than once."""
    named = isinstance(source, str | os.PathLike)
    with ExitStack() as stack:
        try:
            file = stack.enter_context(Path(source).expanduser().open("rb")) if named else source
            if isinstance(file.read(0), str):
                raise InvalidInputError(
                    'The file is open as text. Open it with "rb", or give its path.'
                )
            if not file.seekable():
                pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, file)
            yield file
        except OSError as error:
            name = f'"{printable(str(source)[:500])}"' if named else "the file"
            raise InvalidInputError(
                f"Cannot read {name}: {error.strerror}.", code="unreadable_file"
            ) from None
