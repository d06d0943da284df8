"""How a row of the user's data becomes a row of the design matrix, in training and in prediction alike."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from downslope.errors import InvalidInputError
from downslope.features.encoding import Encoding
from downslope.schemas.datasets import NewRows
from downslope.solvers.arrays import Array
from downslope.solvers.design import Design, expand_powers


@dataclass(frozen=True)
class Features:
    encoding: Encoding
    degrees: tuple[int, ...]
    """The highest power of each encoded feature."""
    intercept: bool

    @cached_property
    def parameter_names(self) -> list[str]:
        powers = zip(self.encoding.feature_names, self.degrees, strict=True)
        names = [name if power == 1 else f"{name}^{power}" for name, degree in powers for power in range(1, degree + 1)]
        return ["intercept"] * self.intercept + names

    @np.errstate(all="ignore")
    def design(self, blocks: tuple[Array, ...], y: Array, pointer: str, l2: float = 0.0) -> Design:
        if max(self.degrees) == 1:
            return Design(blocks, y, intercept=self.intercept, l2=l2)
        expanded, powers = expand_powers(blocks, self.degrees)
        if not np.isfinite([expanded.min(), expanded.max()]).all():
            raise InvalidInputError(
                f"A feature overflows when raised to the power {max(powers)}. Rescale it, or lower model.degree.",
                pointer,
            )
        return Design((expanded,), y, intercept=self.intercept, l2=l2, powers=powers)

    def new_rows(self, rows: NewRows, pointer: str, max_cells: int) -> Design:
        """Rows to predict, with a y of zeros."""
        count, width = len(self.degrees), len(self.parameter_names)
        given = len(rows.records or ()) if rows.x is None else len(rows.x)
        if given * width > max_cells:
            raise InvalidInputError(
                f"At most {max_cells // width:,} rows can be predicted at once. Send fewer.", pointer
            )
        if rows.x is None:
            x = self.encoding.encode(rows.records or [], f"{pointer}/records")
        else:
            x = rows.x.reshape(given, -1)
            if x.shape[1] != count:
                raise InvalidInputError(
                    f"Each row to predict has length {x.shape[1]}, and the fit has {count} features. "
                    f"Give a list of rows with {count} numbers each, or give records.",
                    f"{pointer}/x",
                )
        return self.design((x,), np.zeros(given), pointer)


@np.errstate(all="ignore")
def predict(rows: Design, parameters: Array, pointer: str) -> Array:
    values = rows.predict(parameters)
    if not np.isfinite(values).all():
        row = int(np.isfinite(values).argmin())
        raise InvalidInputError(f"The prediction for row {row + 1} overflows. Check its values.", pointer)
    return values
