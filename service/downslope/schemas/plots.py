"""The options of a picture, which come in the query string."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from downslope.schemas.base import Name

Kind = Literal["cost", "fit", "parameters", "contour", "surface", "summary", "batch_surface"]
Format = Literal["png", "svg", "gif"]

MEDIA_TYPES: dict[Format, str] = {"png": "image/png", "svg": "image/svg+xml", "gif": "image/gif"}
MAX_PARAMETERS = 12


def _split(value: object) -> object:
    return [part for item in value for part in str(item).split(",")] if isinstance(value, list) else value


_Whole = Annotated[int, Field(ge=0, le=10**12)]


class PlotOptions(BaseModel):
    """A list is given with commas or by repeating its key. An option that means nothing for the kind is an error."""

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
    """By name or by index: the two to draw the cost over, or those that `parameters` shows."""
    x_axis: Literal["step", "epoch"] | None = None
    """For `cost`, `parameters` and `summary`. By default `step`."""
    x_scale: Literal["linear", "log"] | None = None
    """Of that axis. By default `log` where the start would otherwise be too narrow to see."""
    frames: Annotated[int, Field(ge=2, le=200)] | None = None
    """Of a GIF: 60 by default, and fewer if the run has fewer states."""
