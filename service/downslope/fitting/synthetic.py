"""Generated data sets with a planted answer."""

from collections.abc import Iterator

import numpy as np

from downslope import control
from downslope.arrays import Array
from downslope.errors import InvalidInputError
from downslope.glm.families import Family, Logistic
from downslope.glm.linalg import CUBE_SECONDS
from downslope.schemas.datasets import Synthetic
from downslope.schemas.replies import SyntheticResponse

PART_CELLS = 2**19
LARGEST_LOG_COUNT = 36
LOWEST_TARGETS = {"normal": -1.0, "binary": 0.0, "count": 0.0}
"""For each outcome, a target that it can have and that a family is likeliest to refuse."""
HALF_RANGES = {"normal": 3.0, "uniform": 3**0.5}
"""For each distribution of x at variance 1, the value that `x_range` maps to its high end."""
LINKED_SIZES = {"binary": 0.5, "count": 0.2}
"""For the outcomes that have a link, the factor on the coefficients of a single feature."""


def default_names(features: int) -> list[str]:
    """Return the names of features that have none: x1, x2 and so on."""
    return [f"x{number}" for number in range(1, features + 1)]


def outcome_for(family: Family, asked: str | None) -> str:
    """Return the outcome to generate for a family. One that was asked for must suit it."""
    usual = family.outcome
    if family.two_classes:
        usual = "binary"
    if asked is None or asked == usual:
        return usual
    if family.two_classes or len(_refused(family, np.array([LOWEST_TARGETS[asked]]))):
        raise InvalidInputError(
            f"The {family.name} loss cannot fit a {asked} outcome.",
            "/dataset/synthetic/outcome",
            code="unusable_target",
            remedy="Leave it out.",
            fix={"dataset": {"synthetic": {"outcome": None}}},
        )
    return asked


def check_targets(family: Family, y: Array) -> None:
    """Refuse generated targets that a family cannot take. It may have no outcome of its own."""
    refused = _refused(family, y)
    if len(refused):
        raise InvalidInputError(
            f"The {family.name} loss takes {family.valid_targets}, and {len(refused):,} of "
            f"{len(y):,} generated targets are not, such as {refused[0]:g}.",
            "/dataset/synthetic",
            code="unusable_target",
            remedy="Choose an intercept, coefficients and noise that keep every target in that "
            "range, or give data of your own.",
        )


def _refused(family: Family, y: Array) -> Array:
    """Return those of the targets that a family cannot take."""
    invalid = family.invalid(y)
    if invalid is None:
        return np.empty(0)
    return y[invalid]


@np.errstate(all="ignore")
def generate(spec: Synthetic, pointer: str) -> SyntheticResponse:
    """Return the rows that `spec` describes. `pointer` is its place in the request."""
    streams = np.random.Generator(np.random.SFC64(spec.seed)).spawn(4)
    for_x, for_noise, for_coefficients, for_outliers = streams
    x = np.empty((spec.rows, spec.feature_count))
    half_range = HALF_RANGES[spec.distribution]
    for part in _parts(x):
        if spec.distribution == "normal":
            x[part] = for_x.standard_normal(x[part].shape)
        else:
            x[part] = for_x.uniform(-half_range, half_range, x[part].shape)
    if spec.condition_number is not None:
        _make_ravine(x, spec.condition_number)

    coefficients = _coefficients(spec, for_coefficients)
    y = np.empty(spec.rows)
    for part in _parts(x):
        if spec.x_range is not None:
            low, high = spec.x_range
            x[part] *= (high / 2 - low / 2) / half_range
            x[part] += low / 2 + high / 2
        y[part] = _targets(spec, spec.intercept + x[part] @ coefficients, for_noise, for_outliers)
        if not np.isfinite(y[part]).all():
            reason = "The generated values overflow. Use a smaller x_range, coefficients or noise."
            raise InvalidInputError(reason, pointer, code="overflow")
    names = default_names(spec.feature_count)
    return SyntheticResponse(
        x=x, y=y, feature_names=names, intercept=spec.intercept, coefficients=coefficients
    )


def _coefficients(spec: Synthetic, random: np.random.Generator) -> Array:
    """Return the planted coefficients. Under a link they are smaller, to keep p moderate."""
    if spec.coefficients is not None:
        return np.array(spec.coefficients)
    drawn: Array = random.uniform(-4, 4, spec.feature_count)
    drawn += np.sign(drawn)
    if spec.outcome in LINKED_SIZES:
        drawn *= LINKED_SIZES[spec.outcome] / spec.feature_count**0.5
        return np.round(drawn, 4)
    return np.round(drawn, 2)


def _targets(
    spec: Synthetic, p: Array, for_noise: np.random.Generator, for_outliers: np.random.Generator
) -> Array:
    """Return targets drawn about the linear predictor p. Counts that overflow are infinite."""
    if spec.outcome == "binary":
        return (for_noise.random(len(p)) < Logistic().mean(p)).astype(np.float64)
    if spec.outcome == "count":
        if p.max() < LARGEST_LOG_COUNT:
            return for_noise.poisson(np.exp(p)).astype(np.float64)
        return p + np.inf
    noise = for_noise.standard_normal(len(p))
    if spec.outliers:
        noise = np.where(for_outliers.random(len(p)) < spec.outliers, 20 + 4 * noise, noise)
    return p + spec.noise * noise


def _parts(x: Array) -> Iterator[slice]:
    """Yield slices of the rows. The random streams do not depend on where they are cut."""
    rows = 2 ** (PART_CELLS // x.shape[1]).bit_length()
    for start in range(0, len(x), rows):
        control.check()
        yield slice(start, start + rows)


def _make_ravine(x: Array, condition: float) -> None:
    """Mix the columns in place, so that their variances run from 1 down to 1 / condition.

    The axes are slanted, as those of the cosine transform, so standardising cannot undo it.
    """
    rows, features = x.shape
    mean = sum(x[part].sum(axis=0) for part in _parts(x)) / rows
    gram = np.zeros((features, features))
    for part in _parts(x):
        x[part] -= mean
        gram += x[part].T @ x[part]
    control.check(2 * CUBE_SECONDS * features**3)
    variances, axes = np.linalg.eigh(gram / rows)
    control.check()
    spreads = np.geomspace(condition**-0.5, 1, features)[::-1]
    cosines = np.cos(np.pi * np.arange(features)[:, None] * (np.arange(features) + 0.5) / features)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    mixing = (axes / np.sqrt(variances)) @ axes.T @ (spreads[:, None] * cosines)
    for part in _parts(x):
        x[part] = x[part] @ mixing
