"""Generated data sets with a planted answer."""

import numpy as np

from downslope.errors import InvalidInputError
from downslope.schemas.datasets import Synthetic
from downslope.schemas.replies import SyntheticResponse
from downslope.solvers.arrays import Array


def default_names(features: int) -> list[str]:
    return [f"x{number}" for number in range(1, features + 1)]


@np.errstate(all="ignore")
def generate(spec: Synthetic, pointer: str) -> SyntheticResponse:
    features = spec.feature_count
    for_x, for_noise, for_coefficients = np.random.Generator(np.random.SFC64(spec.seed)).spawn(3)
    shape = (spec.rows, features)
    half_range = 3.0 if spec.distribution == "normal" else 3**0.5
    x = for_x.standard_normal(shape) if spec.distribution == "normal" else for_x.uniform(-half_range, half_range, shape)
    if spec.condition_number is not None:
        x = _ravine(x, spec.condition_number)
    if spec.x_range is not None:
        low, high = spec.x_range
        x *= (high / 2 - low / 2) / half_range
        x += low / 2 + high / 2
    drawn = for_coefficients.uniform(-4, 4, features)
    coefficients = np.round(drawn + np.sign(drawn), 2) if spec.coefficients is None else np.array(spec.coefficients)
    y = spec.intercept + x @ coefficients + spec.noise * for_noise.standard_normal(spec.rows)
    if not np.isfinite(y).all():
        raise InvalidInputError(
            "The generated values overflow. Use a smaller x_range, coefficients or noise.", pointer, code="overflow"
        )
    return SyntheticResponse(
        x=x, y=y, feature_names=default_names(features), intercept=spec.intercept, coefficients=coefficients
    )


def _ravine(x: Array, condition: float) -> Array:
    """Give x variances from 1 down to 1 / condition along slanted axes, which standardising cannot undo."""
    rows, features = x.shape
    x -= x.mean(axis=0)
    variances, axes = np.linalg.eigh(x.T @ x / rows)
    spreads = np.geomspace(condition**-0.5, 1, features)[::-1]
    cosines = np.cos(np.pi * np.arange(features)[:, None] * (np.arange(features) + 0.5) / features)
    cosines /= np.linalg.norm(cosines, axis=1, keepdims=True)
    mixed: Array = x @ ((axes / np.sqrt(variances)) @ axes.T @ (spreads[:, None] * cosines))
    return mixed
