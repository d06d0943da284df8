"""The body and the reply of `POST /v1/check`."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from downslope.schemas.arrays import Numbers, OptionalVector
from downslope.schemas.base import Reply
from downslope.schemas.optimizers import Optimizer
from downslope.schemas.requests import FitRequest

Precision = Literal["float32", "float64"]
MistakeCode = Literal[
    "gradient_scale",
    "wrong_sign",
    "gradients_accumulate",
    "sequential_update",
    "broadcast_residual",
    "short_batch_divisor",
    "schedule_off_by_one",
    "momentum_convention",
    "no_bias_correction",
    "epsilon_inside_root",
    "state_reset_each_epoch",
    "coupled_decay",
    "shifted_trajectory",
    "intercept_last",
    "frozen_parameters",
    "stopped_early",
]


class CheckRequest(FitRequest):
    optimizer: Optimizer
    """What the loop is meant to do, with a numeric rate or a list of them."""
    trajectory: Numbers
    """The loop's own parameters, intercept first: before the first step, and after each."""
    precision: Precision | None = None
    """Of the loop's arithmetic. By default, what the numbers in `trajectory` show."""


class CheckPlotOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    format: Literal["png", "svg"] = "png"
    """Of the image."""
    width: Annotated[int, Field(ge=240, le=3000)] | None = None
    """In pixels."""
    height: Annotated[int, Field(ge=240, le=3000)] | None = None
    """Either one alone keeps the proportions."""


class Explanation(Reply):
    code: MistakeCode
    """A mistake that reproduces the whole trajectory."""
    message: str
    """What the loop does, and how to mend it."""


class CheckResponse(Reply):
    matches: bool
    """Whether no step is missing, and each is what the optimizer gives, but for rounding."""
    message: str
    """The verdict in words."""
    steps: int
    """How many were judged."""
    first_mismatch: int | None
    """The first wrong or missing step. Step k leads to state k of the trajectory."""
    max_error: float
    """The greatest error of one parameter in one step. If some are past their tolerance, the
    greatest of those."""
    tolerance: float
    """What rounding could explain in that same place."""
    precision: Precision
    """The arithmetic that the tolerance allows for."""
    parameter_names: list[str]
    """The order of every list of parameters."""
    expected_update: OptionalVector | None
    """What the optimizer adds to the parameters at `first_mismatch`."""
    actual_update: OptionalVector | None
    """What the loop added, which is zero for a missing step."""
    explanations: list[Explanation]
    """Each known mistake that reproduces the whole trajectory, and no other."""
