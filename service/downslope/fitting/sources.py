"""The four forms of `dataset`, brought to one, and checked against the limits before anything large is built."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from downslope.errors import InvalidInputError
from downslope.fitting.features import Features
from downslope.fitting.synthetic import default_names, generate
from downslope.fitting.workspace import Call
from downslope.schemas.datasets import ArrayData, GeneratedData, RecordData, StoredData, Synthetic
from downslope.schemas.replies import LeftOut, Notice, SyntheticResponse
from downslope.schemas.requests import Subject
from downslope.solvers.arrays import Array
from downslope.tables.encoding import Encoding
from downslope.tables.records import table_from_records
from downslope.tables.selection import select
from downslope.tables.table import Table
from downslope.tables.wording import quoted

Arrays = tuple[tuple[Array, ...], Array, Array | None]
"""The blocks of x, y, and the weights."""


@dataclass(frozen=True, eq=False)
class Source:
    rows: int
    features: Features
    arrays: Callable[[], Arrays]
    target: str = "y"
    key: Hashable | None = None
    """Equal for equal data, where that can be known without reading them."""
    mapped: bool = False
    """Whether x is a view of a stored table, and so takes no memory."""
    rows_dropped: int = 0
    left_out: tuple[LeftOut, ...] = ()
    notices: tuple[Notice, ...] = ()


def open_source(subject: Subject, call: Call, table: Table | None = None) -> Source:
    """`table` stands in for the stored one that the data set's `id` names."""
    dataset = subject.dataset
    if isinstance(dataset, ArrayData):
        source = _from_arrays(subject, dataset, call)
    elif isinstance(dataset, GeneratedData):
        source = _from_synthetic(subject, dataset.synthetic, call)
    else:
        source = _from_table(subject, dataset, call, table)
    repeated = [name for name, count in Counter(source.features.parameter_names).items() if count > 1]
    if repeated:
        pointer = "/dataset/feature_names" if isinstance(dataset, ArrayData) else "/dataset"
        raise InvalidInputError(f"Two parameters would be called {quoted(repeated[0])}. Rename a feature.", pointer)
    return source


def check_size(rows: int, columns: int, call: Call, pointer: str) -> None:
    settings = call.settings
    size = f"The design matrix would have {rows:,} rows and {columns:,} columns"
    if columns > settings.max_columns or rows * columns > settings.max_cells:
        limits = f"{settings.max_columns:,} columns and {settings.max_cells:,} cells"
        raise InvalidInputError(f"{size}; the limits are {limits}. Use fewer rows, features or powers.", pointer)
    if call.direct and rows * columns**2 > settings.max_direct_work:
        raise InvalidInputError(
            f"{size}, too many to solve within a direct request (rows × columns² is limited to "
            f"{settings.max_direct_work:.0e}). Post the same request to /v1/jobs.",
            pointer,
        )


def _features(subject: Subject, rows: int, encoding: Encoding, numeric: tuple[bool, ...], call: Call) -> Features:
    degrees = tuple(subject.model.degree if is_numeric else 1 for is_numeric in numeric)
    check_size(rows, sum(degrees), call, "/model/degree" if subject.model.degree > 1 else "/dataset")
    return Features(encoding, degrees, subject.model.fit_intercept)


def _from_arrays(subject: Subject, dataset: ArrayData, call: Call) -> Source:
    x = dataset.x.reshape(len(dataset.x), -1)
    rows, count = x.shape
    check_size(rows, count, call, "/dataset/x")
    encoding = Encoding.of_numbers(dataset.feature_names or default_names(count))
    weights = None if dataset.weights is None else dataset.weights.ravel()
    features = _features(subject, rows, encoding, (True,) * count, call)
    return Source(rows, features, lambda: ((x,), dataset.y.ravel(), weights))


def _from_synthetic(subject: Subject, spec: Synthetic, call: Call) -> Source:
    def arrays() -> Arrays:
        data = generate(spec, "/dataset/synthetic")
        return (data.x,), data.y, None

    count = spec.feature_count
    check_size(spec.rows, count, call, "/dataset/synthetic")
    features = _features(subject, spec.rows, Encoding.of_numbers(default_names(count)), (True,) * count, call)
    return Source(spec.rows, features, arrays, key=spec.model_dump_json())


def _from_table(subject: Subject, dataset: RecordData | StoredData, call: Call, table: Table | None) -> Source:
    key = None
    if isinstance(dataset, RecordData):
        table = table_from_records(dataset.records, "/dataset/records", call.settings)
    elif table is None:
        table, key = call.workspace.tables.open(dataset.id, call.owner), dataset.model_dump_json()
    chosen = select(
        table,
        target=dataset.target,
        features=dataset.features,
        weights=dataset.weights,
        missing=dataset.missing,
        settings=call.settings,
    )
    notices = [Notice(code="rows_dropped", message=chosen.dropped_because)] if chosen.rows_dropped else []
    return Source(
        rows=len(chosen.y),
        features=_features(subject, len(chosen.y), chosen.encoding, chosen.numeric, call),
        arrays=lambda: (chosen.blocks, chosen.y, chosen.weights),
        target=chosen.target,
        key=key,
        mapped=key is not None and not chosen.rows_dropped and all(chosen.numeric),
        rows_dropped=chosen.rows_dropped,
        left_out=tuple(LeftOut(name=column.name, reason=column.reason) for column in chosen.left_out),
        notices=(*notices, *(Notice(code="doubtful_values", message=caution) for caution in chosen.cautions)),
    )


def generated_data(spec: Synthetic, call: Call) -> SyntheticResponse:
    numbers, limit = spec.rows * (spec.feature_count + 1), call.settings.max_response_numbers
    if numbers > limit:
        raise InvalidInputError(
            f"The reply would hold {numbers:,} numbers, and the limit is {limit:,}. Ask for fewer rows or features.",
            "/rows",
        )
    check_size(spec.rows, spec.feature_count, call, "/features")
    return generate(spec, "")
