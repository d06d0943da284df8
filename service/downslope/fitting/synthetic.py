"""Generated data sets with a planted answer."""

from collections.abc import Iterator

import numpy as np

from downslope import control
from downslope.arrays import Array
from downslope.errors import InvalidInputError
from downslope.glm.families import Logistic
from downslope.glm.linalg import CUBE_SECONDS
from downslope.schemas.datasets import Synthetic
from downslope.schemas.replies import SyntheticResponse

PART_CELLS = 2**19
LARGEST_LOG_COUNT = 36
LOWEST_TARGETS = {"normal": -1.0, "binary": 0.0, "count": 0.0}
"""For each outcome, a target that it can have and that a family is likeliest to refuse."""


def default_names(features: int) -> list[str]:
    return [f"x{number}" for number in range(1, features + 1)]


@np.errstate(all="ignore")
def generate(spec: Synthetic, pointer: str) -> SyntheticResponse:
    features = spec.feature_count
    for_x, for_noise, for_coefficients, for_outliers = np.random.Generator(
        np.random.SFC64(spec.seed)
    ).spawn(4)
    x, y, finite = np.empty((spec.rows, features)), np.empty(spec.rows), True
    normal = spec.distribution == "normal"
    half_range = 3.0 if normal else 3**0.5
    for part in _parts(x):
        x[part] = (
            for_x.standard_normal(x[part].shape)
            if normal
            else for_x.uniform(-half_range, half_range, x[part].shape)
        )
    if spec.condition_number is not None:
        _make_ravine(x, spec.condition_number)
    drawn = for_coefficients.uniform(-4, 4, features)
    size = {"binary": 0.5 / features**0.5, "count": 0.2 / features**0.5}.get(
        spec.outcome or "", 1.0
    )
    coefficients = (
        np.round(size * (drawn + np.sign(drawn)), 2 if size == 1 else 4)
        if spec.coefficients is None
        else np.array(spec.coefficients)
    )
    for part in _parts(x):
        if spec.x_range is not None:
            low, high = spec.x_range
            x[part] *= (high / 2 - low / 2) / half_range
            x[part] += low / 2 + high / 2
        y[part] = _draw(spec, spec.intercept + x[part] @ coefficients, for_noise, for_outliers)
        finite &= bool(np.isfinite(y[part]).all())
    if not finite:
        raise InvalidInputError(
            "The generated values overflow. Use a smaller x_range, coefficients or noise.",
            pointer,
            code="overflow",
        )
    return SyntheticResponse(
        x=x,
        y=y,
        feature_names=default_names(features),
        intercept=spec.intercept,
        coefficients=coefficients,
    )


def _draw(
    spec: Synthetic, p: Array, for_noise: np.random.Generator, for_outliers: np.random.Generator
) -> Array:
    if spec.outcome == "binary":
        return (for_noise.random(len(p)) < Logistic().mean(p)).astype(np.float64)
    if spec.outcome == "count":
        return (
            for_noise.poisson(np.exp(p)).astype(np.float64)
            if p.max() < LARGEST_LOG_COUNT
            else p + np.inf
        )
    noise = for_noise.standard_normal(len(p))
    if spec.outliers:
        noise = np.where(for_outliers.random(len(p)) < spec.outliers, 20 + 4 * noise, noise)
    return p + spec.noise * noise


def _parts(x: Array) -> Iterator[slice]:
    """The random streams do not depend on where they are cut."""
    rows = 2 ** (PART_CELLS // x.shape[1]).bit_length()
    for start in range(0, len(x), rows):
        control.check()
        yield slice(start, start + rows)


def _make_ravine(x: Array, condition: float) -> None:
    """Give x variances from 1 down to 1 / condition along slanted axes, which standardising cannot undo."""
    rows, features = x.shape
    mean, gram = (
        sum(x[part].sum(axis=0) for part in _parts(x)) / rows,
        np.zeros((features, features)),
    )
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
