"""The cost on a grid, and a sample of the data, for front ends to draw."""

from typing import Annotated

from pydantic import Field

from downslope.schemas.arrays import Integers, Matrix, RowIndices, Vector
from downslope.schemas.base import Count, Index, Name, Reply, chosen_by, tag
from downslope.schemas.requests import SplitSubject

Parameter = Annotated[
    Annotated[Name, tag("name")] | Annotated[Index, tag("index")],
    chosen_by(lambda value: "name" if isinstance(value, str) else "index"),
]
Range = Annotated[list[float], Field(min_length=2, max_length=2)]


class LandscapeRequest(SplitSubject):
    parameters: Annotated[list[Parameter], Field(min_length=1, max_length=2)] | None = None
    """The two parameters that vary, by name or by index, or one for a curve. The others are held at
    the optimum. Of more than two, the first two after the intercept vary by default."""
    ranges: Annotated[list[Range], Field(min_length=1, max_length=2)] | None = None
    """[low, high] for each of `parameters`. By default each is centred on the optimum, and wide
    enough to hold zero unless the cost would be astronomical there."""
    resolution: Annotated[Count, Field(ge=2, le=1000)] = 50
    """The points along each axis. If it is left out, large data get fewer under any loss but the
    squared one."""
    rows: RowIndices | None = None
    """Give the cost of this batch, as `history.batch_cost` does. The indices are as in
    `history.rows`."""
    sample: Annotated[Index, Field(le=10_000)] = 0
    """Also return up to this many rows of the data."""


class Points(Reply):
    """All rows of the data if they are few enough, and otherwise always the same random ones."""

    rows: Integers
    """Ascending indices into the rows used, or into those held out."""
    x: Matrix
    """One number for each parameter but the intercept. A row's linear predictor is the intercept
    plus x · the other parameters."""
    y: Vector
    """The target of each row."""
    prediction: Vector
    """At `through`: a probability under the logistic loss, and a mean count under Poisson."""
    weights: Vector | None = None
    """Scaled to mean 1 over all the rows. Left out if the data have none."""


class Sample(Points):
    target: str
    """The name of what is predicted."""
    classes: list[str] | None = None
    """Under the logistic loss, the classes that a `y` of 0 and of 1 stands for."""
    feature_names: list[str]
    """The features before any powers are taken. With only one, the fit is a curve over the first
    column of `x`."""
    powers: list[int]
    """The exponent of each column of `x`."""
    centres: list[list[float]]
    """Each column of `x` is the product of (feature − c) over the centres c in its list. They are 0
    unless its name shows a centre."""
    held_out: Points | None = None
    """Some of the rows that `validation_fraction` holds out."""


class LandscapeResponse(Reply):
    parameter_names: list[str]
    """The names of all the parameters."""
    parameters: list[str]
    """The names of those that vary."""
    indices: list[int]
    """Their places in `parameter_names`."""
    axes: Matrix
    """The values that each of them takes."""
    cost: Matrix
    """`cost[j][i]` is at `axes[0][i]` and `axes[1][j]`, as contour plots expect. One parameter
    gives one row. A Poisson cost above 1e300 is given as 1e300."""
    quadratic: bool
    """Whether this cost is a quadratic, so that a 3×3 grid gives all of it."""
    through: Vector
    """All the parameters of the point that the grid passes through. It is the optimum or, if there
    is none, a point on the way to the cost's limit."""
    optimum: Vector | None
    """The optimum of all rows, for the parameters that vary. It is null if none is finite."""
    optimal_cost: float
    """The least cost of all rows or, with no optimum, the limit that the cost approaches."""
    unique: bool
    """Whether there is only one optimum. If not, `optimum` is one of many."""
    sample: Sample | None = None
    """Some rows of the data, if `sample` asked for them."""
