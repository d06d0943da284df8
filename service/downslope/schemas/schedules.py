"""How the rate changes over a run. k is the number of steps already taken."""

from typing import Annotated, Any, Literal

from pydantic import Field

from downslope.schemas.base import Count, Index, NonNegative, Request, chosen_by, member, tag

Factor = Annotated[float, Field(gt=0, le=1)]
ScheduleName = Literal["constant", "step", "exponential", "inverse_time", "cosine"]


class Schedule(Request):
    warmup_steps: Index | None = None
    """The number of steps w over which the rate first rises: step k < w has rate · (k + 1) / w. The
    schedule then starts from its own step 0."""


class ConstantSchedule(Schedule):
    """The same rate at every step."""

    type: Literal["constant"]


class StepSchedule(Schedule):
    """Step k has rate · factor ^ ⌊k / every⌋."""

    type: Literal["step"]
    every: Count | None = None
    """The number of steps between two cuts of the rate. By default a tenth of the run."""
    factor: Factor = 0.5
    """The factor on the rate at each cut."""


class ExponentialSchedule(Schedule):
    """Step k has rate · factor ^ k."""

    type: Literal["exponential"]
    factor: Factor | None = None
    """The factor on the rate at each step. By default the run ends at a hundredth of the rate."""


class InverseTimeSchedule(Schedule):
    """Step k has rate / (1 + decay · k)."""

    type: Literal["inverse_time"]
    decay: NonNegative | None = None
    """How quickly the rate falls. By default the run ends at a hundredth of the rate."""


class CosineSchedule(Schedule):
    """Half a cosine wave from the rate down to `final` times the rate."""

    type: Literal["cosine"]
    steps: Count | None = None
    """The number of steps in the half wave. By default the whole run."""
    final: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The share of the rate that is left at the end."""


def _kind(value: Any) -> object:
    if isinstance(value, str):
        return "name"
    return member(value, "type")


ScheduleConfig = Annotated[
    Annotated[ScheduleName, tag("name")]
    | Annotated[ConstantSchedule, tag("constant")]
    | Annotated[StepSchedule, tag("step")]
    | Annotated[ExponentialSchedule, tag("exponential")]
    | Annotated[InverseTimeSchedule, tag("inverse_time")]
    | Annotated[CosineSchedule, tag("cosine")],
    chosen_by(
        _kind,
        "Give constant, step, exponential, inverse_time or cosine, "
        "alone or as the type of an object",
    ),
]
