"""From a table and column names to the arrays of a fit."""

import math
from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from downslope.errors import Fix, InvalidInputError
from downslope.features.defaults import is_ones, left_out_by_default
from downslope.features.encoding import Encoding, Variable, safe_widths
from downslope.features.missing_codes import ask_about_codes
from downslope.features.targets import encode_target
from downslope.features.terms import check_size
from downslope.glm.families import Family
from downslope.schemas.datasets import Model, TableFields
from downslope.settings import Settings
from downslope.tables.doubts import review
from downslope.tables.names import NameIndex
from downslope.tables.spellings import as_text
from downslope.tables.table import WHOLE_NUMBERS, Column, ColumnType, Floats, Table
from downslope.tables.values.cells import label, read_cell
from downslope.tables.values.dates import write_date
from downslope.wording import counted, listed, quoted

TARGET, WEIGHTS = "/dataset/target", "/dataset/weights"
CLUSTER = "/inference/covariance/cluster"
_PLAIN = Model()

#: The rows to use: all of them, which keeps views, or a mask.
Rows = slice | NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Selection:
    #: Arrays of shape (rows, k) that make the feature matrix side by side; views of the table if no row is dropped.
    blocks: tuple[Floats, ...]
    y: Floats
    weights: Floats | None
    target: str
    rows_dropped: int
    dropped_because: str
    #: Why, for the name of each column that is not a default feature.
    left_out: dict[str, str]
    encoding: Encoding
    #: How values in the columns used were reinterpreted.
    cautions: tuple[str, ...] = ()
    #: Under the logistic loss, the classes that a y of 0 and 1 stands for.
    classes: tuple[str, ...] = ()
    #: Which of the table's rows are used, if not all.
    kept: NDArray[np.bool_] | None = None

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.encoding.feature_names


def select(
    table: Table,
    fields: TableFields,
    settings: Settings,
    *,
    model: Model = _PLAIN,
    cluster: str | None = None,
    encoding: Encoding | None = None,
    within: NDArray[np.bool_] | None = None,
) -> Selection:
    """Reads no cell unless a column has gaps, levels or weights. `encoding` is that of an earlier fit, to repeat."""
    index = NameIndex([column.name for column in table.columns])
    y_at = index.find(fields.target or "", TARGET)
    weights_at = None if fields.weights is None else index.find(fields.weights, WEIGHTS)
    if weights_at == y_at:
        raise InvalidInputError(
            "The target cannot also be the weights. Name another column.",
            WEIGHTS,
            code="conflicting_fields",
        )
    reserved = {y_at: TARGET} | ({} if weights_at is None else {weights_at: WEIGHTS})
    excluded = named(index, fields.exclude, "exclude", {})
    categories = named(index, fields.categorical, "categorical", reserved)
    table = as_text(table, categories)
    if fields.features is None:
        reasons = not_features(
            table, fields, y_at, reserved, categories, model.fit_intercept, cluster
        )
        chosen = {
            at: "/dataset"
            for at in range(len(table.columns))
            if at not in reserved and at not in reasons
        }
    else:
        reasons, chosen = {}, named(index, fields.features, "features", reserved)
    for field, names, wrong, why in (
        ("exclude", excluded, excluded.keys() & chosen, "is also in features"),
        ("categorical", categories, categories.keys() - chosen, "is not among the features"),
    ):
        if wrong:
            raise InvalidInputError(
                f"Column {quoted(table.columns[min(wrong)].name)} {why}.",
                names[min(wrong)],
                code="conflicting_fields",
                remedy=f"Take it out of {field}.",
                fix={
                    "dataset": {field: [table.columns[at].name for at in names if at not in wrong]}
                },
            )
    left_out = {table.columns[at].name: reasons[at] for at in sorted(reasons)}

    used = reserved | chosen
    for position, pointer in used.items():
        check_usable(table.columns[position], pointer, fields.missing, model.family)
    cautions = review(table, used, chosen, categories) if encoding is None else ()
    rows, because = complete_rows(table, list(used), within)
    if encoding is None:
        ask_about_codes(table, fields, {at: used[at] for at in used if at not in categories}, rows)
    y, classes = target_values(table, y_at, rows, model)
    if encoding is None:
        sources = _variables(table, chosen, rows, categories.keys(), model.fit_intercept, settings)
    else:
        sources = {index.find(source.name): source for source in encoding.sources}
    _check_features(list(sources.values()), left_out, len(y), settings)

    return Selection(
        blocks=_blocks(table, sources, rows),
        y=y,
        weights=None if weights_at is None else weight_values(table, weights_at, rows),
        target=table.columns[y_at].name,
        rows_dropped=table.rows - len(y),
        dropped_because=because,
        left_out=left_out,
        encoding=Encoding(tuple(sources.values()), widths=safe_widths(table, sources, [y_at])),
        cautions=cautions,
        classes=classes,
        kept=None if isinstance(rows, slice) else rows,
    )


def not_features(
    table: Table,
    fields: TableFields,
    target: int,
    reserved: Collection[int],
    categories: Collection[int],
    intercept: bool,
    cluster: str | None,
) -> dict[int, str]:
    """Return why each column that is not `reserved` is no default feature, by its position."""
    index = NameIndex([column.name for column in table.columns])
    excluded = named(index, fields.exclude, "exclude", {})
    clusters = set() if cluster is None else {index.find(cluster, CLUSTER)}
    clusters -= {*reserved, *categories, *excluded}
    drops_rows = fields.missing == "drop"
    reasons = left_out_by_default(
        table, reserved, {*excluded, *clusters}, categories, intercept, drops_rows, target
    )
    return reasons | dict.fromkeys(clusters, "it names the clusters")


def named(
    index: NameIndex, names: Sequence[str], field: str, reserved: dict[int, str]
) -> dict[int, str]:
    """The position of each column that a field names, and the pointer to its name."""
    chosen: dict[int, str] = {}
    for number, name in enumerate(names):
        pointer = f"/dataset/{field}/{number}"
        position = index.find(name, pointer)
        if position in reserved or (position in chosen and field == "features"):
            role = {TARGET: "the target", WEIGHTS: "the weights"}.get(
                reserved.get(position, ""), "a feature"
            )
            raise InvalidInputError(
                f"Column {quoted(name)} is already {role}.",
                pointer,
                code="conflicting_fields",
                remedy=f"Take it out of {field}.",
                fix={"dataset": {field: [*names[:number], *names[number + 1 :]] or None}},
            )
        chosen[position] = pointer
    return chosen


def as_numbers(column: Column, otherwise: str) -> tuple[str, Fix | None]:
    """Return the remedy and the fix for a column of text that stands where numbers are needed."""
    if any(read_cell(level, "number", ".") is None for level in column.levels):
        return otherwise, None
    form = f"{column.name}:number"
    return f"If they are amounts, read it with read_as={form}.", {"upload": {"read_as": [form]}}


def check_usable(column: Column, pointer: str, missing: str, family: Family) -> None:
    name = quoted(column.name)
    allowed = {TARGET: ("number", "boolean", "date"), WEIGHTS: ("number", "boolean")}.get(pointer)
    if (
        allowed
        and column.type not in allowed
        and not (pointer == TARGET and family.two_classes and column.levels)
    ):
        example = f", such as {quoted(column.levels[0])}" if column.levels else ""
        remedy, fix = as_numbers(column, "Name a numeric column.")
        if pointer == TARGET and len(column.levels) == 2:
            remedy += ' For two classes, set model.loss to "logistic".'
            fix = {"model": {"loss": "logistic"}}
        raise InvalidInputError(
            f"Column {name} holds {column.type} values{example}.",
            pointer,
            code="wrong_column_type",
            remedy=remedy,
            fix=fix,
        )
    if missing == "error" and column.missing and (spot := column.first_missing):
        raise InvalidInputError(
            f"Column {name} has {counted(column.missing, 'missing value')}, the first in {spot.row}.",
            spot.pointer or pointer,
            code="missing_values",
            remedy='Fill them in, or set missing to "drop".',
            fix={"dataset": {"missing": "drop"}},
        )
    if pointer == WEIGHTS and (spot := column.first_negative):
        raise InvalidInputError(
            f"Column {name} has the weight {spot.value} in {spot.row}. Weights must be zero or more.",
            spot.pointer or pointer,
            code="unusable_value",
        )


def target_values(
    table: Table, position: int, rows: Rows, model: Model
) -> tuple[Floats, tuple[str, ...]]:
    column, y = table.columns[position], table.numbers[:, position][rows]

    def place(row: int) -> tuple[str, str]:
        return (
            f"row {np.arange(table.rows)[rows][row] + 1:,} of column {quoted(column.name)}",
            TARGET,
        )

    def name_of(value: float) -> str:
        return column.levels[int(value)] if column.levels else _level(value, column.type)

    return encode_target(y, model, place, name_of, ordered=column.ordered or not column.levels)


def _level(value: float, kind: ColumnType) -> str:
    if kind == "date":
        return write_date(value)
    return label(bool(value) if kind == "boolean" else value + 0.0)  # -0 is 0.


def complete_rows(
    table: Table, used: list[int], within: NDArray[np.bool_] | None = None
) -> tuple[Rows, str]:
    """The rows without a gap in the columns used, and what became of the others. `within` has done that already."""
    if within is not None:
        return (
            within,
            f"Gaps in some candidate's columns cost {(~within).sum():,} of {table.rows:,} rows.",
        )
    gappy = sorted(
        (at for at in used if table.columns[at].missing), key=lambda at: -table.columns[at].missing
    )
    if not gappy:
        return slice(None), ""
    complete = np.ones(table.rows, dtype=bool)
    for position in gappy:
        complete &= ~np.isnan(table.numbers[:, position])
    dropped = table.rows - int(complete.sum())
    gaps = listed(
        [f"{table.columns[at].missing:,} in {quoted(table.columns[at].name)}" for at in gappy]
    )
    if dropped == table.rows:
        raise InvalidInputError(
            f"Every row has a missing value: {gaps}. Name features that leave the emptiest columns out.",
            "/dataset",
            code="missing_values",
        )
    verb = "was" if dropped == 1 else "were"
    return (
        complete,
        f"{dropped:,} of {table.rows:,} rows {verb} dropped for missing values: {gaps}.",
    )


def _variables(
    table: Table,
    chosen: dict[int, str],
    rows: Rows,
    categories: Container[int],
    intercept: bool,
    settings: Settings,
) -> dict[int, Variable]:
    constant = intercept or any(is_ones(table, at) for at in chosen if at not in categories)
    sources = {}
    for position, pointer in chosen.items():
        column = table.columns[position]
        source = Variable.of(column)
        # A level that only dropped rows have would be a column of zeros.
        if position in categories or (column.levels and not isinstance(rows, slice)):
            values = np.unique(table.numbers[:, position][rows])[
                : settings.max_columns + 2
            ].tolist()
            source = category(
                source, values, by_number=position in categories and not column.ordered
            )
        if source.levels and not constant:
            source, constant = replace(source, baselines=0), True
        if not source.feature_names:
            raise InvalidInputError(
                f"Column {quoted(column.name)} is {quoted(source.levels[0])} in every row used, so there is nothing "
                "to compare it with. Leave it out of features.",
                pointer,
                code="single_level",
            )
        sources[position] = source
    return sources


def category(source: Variable, values: list[float], *, by_number: bool) -> Variable:
    if source.type != "text":
        if max(map(abs, values)) >= WHOLE_NUMBERS:
            raise InvalidInputError(
                f"Column {quoted(source.name)} has numbers of over 15 digits, and floats may have merged some of them.",
                "/dataset/categorical",
                code="too_many_digits",
                remedy="Send them as text, or read the file with this column in text_columns.",
                fix={"upload": {"text_columns": [source.name]}},
            )
        levels = [_level(value, source.type) for value in values]
        return replace(source, levels=tuple(levels), values=tuple(values))
    levels = [source.levels[int(code)] for code in values]
    if by_number:
        levels.sort(
            key=lambda level: (
                math.inf if (number := read_cell(level, "number", ".")) is None else number
            )
        )
    return replace(source, levels=tuple(levels))


def _check_features(
    sources: list[Variable], left_out: dict[str, str], rows: int, settings: Settings
) -> None:
    if not sources:
        reasons = listed([f"{quoted(name)} ({reason})" for name, reason in left_out.items()])
        advice = (
            f"Left out: {reasons}. Name them in features to use them anyway."
            if left_out
            else "Add a column."
        )
        raise InvalidInputError(
            f"No feature is left to predict the target from. {advice}",
            "/dataset",
            code="no_features",
        )
    widest = max(sources, key=lambda source: len(source.levels))
    levels = (
        f"{len(widest.levels):,}" if len(widest.levels) <= settings.max_columns + 1 else "too many"
    )
    cause = f" Column {quoted(widest.name)} has {levels} levels." if widest.levels else ""
    check_size(
        rows, sum(len(source.feature_names) for source in sources), settings, "/dataset", cause
    )


def _blocks(table: Table, sources: dict[int, Variable], rows: Rows) -> tuple[Floats, ...]:
    runs: list[list[int]] = []  # Neighbouring numeric columns share a block.
    for position, source in sources.items():
        if (
            runs
            and runs[-1][-1] == position - 1
            and not (source.levels or sources[position - 1].levels)
        ):
            runs[-1].append(position)
        else:
            runs.append([position])
    blocks = []
    for run in runs:
        columns = table.numbers.T[run[0] : run[-1] + 1]
        block = (columns if isinstance(rows, slice) else columns.compress(rows, axis=1)).T
        source, levels = sources[run[0]], table.columns[run[0]].levels
        if source.type == "text":
            code_of = {level: code for code, level in enumerate(levels)}
            source = replace(
                source, values=tuple(code_of.get(level, -1) for level in source.levels)
            )
        blocks.append(source.expand(block[:, 0]) if source.levels else block)
    return tuple(blocks)


def weight_values(table: Table, position: int, rows: Rows) -> Floats:
    weights: Floats = table.numbers[:, position][rows]
    if not weights.any():
        name = quoted(table.columns[position].name)
        raise InvalidInputError(
            f"Every weight in column {name} is zero. At least one must be positive.",
            WEIGHTS,
            code="unusable_value",
        )
    return weights
