"""The terms of a model, which turn encoded features into the columns of its matrix."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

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
    """A factor is an encoded feature, given by its position, less a constant."""

    feature: int
    centre: float = 0.0


Term = tuple[Factor, ...]
"""A column of the matrix, which is the product of its factors. A square has one factor twice."""


def raw_powers(degrees: Sequence[int]) -> tuple[Term, ...]:
    """Return the powers of each feature up to its degree, with no centre."""
    return tuple(
        (Factor(at),) * power for at, degree in enumerate(degrees) for power in range(1, degree + 1)
    )


def powers_about(feature: int, degree: int, centre: float, constant: bool) -> list[Term]:
    """Return the powers of one feature about a centre.

    If the model has no constant, each keeps one raw factor, so that the curve meets the origin.
    """
    centred = Factor(feature, centre)
    first = centred if constant else Factor(feature)
    return [(first, *[centred] * more) for more in range(degree)]


@dataclass(frozen=True)
class Features:
    """These turn a row of the user's data into a row of the matrix, to fit or to predict."""

    encoding: Encoding
    terms: tuple[Term, ...]
    intercept: bool

    @classmethod
    def of(cls, encoding: Encoding, intercept: bool) -> Self:
        """Return the features whose terms are just the encoded features."""
        return cls(encoding, raw_powers([1] * len(encoding.feature_names)), intercept)

    @cached_property
    def parameter_names(self) -> list[str]:
        names = list(self.encoding.feature_names)
        if not self.plain:
            names = [_name(term, names) for term in self.terms]
        if self.intercept:
            names.insert(0, "intercept")
        return names

    @cached_property
    def plain(self) -> bool:
        """Whether the terms are the features themselves."""
        return self.terms == raw_powers([1] * len(self.encoding.feature_names))

    def unchecked_matrix(self, groups: tuple[Array, ...]) -> Matrix:
        """Return the matrix for the encoded features. Its powers may have overflowed."""
        if self.plain:
            return Matrix(groups, self.intercept)
        return matrix_of(self.terms, columns_of(groups), self.intercept)

    def matrix(self, groups: tuple[Array, ...]) -> Matrix:
        """Return the matrix for the encoded features, or refuse one that overflows."""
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
        """Return the encoded features of rows to predict that came as `x` or as `records`."""
        encoding = self.encoding
        most = max_cells // len(self.parameter_names)
        records = rows.records or []
        if len(records if rows.x is None else rows.x) > most:
            reason = f"At most {most:,} rows can be predicted at once. Send fewer."
            raise InvalidInputError(reason, pointer, code="past_limit")
        if rows.x is None:
            return encoding.encode(records, f"{pointer}/records")
        return encoding.encode_numbers(rows.x.reshape(len(rows.x), -1), f"{pointer}/x")


def check_size(rows: int, columns: int, settings: Settings, pointer: str, cause: str = "") -> None:
    """Refuse a matrix that is past the limits. `cause` is added to the reason."""
    if columns > settings.max_columns or rows * columns > settings.max_cells:
        raise InvalidInputError(
            f"The design matrix would have {rows:,} rows of {columns:,} columns, and the limits "
            f"are {settings.max_columns:,} columns and {settings.max_cells:,} cells.{cause}",
            pointer,
            code="past_limit",
            remedy="Use fewer rows, features or powers.",
        )


def check_work(rows: int, columns: int, settings: Settings, direct: bool, pointer: str) -> None:
    """Refuse a matrix that is past the limits or, for a `direct` request, too slow to solve."""
    check_size(rows, columns, settings, pointer)
    if direct and rows * columns**2 > settings.max_direct_work:
        raise InvalidInputError(
            f"The design matrix would have {rows:,} rows and {columns:,} columns, too many to "
            "solve within a direct request (rows × columns² is limited to "
            f"{settings.max_direct_work:.0e}).",
            pointer,
            code="needs_job",
            remedy="Post the same request to /v1/jobs.",
            fix={"endpoint": "/v1/jobs"},
        )


def columns_of(groups: tuple[Array, ...]) -> list[Array]:
    """Return the columns of all the groups, as views."""
    return [column for group in groups for column in group.T]


@np.errstate(all="ignore")
def matrix_of(terms: Sequence[Term], columns: Sequence[Array], intercept: bool) -> Matrix:
    """Return the matrix whose columns are these products of the encoded features."""
    matrix = np.empty((len(terms), len(columns[0])))
    made: dict[Term, Array | float] = {(): 1.0}
    for term, product in zip(terms, matrix, strict=True):
        control.check()
        # Start from the longest beginning of the term that has been made already.
        known = len(term)
        while term[:known] not in made:
            known -= 1
        product[:] = made[term[:known]]
        for feature, centre in term[known:]:
            product *= columns[feature] - centre if centre else columns[feature]
        made[term] = product
    last_factors = {term[-1] for term in terms}
    offsets = {factor: _offset(columns[factor.feature], factor.centre) for factor in last_factors}
    term_offsets = np.array([offsets[term[-1]] for term in terms])
    return Matrix((matrix.T,), intercept, tuple(_powers(terms)), term_offsets)


def _powers(terms: Sequence[Term]) -> list[int]:
    """Return each term's exponent if it follows all its feature's lower powers, and otherwise 1."""
    powers: list[int] = []
    before: Term = ()
    for term in terms:
        is_next_power = term[:-1] == before and len(set(term)) == 1
        if before and is_next_power and powers[-1] == len(before):
            powers.append(len(term))
        else:
            powers.append(1)
        before = term
    return powers


def is_exact(values: Array) -> bool:
    """Return whether the values are whole numbers, too short for floats to have rounded them."""
    return bool((values == np.rint(values)).all() and np.abs(values).max() < WHOLE_NUMBERS)


def _offset(values: Array, centre: float) -> float:
    """Return by what factor centring has magnified the values' rounding, or 0 if they have none."""
    if not centre or is_exact(values):
        return 0.0
    return abs(centre) / (float(np.std(values - centre)) or np.inf)


def _name(term: Term, names: Sequence[str]) -> str:
    """Return a term's name, such as `x^2`, `(year-2000)^7`, `x*(x-2000)^2` or `x:g=b`."""
    by_feature: dict[int, list[str]] = {}
    for (feature, centre), power in Counter(term).items():
        name = names[feature]
        if centre and centre.is_integer() and abs(centre) < 1e21:
            name = f"({name}{-centre:+.0f})"
        elif centre:
            name = f"({name}{-centre:+})"
        if power > 1:
            name += f"^{power}"
        by_feature.setdefault(feature, []).append(name)
    return ":".join(map("*".join, by_feature.values()))
