"""The statistics of a fit: how they are asked for, and the lists that they come in."""

from typing import Annotated, Any, Literal

from pydantic import Field

from downslope.schemas.arrays import Integers, OptionalVector
from downslope.schemas.base import Index, Name, Reply, Request, chosen_by, member, tag


class Cluster(Request):
    cluster: Name
    """The column whose values group the rows. Errors may be correlated within a group. Tests use t
    with one degree of freedom less than there are groups."""


class Hac(Request):
    hac: Index
    """The number of lags in Newey and West's estimate, which allows for errors that are correlated
    up to this many rows apart. Rows that are out of date order are sorted, or refused if their
    dates do not settle an order."""


def _kind(value: Any) -> str | None:
    if isinstance(value, str):
        return "name"
    keys = (key for key in ("cluster", "hac") if member(value, key) is not None)
    return next(keys, None)


CovarianceKind = Annotated[
    Annotated[Literal["auto", "classical", "quasi", "HC0", "HC1", "HC2", "HC3"], tag("name")]
    | Annotated[Cluster, tag("cluster")]
    | Annotated[Hac, tag("hac")],
    chosen_by(
        _kind,
        'Give "auto", "classical", "quasi", "HC0" to "HC3", {"cluster": column} or {"hac": lags}',
    ),
]


class Inference(Request):
    covariance: CovarianceKind = "auto"
    """How the standard errors are estimated. `quasi` is `classical` times the dispersion. `auto` is
    `quasi` for counts whose Pearson χ² is too large at the 1% level, and otherwise `classical`.
    `HC0` to `HC3` allow for noise that differs between rows."""
    level: Annotated[float, Field(ge=0.01, le=0.999999)] = 0.95
    """The confidence level of every interval."""


class Residuals(Reply):
    """The residuals at the optimum, as parallel lists with an entry for each fitted row."""

    row: Integers
    """The row's number among all rows of the data set, counted from 1."""
    fitted: OptionalVector
    """The prediction for the row."""
    residual: OptionalVector
    """The target less the prediction."""
    standardized: OptionalVector
    """The residual over its own standard deviation. Null without standard errors."""
    leverage: OptionalVector
    """How far the row's prediction follows its own target, from 0 to 1. Null without standard
    errors."""
    cooks_distance: OptionalVector
    """Cook's distance: how far the fit would move without the row. Null without standard errors."""


class Unscored(Reply):
    row: int
    """The row's number among the rows to predict, counted from 1."""
    reason: str
    """Why the row has no prediction."""
