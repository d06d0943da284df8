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
    """The two that vary, by name or by index; or one, for a curve. The others are held at the optimum. By default
    both of two, and otherwise the first two after the intercept."""
    ranges: Annotated[list[Range], Field(min_length=1, max_length=2)] | None = None
    """[low, high] for each of `parameters`. By default centred on the optimum, and wide enough to hold zero."""
    resolution: Annotated[Count, Field(ge=2, le=1000)] = 50
    """Points along each axis. If it is left out, large data get fewer under any loss but the squared one."""
    rows: RowIndices | None = None
    """Give the cost of this batch, as `history.batch_cost` does, with the indices of `history.rows`."""
    sample: Annotated[Index, Field(le=10_000)] = 0
    """Also return up to this many rows of the data."""


class Points(Reply):
    """Some rows of the data: all of them if they are few enough, and otherwise always the same random ones."""

    rows: Integers
    """Ascending indices into the rows used, or into those held out."""
    x: Matrix
    """One number for each parameter but the intercept, so that a row's p is intercept + x · the others."""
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
    """Before any powers are taken. With one of them, the fit is a curve over the first column of `x`."""
    powers: list[int]
    """The exponent of each column of `x`."""
    centres: list[list[float]]
    """Each column of `x` is the product of (feature − c) over its list. They are 0 unless its name shows a centre."""
    held_out: Points | None = None
    """With `validation_fraction`."""


class LandscapeResponse(Reply):
    parameter_names: list[str]
    """Of all the parameters."""
    parameters: list[str]
    """The names of those that vary."""
    indices: list[int]
    """Their places in `parameter_names`."""
    axes: Matrix
    """The values that each of them takes."""
    cost: Matrix
    """`cost[j][i]` is at `axes[0][i]` and `axes[1][j]`, as contour plots expect. One parameter gives one row."""
    quadratic: bool
    """Whether this cost is a quadratic, so that a 3×3 grid gives all of it."""
    through: Vector
    """All the parameters of the point that the grid passes through: the optimum, or with none, a point on the way."""
    optimum: Vector | None
    """The closed form on the whole data set, for the parameters that vary. Null if no finite optimum exists."""
    optimal_cost: float
    """On the whole data set. With no optimum, the limit that the cost approaches."""
    unique: bool
    """Whether there is only one optimum. If not, `optimum` is one of many."""
    sample: Sample | None = None
    """Some rows of the data, if `sample` asked for them."""
