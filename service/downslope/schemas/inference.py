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
    """The column whose values group the rows. Errors may be correlated within a group."""


class Hac(Request):
    hac: Index
    """Newey and West's estimate, for errors that are correlated up to this many rows apart."""


def _kind(value: Any) -> str | None:
    keys = (key for key in ("cluster", "hac") if member(value, key) is not None)
    return "name" if isinstance(value, str) else next(keys, None)


class Inference(Request):
    covariance: Annotated[
        Annotated[Literal["classical", "HC0", "HC1", "HC2", "HC3"], tag("name")]
        | Annotated[Cluster, tag("cluster")]
        | Annotated[Hac, tag("hac")],
        chosen_by(_kind, 'Give "classical", "HC0" to "HC3", {"cluster": column} or {"hac": lags}'),
    ] = "classical"
    """`HC0` to `HC3` allow for noise that differs between rows. All but `classical` come with z tests."""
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
