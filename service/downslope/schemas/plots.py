"""The options of a picture, which come in the query string."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat, field_validator

from downslope.schemas.base import Name, invalid

Kind = Literal[
    "cost",
    "fit",
    "parameters",
    "contour",
    "surface",
    "summary",
    "batch_surface",
    "schedule",
    "modes",
    "stability",
    "residuals",
    "coefficients",
]
SelectKind = Literal["errors", "fit"]
Format = Literal["png", "svg", "gif", "pdf"]

MEDIA_TYPES: dict[Format, str] = {
    "png": "image/png",
    "svg": "image/svg+xml",
    "gif": "image/gif",
    "pdf": "application/pdf",
}
MAX_PARAMETERS = 12


def _split(value: object) -> list[str]:
    """Return numbers as one flat list, from text with commas or from lists within lists."""
    if isinstance(value, list | tuple):
        return [part for item in value for part in _split(item)]
    return [part.strip("[] ") for part in str(value).split(",")]


_Whole = Annotated[int, Field(ge=0, le=10**12)]


class PlotOptions(BaseModel):
    """A list is given with commas, or by repeating its key. An option that means nothing for the
    kind of picture is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    format: Format | None = None
    """By default `png`, or `gif` for `batch_surface`."""
    width: Annotated[int, Field(ge=240, le=3000)] | None = None
    """In pixels. Text and lines scale with the picture."""
    height: Annotated[int, Field(ge=240, le=3000)] | None = None
    """Either one alone keeps the kind's proportions."""
    runs: Annotated[list[_Whole], Field(max_length=256), BeforeValidator(_split)] = []
    """Draw only these runs of a comparison, counted from 0."""
    steps: Annotated[list[_Whole], Field(max_length=8), BeforeValidator(_split)] = []
    """For a still `fit` and `summary`. Each is drawn at the nearest step that the history kept."""
    parameters: Annotated[list[Name], Field(max_length=MAX_PARAMETERS)] = []
    """The two to draw the cost over, or those that `parameters` shows, by name or by index. By
    default they are those that move the predictions most."""
    x_axis: Literal["step", "epoch", "passes"] | None = None
    """For the kinds that run along the steps. By default `step`. `passes` counts the work done, in
    passes over the data, with line searches and Hessians."""
    x_scale: Literal["linear", "log"] | None = None
    """The scale of that axis. By default it is `log` if the start would be too narrow to see."""
    frames: Annotated[int, Field(ge=2, le=200)] | None = None
    """The frames of a GIF: 60 by default, and fewer if the run has fewer states."""
    title: Annotated[str, Field(max_length=200)] | None = None
    """Written above the picture."""
    ranges: Annotated[list[FiniteFloat], Field(max_length=4), BeforeValidator(_split)] = []
    """The low and the high end of the horizontal axis, and then optionally of the vertical one."""
    aspect: Literal["equal", "auto"] | None = None
    """Whether a unit is as long on both parameters' axes. By default it is, if that is legible."""
    coordinates: Literal["data", "run"] | None = None
    """Whether `contour` and `surface` show the parameters in the data's units, which is the
    default, or as each run scales them."""
    view: Annotated[list[FiniteFloat], Field(max_length=2), BeforeValidator(_split)] = []
    """The azimuth of a surface in degrees, and then optionally its elevation, by default 21."""
    panel: Literal["cost", "gap"] | None = None
    """For `cost`: only this one of its two panels."""
    seeds: Annotated[int, Field(ge=5, le=100)] | None = None
    """Repeat each random run with this many seeds, from its own on, and show them as a band."""

    @field_validator("ranges")
    @classmethod
    def _check_ranges(cls, ends: list[float]) -> list[float]:
        pairs = zip(ends[::2], ends[1::2], strict=False)
        if len(ends) % 2 or not all(
            max(1e-11 * abs(low), 1e-300) < high - low for low, high in pairs
        ):
            raise invalid("Give a low end and a high end above it for each axis, as in -1,4,0,2.5")
        return ends


class SelectPlotOptions(PlotOptions):
    kind: SelectKind = "errors"
    """`errors` is each candidate's cross-validated error, and `fit` its optimum over the data."""
