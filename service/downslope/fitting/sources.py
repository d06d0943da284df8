"""The four forms of `dataset`, brought to one, and checked against the limits before anything large is built."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from downslope.context import Context
from downslope.errors import InvalidInputError
from downslope.features.encoding import Encoding
from downslope.features.selection import select
from downslope.features.terms import Features
from downslope.fitting.synthetic import default_names, generate
from downslope.schemas.datasets import ArrayData, GeneratedData, RecordData, StoredData, Synthetic
from downslope.schemas.replies import LeftOut, Notice, SyntheticResponse
from downslope.schemas.requests import Subject
from downslope.solvers.arrays import Array
from downslope.tables.records import table_from_records
from downslope.tables.table import Table
from downslope.wording import quoted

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


def open_source(subject: Subject, context: Context, table: Table | None = None) -> Source:
    """`table` stands in for the stored one that the data set's `id` names."""
    dataset = subject.dataset
    if isinstance(dataset, ArrayData):
        source = _from_arrays(subject, dataset, context)
    elif isinstance(dataset, GeneratedData):
        source = _from_synthetic(subject, dataset.synthetic, context)
    else:
        source = _from_table(subject, dataset, context, table)
    repeated = [name for name, count in Counter(source.features.parameter_names).items() if count > 1]
    if repeated:
        pointer = "/dataset/feature_names" if isinstance(dataset, ArrayData) else "/dataset"
        raise InvalidInputError(f"Two parameters would be called {quoted(repeated[0])}. Rename a feature.", pointer)
    return source


def check_size(rows: int, columns: int, context: Context, pointer: str) -> None:
    settings = context.settings
    size = f"The design matrix would have {rows:,} rows and {columns:,} columns"
    if columns > settings.max_columns or rows * columns > settings.max_cells:
        limits = f"{settings.max_columns:,} columns and {settings.max_cells:,} cells"
        raise InvalidInputError(f"{size}; the limits are {limits}. Use fewer rows, features or powers.", pointer)
    if context.direct and rows * columns**2 > settings.max_direct_work:
        raise InvalidInputError(
            f"{size}, too many to solve within a direct request (rows × columns² is limited to "
            f"{settings.max_direct_work:.0e}).",
            pointer,
            code="needs_job",
            remedy="Post the same request to /v1/jobs.",
            fix={"endpoint": "/v1/jobs"},
        )


def _features(subject: Subject, rows: int, encoding: Encoding, numeric: tuple[bool, ...], context: Context) -> Features:
    degrees = tuple(subject.model.degree if is_numeric else 1 for is_numeric in numeric)
    check_size(rows, sum(degrees), context, "/model/degree" if subject.model.degree > 1 else "/dataset")
    return Features(encoding, degrees, subject.model.fit_intercept)


def _from_arrays(subject: Subject, dataset: ArrayData, context: Context) -> Source:
    x = dataset.x.reshape(len(dataset.x), -1)
    rows, count = x.shape
    check_size(rows, count, context, "/dataset/x")
    encoding = Encoding.of_numbers(dataset.feature_names or default_names(count))
    weights = None if dataset.weights is None else dataset.weights.ravel()
    features = _features(subject, rows, encoding, (True,) * count, context)
    return Source(rows, features, lambda: ((x,), dataset.y.ravel(), weights))


def _from_synthetic(subject: Subject, spec: Synthetic, context: Context) -> Source:
    def arrays() -> Arrays:
        data = generate(spec, "/dataset/synthetic")
        return (data.x,), data.y, None

    count = spec.feature_count
    check_size(spec.rows, count, context, "/dataset/synthetic")
    features = _features(subject, spec.rows, Encoding.of_numbers(default_names(count)), (True,) * count, context)
    return Source(spec.rows, features, arrays, key=spec.model_dump_json())


def _from_table(subject: Subject, dataset: RecordData | StoredData, context: Context, table: Table | None) -> Source:
    key = None
    if isinstance(dataset, RecordData):
        table = table_from_records(dataset.records, "/dataset/records", context.settings)
    elif table is None:
        table, key = context.workspace.tables.open(dataset.id, context.owner), dataset.model_dump_json()
    chosen = select(
        table,
        target=dataset.target,
        features=dataset.features,
        weights=dataset.weights,
        missing=dataset.missing,
        settings=context.settings,
    )
    notices = [Notice(code="rows_dropped", message=chosen.dropped_because)] if chosen.rows_dropped else []
    return Source(
        rows=len(chosen.y),
        features=_features(subject, len(chosen.y), chosen.encoding, chosen.numeric, context),
        arrays=lambda: (chosen.blocks, chosen.y, chosen.weights),
        target=chosen.target,
        key=key,
        mapped=key is not None and not chosen.rows_dropped and all(chosen.numeric),
        rows_dropped=chosen.rows_dropped,
        left_out=tuple(LeftOut(name=column.name, reason=column.reason) for column in chosen.left_out),
        notices=(*notices, *(Notice(code="doubtful_values", message=caution) for caution in chosen.cautions)),
    )


def generated_data(spec: Synthetic, context: Context) -> SyntheticResponse:
    numbers, limit = spec.rows * (spec.feature_count + 1), context.settings.max_response_numbers
    if numbers > limit:
        raise InvalidInputError(
            f"The reply would hold {numbers:,} numbers, and the limit is {limit:,}. Ask for fewer rows or features.",
            "/rows",
        )
    check_size(spec.rows, spec.feature_count, context, "/features")
    return generate(spec, "")
