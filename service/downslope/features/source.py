"""A data set, in the one form that the rest of a fit knows."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from downslope.arrays import Array, Mask
from downslope.features.terms import Features
from downslope.schemas.replies import LeftOut, Notice
from downslope.tables.table import Table

Groups = tuple[Array, ...]
"""Groups of columns, each of shape (rows, k). Side by side they are the encoded features."""
Arrays = tuple[Groups, Array, Array | None]
"""The encoded features, the target and the weights."""


@dataclass(frozen=True, eq=False)
class Source:
    """A source has the rows of a fit, their features, and what a reply should say about them."""

    rows: int
    features: Features
    arrays: Callable[[], Arrays]
    """It is a function so that generated rows can wait until there is memory for them."""
    target: str = "y"
    classes: tuple[str, ...] = ()
    """For a family of two classes, the negative and the positive one, which y has as 0 and 1."""
    key: Hashable | None = None
    """A value that is equal for equal data, if that can be known without reading them."""
    mapped: bool = False
    """Whether the features are a view of a stored table, and so take no memory."""
    notices: tuple[Notice, ...] = ()
    uncentred: tuple[str, ...] = ()
    """The features that would have been centred, had that not changed a penalty."""
    coarse: tuple[tuple[str, float], ...] = ()
    """The columns that floats have rounded coarsely, each with the number of floats it spans."""

    table: Table | None = None
    """The table that the rows come from, if they do. The remaining fields describe it."""
    kept: Mask | None = None
    """Which of the table's rows are used, unless all are."""
    rows_dropped: int = 0
    left_out: tuple[LeftOut, ...] = ()
    """The columns that are not default features, each with the reason."""
