"""From a table and column names to the arrays of a fit."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from downslope.errors import InvalidInputError
from downslope.features.encoding import Encoding, Variable
from downslope.settings import Settings
from downslope.tables.doubts import review
from downslope.tables.names import NameIndex
from downslope.tables.table import Column, Floats, Table
from downslope.wording import counted, listed, quoted, quoted_list

_TARGET, _FEATURES, _WEIGHTS = "/dataset/target", "/dataset/features", "/dataset/weights"

#: The rows to use: all of them, which keeps views, or a mask.
_Rows = slice | NDArray[np.bool_]


@dataclass(frozen=True)
class LeftOut:
    name: str
    reason: str


@dataclass(frozen=True, eq=False)
class Selection:
    #: Arrays of shape (rows, k) that make the feature matrix side by side; views of the table if no row is dropped.
    blocks: tuple[Floats, ...]
    y: Floats
    weights: Floats | None
    feature_names: tuple[str, ...]
    #: For each feature, whether its powers mean anything. Those of an indicator do not.
    numeric: tuple[bool, ...]
    target: str
    rows_dropped: int
    dropped_because: str
    left_out: tuple[LeftOut, ...]
    encoding: Encoding
    #: How values in the columns used were reinterpreted.
    cautions: tuple[str, ...] = ()


def select(
    table: Table,
    *,
    target: str,
    features: Sequence[str] | None,
    weights: str | None,
    missing: Literal["drop", "error"],
    settings: Settings,
) -> Selection:
    """Reads no cell unless a column used has gaps, text or weights."""
    index = NameIndex([column.name for column in table.columns])
    y_at = index.find(target, _TARGET)
    weights_at = None if weights is None else index.find(weights, _WEIGHTS)
    if weights_at == y_at:
        raise InvalidInputError("The target cannot also be the weights. Name another column.", _WEIGHTS)
    reserved = {y_at: _TARGET} | ({} if weights_at is None else {weights_at: _WEIGHTS})
    chosen, left_out = _default(table, reserved) if features is None else (_named(index, features, reserved), [])

    used = reserved | chosen
    for position, pointer in used.items():
        _check_usable(table.columns[position], pointer, missing)
    cautions = review(table, used, chosen)
    rows, dropped, because = _complete_rows(table, list(used))

    sources: dict[int, Variable] = {}
    for position, pointer in chosen.items():
        column = table.columns[position]
        source = Variable(column.name, column.type, _levels_in(table, position, rows), column.convention)
        if features is not None and not source.feature_names:
            raise InvalidInputError(
                f"Column {quoted(column.name)} is {quoted(source.levels[0])} in every row used, so there is nothing "
                "to compare it with. Leave it out of features.",
                pointer,
            )
        if features is None and dropped and (values := table.numbers[:, position][rows]).min() == values.max():
            left_out.append(LeftOut(column.name, "it is constant in the rows used"))
        else:
            sources[position] = source
    encoding = Encoding(tuple(sources.values()))
    _check_features(encoding, left_out, table.rows - dropped, settings)

    return Selection(
        blocks=_blocks(table, sources, rows),
        y=table.numbers[:, y_at][rows],
        weights=None if weights_at is None else _weights(table, weights_at, rows),
        feature_names=encoding.feature_names,
        numeric=tuple(source.type in ("number", "date") for source in sources.values() for _ in source.feature_names),
        target=table.columns[y_at].name,
        rows_dropped=dropped,
        dropped_because=because,
        left_out=tuple(left_out),
        encoding=encoding,
        cautions=cautions,
    )


def _default(table: Table, reserved: dict[int, str]) -> tuple[dict[int, str], list[LeftOut]]:
    others = {position: column for position, column in enumerate(table.columns) if position not in reserved}
    return (
        {position: "/dataset" for position, column in others.items() if not column.left_out_because},
        [LeftOut(column.name, column.left_out_because) for column in others.values() if column.left_out_because],
    )


def _named(index: NameIndex, features: Sequence[str], reserved: dict[int, str]) -> dict[int, str]:
    chosen: dict[int, str] = {}
    for number, name in enumerate(features):
        pointer = f"{_FEATURES}/{number}"
        position = index.find(name, pointer)
        if position in reserved or position in chosen:
            role = {_TARGET: "the target", _WEIGHTS: "the weights"}.get(reserved.get(position, ""), "a feature")
            raise InvalidInputError(f"Column {quoted(name)} is already {role}. Take it out of features.", pointer)
        chosen[position] = pointer
    return chosen


def _check_usable(column: Column, pointer: str, missing: str) -> None:
    name = quoted(column.name)
    allowed = {_TARGET: ("number", "boolean", "date"), _WEIGHTS: ("number", "boolean")}.get(pointer)
    if allowed and column.type not in allowed:
        example = f", such as {quoted(column.levels[0])}" if column.levels else ""
        raise InvalidInputError(f"Column {name} holds {column.type} values{example}. Name a numeric column.", pointer)
    if missing == "error" and column.missing and (spot := column.first_missing):
        raise InvalidInputError(
            f"Column {name} has {counted(column.missing, 'missing value')}, the first in {spot.row}. "
            'Fill them in, or set missing to "drop".',
            spot.pointer or pointer,
        )
    if pointer == _WEIGHTS and (spot := column.first_negative):
        raise InvalidInputError(
            f"Column {name} has the weight {spot.value} in {spot.row}. Weights must be zero or more.",
            spot.pointer or pointer,
        )


def _complete_rows(table: Table, used: list[int]) -> tuple[_Rows, int, str]:
    """The rows without a gap in the columns used, how many others there are, and why."""
    gappy = sorted((at for at in used if table.columns[at].missing), key=lambda at: -table.columns[at].missing)
    if not gappy:
        return slice(None), 0, ""
    complete = np.ones(table.rows, dtype=bool)
    for position in gappy:
        complete &= ~np.isnan(table.numbers[:, position])
    dropped = table.rows - int(complete.sum())
    gaps = listed([f"{table.columns[at].missing:,} in {quoted(table.columns[at].name)}" for at in gappy])
    if dropped == table.rows:
        raise InvalidInputError(
            f"Every row has a missing value: {gaps}. Name features that leave the emptiest columns out.", "/dataset"
        )
    verb = "was" if dropped == 1 else "were"
    return complete, dropped, f"{dropped:,} of {table.rows:,} rows {verb} dropped for missing values: {gaps}."


def _levels_in(table: Table, position: int, rows: _Rows) -> tuple[str, ...]:
    """A level that only dropped rows have would be a column of zeros."""
    levels = table.columns[position].levels
    if not levels or isinstance(rows, slice):
        return levels
    return tuple(levels[int(code)] for code in np.unique(table.numbers[:, position][rows]))


def _check_features(encoding: Encoding, left_out: list[LeftOut], rows: int, settings: Settings) -> None:
    if not encoding.sources:
        reasons = listed([f"{quoted(column.name)} ({column.reason})" for column in left_out])
        advice = f"Left out: {reasons}. Name them in features to use them anyway." if left_out else "Add a column."
        raise InvalidInputError(f"No feature is left to predict the target from. {advice}", "/dataset")
    width = sum(max(1, len(source.levels) - 1) for source in encoding.sources)
    if width > settings.max_columns or rows * width > settings.max_cells:
        widest = max(encoding.sources, key=lambda source: len(source.levels))
        cause = f" Column {quoted(widest.name)} has {len(widest.levels):,} levels." if widest.levels else ""
        raise InvalidInputError(
            f"The features make {rows:,} rows of {width:,} columns, and the limits are {settings.max_columns:,} "
            f"columns and {settings.max_cells:,} cells.{cause} Name fewer features.",
            "/dataset",
        )
    if repeated := [name for name, count in Counter(encoding.feature_names).items() if count > 1]:
        raise InvalidInputError(f"Two features would be called {quoted_list(repeated)}. Rename a column.", "/dataset")


def _blocks(table: Table, sources: dict[int, Variable], rows: _Rows) -> tuple[Floats, ...]:
    runs: list[list[int]] = []  # Neighbouring numeric columns share a block.
    for position, source in sources.items():
        if runs and runs[-1][-1] == position - 1 and "text" not in (source.type, sources[position - 1].type):
            runs[-1].append(position)
        else:
            runs.append([position])
    blocks = []
    for run in runs:
        columns = table.numbers.T[run[0] : run[-1] + 1]
        block = (columns if isinstance(rows, slice) else columns.compress(rows, axis=1)).T
        source, levels = sources[run[0]], table.columns[run[0]].levels
        if source.type == "text":
            codes = block[:, 0]
            if source.levels != levels:
                codes = np.unique(codes, return_inverse=True)[1].astype(np.float64)
            block = source.expand(codes)
        blocks.append(block)
    return tuple(blocks)


def _weights(table: Table, position: int, rows: _Rows) -> Floats:
    weights: Floats = table.numbers[:, position][rows]
    if not weights.any():
        name = quoted(table.columns[position].name)
        raise InvalidInputError(f"Every weight in column {name} is zero. At least one must be positive.", _WEIGHTS)
    return weights
