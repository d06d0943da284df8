"""The statistics of a fit: how they are asked for, and the lists that they come in."""

from typing import Annotated, Any, Literal

from pydantic import Field

from downslope.schemas.base import (
    Index,
    Integers,
    Name,
    OptionalVector,
    Reply,
    Request,
    chosen_by,
    member,
    tag,
)


class Cluster(Request):
    cluster: Name
    """The column whose values group the rows. Errors may be correlated within a group. Tests use t
    with one degree of freedom less than there are groups."""


class Hac(Request):
    hac: Index
    """Newey and West's estimate, for errors that are correlated up to this many rows apart.
    Rows that are out of date order are sorted, or refused if their dates do not settle an order."""


def _kind(value: Any) -> str | None:
    keys = (key for key in ("cluster", "hac") if member(value, key) is not None)
    return "name" if isinstance(value, str) else next(keys, None)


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
    """`quasi` is `classical` times the dispersion. `auto` takes it for counts whose Pearson χ² is
    too large at the 1% level, and otherwise takes `classical`. `HC0` to `HC3` allow for noise that
    differs between rows."""
    level: Annotated[float, Field(ge=0.01, le=0.999999)] = 0.95
    """Of every interval."""


class Residuals(Reply):
    """Of the closed form: parallel lists, one entry for each row that was fitted."""

    row: Integers
    """Counted from 1 among all the rows of the data set."""
    fitted: OptionalVector
    """The prediction."""
    residual: OptionalVector
    """The target less the prediction."""
    standardized: OptionalVector
    """The residual over its own standard deviation. This and the rest are null where there are no standard errors."""
    leverage: OptionalVector
    """How far the row's prediction follows its own target, from 0 to 1."""
    cooks_distance: OptionalVector
    """How far the fit would move without the row."""


class Unscored(Reply):
    row: int
    """Counted from 1."""
    reason: str
    """Why it has no prediction."""
