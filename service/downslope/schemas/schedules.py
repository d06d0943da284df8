"""How the rate changes over a run. k is the number of steps already taken."""

from typing import Annotated, Any, Literal

from pydantic import Field

from downslope.schemas.base import Count, Index, NonNegative, Request, chosen_by, member, tag

Factor = Annotated[float, Field(gt=0, le=1)]
ScheduleName = Literal["constant", "step", "exponential", "inverse_time", "cosine"]


class Warmed(Request):
    warmup_steps: Index | None = None
    """With w of them, step k < w has the rate · (k + 1) / w. The schedule then starts from its own step 0."""


class ConstantSchedule(Warmed):
    """The same rate at every step."""

    type: Literal["constant"]


class StepSchedule(Warmed):
    """rate · factor ^ ⌊k / every⌋"""

    type: Literal["step"]
    every: Count | None = None
    """The steps between two cuts. By default a tenth of the run."""
    factor: Factor = 0.5
    """Multiplies the rate at each cut."""


class ExponentialSchedule(Warmed):
    """rate · factor ^ k"""

    type: Literal["exponential"]
    factor: Factor | None = None
    """Multiplies the rate at each step. By default such that the run ends at a hundredth of the rate."""


class InverseTimeSchedule(Warmed):
    """rate / (1 + decay · k)"""

    type: Literal["inverse_time"]
    decay: NonNegative | None = None
    """How quickly the rate falls. By default such that the run ends at a hundredth of the rate."""


class CosineSchedule(Warmed):
    """Half a cosine wave from the rate down to `final` times the rate."""

    type: Literal["cosine"]
    steps: Count | None = None
    """The length of the half wave. By default the whole run."""
    final: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The share of the rate that is left at the end."""


def _kind(value: Any) -> object:
    return "name" if isinstance(value, str) else member(value, "type")


ScheduleConfig = Annotated[
    Annotated[ScheduleName, tag("name")]
    | Annotated[ConstantSchedule, tag("constant")]
    | Annotated[StepSchedule, tag("step")]
    | Annotated[ExponentialSchedule, tag("exponential")]
    | Annotated[InverseTimeSchedule, tag("inverse_time")]
    | Annotated[CosineSchedule, tag("cosine")],
    chosen_by(
        _kind,
        "Give constant, step, exponential, inverse_time or cosine, alone or as the type of an object",
    ),
]
