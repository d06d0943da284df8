"""How a row of the user's data becomes a row of the design matrix, in training and in prediction alike."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from downslope import control
from downslope.arrays import Array
from downslope.caching import cached_property
from downslope.errors import InvalidInputError
from downslope.features.encoding import Encoding
from downslope.glm.matrix import Matrix
from downslope.schemas.datasets import NewRows
from downslope.settings import Settings
from downslope.tables.table import WHOLE_NUMBERS


class Factor(NamedTuple):
    """An encoded feature, by its position, less a constant."""

    feature: int
    centre: float = 0.0


Term = tuple[Factor, ...]
"""A column of the design matrix: the product of its factors. A square has the same factor twice."""


def raw_powers(degrees: Sequence[int]) -> tuple[Term, ...]:
    return tuple(
        (Factor(at),) * power for at, degree in enumerate(degrees) for power in range(1, degree + 1)
    )


@dataclass(frozen=True)
class Features:
    encoding: Encoding
    terms: tuple[Term, ...]
    intercept: bool

    @cached_property
    def parameter_names(self) -> list[str]:
        names = self.encoding.feature_names
        return ["intercept"] * self.intercept + (
            list(names) if self.plain else [_name(t, names) for t in self.terms]
        )

    @cached_property
    def plain(self) -> bool:
        """Whether the terms are the features themselves."""
        return self.terms == raw_powers([1] * len(self.encoding.feature_names))

    def unchecked_matrix(self, groups: tuple[Array, ...]) -> Matrix:
        """Return the design matrix for the encoded features. Its powers may have overflowed."""
        if self.plain:
            return Matrix(groups, self.intercept)
        return matrix_of(self.terms, columns_of(groups), self.intercept)

    def matrix(self, groups: tuple[Array, ...]) -> Matrix:
        """Return the design matrix for the encoded features, or refuse one that overflows."""
        matrix = self.unchecked_matrix(groups)
        if self.plain or np.isfinite([matrix.groups[0].min(), matrix.groups[0].max()]).all():
            return matrix
        if self.encoding.derived:
            raise InvalidInputError(
                "A product or a power in the formula overflows.",
                "/dataset/formula",
                code="overflow",
                remedy="Rescale its columns.",
            )
        raise InvalidInputError(
            f"A feature overflows when raised to the power {max(map(len, self.terms))}.",
            "/model/degree",
            code="overflow",
            remedy="Rescale it, or lower model.degree.",
        )

    def new_rows(self, rows: NewRows, pointer: str, max_cells: int) -> Array:
        """The encoded features of rows that came in a request."""
        encoding, width = self.encoding, len(self.parameter_names)
        count = len(encoding.sources if encoding.derived else encoding.feature_names)
        given = len(rows.records or ()) if rows.x is None else len(rows.x)
        if given * width > max_cells:
            raise InvalidInputError(
                f"At most {max_cells // width:,} rows can be predicted at once. Send fewer.",
                pointer,
                code="past_limit",
            )
        if rows.x is None:
            return encoding.encode(rows.records or [], f"{pointer}/records")
        if encoding.derived and any(source.levels for source in encoding.sources):
            raise InvalidInputError(
                "The formula has a column of text. Give records.", f"{pointer}/x"
            )
        x = rows.x.reshape(given, -1)
        if x.shape[1] != count:
            raise InvalidInputError(
                f"Each row to predict has length {x.shape[1]}, and the fit has {count} features. "
                f"Give a list of rows with {count} numbers each, or give records.",
                f"{pointer}/x",
            )
        return encoding.expand_all(list(x.T), {}, f"{pointer}/x") if encoding.derived else x


def check_size(rows: int, columns: int, settings: Settings, pointer: str, cause: str = "") -> None:
    if columns > settings.max_columns or rows * columns > settings.max_cells:
        raise InvalidInputError(
            f"The design matrix would have {rows:,} rows of {columns:,} columns, and the limits are "
            f"{settings.max_columns:,} columns and {settings.max_cells:,} cells.{cause}",
            pointer,
            code="past_limit",
            remedy="Use fewer rows, features or powers.",
        )


def columns_of(blocks: tuple[Array, ...]) -> list[Array]:
    return [column for block in blocks for column in block.T]


@np.errstate(all="ignore")
def matrix_of(terms: Sequence[Term], columns: Sequence[Array], intercept: bool) -> Matrix:
    """Return the matrix whose columns are these products of the encoded features."""
    matrix = np.empty((len(terms), len(columns[0])))
    made: dict[Term, Array] = {}

    def product(term: Term, out: Array) -> Array:
        """Multiply the longest start of the term that has been made by the other factors."""
        known = next((size for size in range(len(term), 0, -1) if term[:size] in made), 0)
        out[:] = made[term[:known]] if known else 1.0
        for feature, centre in term[known:]:
            out *= columns[feature] - centre if centre else columns[feature]
        return out

    for term, row in zip(terms, matrix, strict=True):
        control.check()
        made[term] = product(term, row)
    offsets = {
        factor: _offset(columns[factor.feature], factor.centre)
        for factor in {term[-1] for term in terms}
    }
    term_offsets = np.array([offsets[term[-1]] for term in terms])
    return Matrix((matrix.T,), intercept, tuple(_powers(terms)), term_offsets)


def _powers(terms: Sequence[Term]) -> list[int]:
    """Each term's exponent, where it follows all the lower powers of its feature. Otherwise it counts as a column."""
    powers: list[int] = []
    for before, term in zip(((), *terms), terms, strict=False):
        follows = (
            before and before == term[:-1] and len(set(term)) == 1 and powers[-1] == len(before)
        )
        powers.append(len(term) if follows else 1)
    return powers


def is_exact(values: Array) -> bool:
    """Whether these are whole numbers that cannot have been rounded on their way into floats."""
    return bool((values == np.rint(values)).all() and np.abs(values).max() < WHOLE_NUMBERS)


def _offset(values: Array, centre: float) -> float:
    return (
        0.0
        if not centre or is_exact(values)
        else abs(centre) / (float(np.std(values - centre)) or np.inf)
    )


def _name(term: Term, names: Sequence[str]) -> str:
    """Such as `x^2`, `(year-2000)^7`, `x*(x-2000)^2` and `x:g=b`."""
    parts: dict[int, list[str]] = {}
    for (feature, centre), power in Counter(term).items():
        shift = f"{-centre:+.0f}" if centre.is_integer() and abs(centre) < 1e21 else f"{-centre:+}"
        base = f"({names[feature]}{shift})" if centre else names[feature]
        parts.setdefault(feature, []).append(base if power == 1 else f"{base}^{power}")
    return ":".join(map("*".join, parts.values()))
