"""The kinds of picture, and the formats and options that each of them takes."""

from dataclasses import dataclass
from typing import NamedTuple

from downslope.errors import InvalidInputError
from downslope.schemas.plots import MEDIA_TYPES, Format, Kind, PlotOptions

FRAMES = 60
MAX_ANIMATED_PIXELS = 10**8
STILL_DPI = 120
FILM_DPI = 96
CHECKS = ("residuals", "coefficients")
"""The kinds that show the optimum, and no run."""


class _Offer(NamedTuple):
    formats: tuple[Format, ...]
    """The first is the default."""
    inches: tuple[float, float]
    """The width and the height that the kind is laid out for."""
    options: tuple[str, ...]
    """The options that it takes besides those of every kind."""


_STILL: tuple[Format, ...] = ("png", "svg", "pdf")
_TIME = ("x_axis", "x_scale")
_PLANE = ("parameters", "ranges", "aspect")
_OFFERS: dict[Kind, _Offer] = {
    "cost": _Offer(_STILL, (10, 4.5), (*_TIME, "ranges", "panel", "seeds")),
    "fit": _Offer((*_STILL, "gif"), (7.5, 5), ("steps", "ranges")),
    "parameters": _Offer(_STILL, (10, 6.5), ("parameters", *_TIME, "ranges", "seeds")),
    "contour": _Offer((*_STILL, "gif"), (7.5, 5.5), (*_PLANE, "coordinates", "seeds")),
    "surface": _Offer(_STILL, (7.5, 6.5), (*_PLANE, "coordinates", "view")),
    "summary": _Offer(_STILL, (11, 8.5), ("steps", *_PLANE, *_TIME, "seeds")),
    "batch_surface": _Offer(("gif",), (7, 6), (*_PLANE, "view")),
    "schedule": _Offer(_STILL, (10, 4.5), (*_TIME, "ranges")),
    "modes": _Offer(_STILL, (10, 5), (*_TIME, "ranges")),
    "stability": _Offer(_STILL, (7.5, 5.5), ("ranges",)),
    "residuals": _Offer(_STILL, (12, 4.2), ()),
    "coefficients": _Offer(_STILL, (7.5, 5.5), ()),
}


@dataclass(frozen=True)
class Spec:
    """A kind of picture with options that suit it, and the defaults filled in."""

    kind: Kind
    options: PlotOptions
    format: Format
    pixels: tuple[int, int]
    dpi: float
    """It is chosen so that the page has at least the inches that the kind is laid out for."""
    frames: int

    @property
    def media_type(self) -> str:
        return MEDIA_TYPES[self.format]


def make_spec(kind: Kind, options: PlotOptions) -> Spec:
    """Check the options against the kind. This needs no data, so a mistake costs no work."""
    offer = _OFFERS[kind]
    format = options.format or offer.formats[0]
    if format not in offer.formats:
        kinds = ", ".join(name for name, other in _OFFERS.items() if format in other.formats)
        formats = " or ".join(offer.formats)
        raise InvalidInputError(
            f"{kind} is not drawn as {format}. Use {formats}, or one of the kinds {kinds}."
        )

    allowed = ["format", "width", "height", "runs", "title", *offer.options]
    frames = 1
    dpi: float = STILL_DPI
    if format == "gif":
        allowed = [name for name in allowed if name != "steps"] + ["frames"]
        frames = options.frames or FRAMES
        dpi = FILM_DPI
    for name, value in options:
        if value and name not in allowed:
            raise InvalidInputError(
                f"The option {name} means nothing for {kind} as {format}. "
                f"Remove it or use: {', '.join(allowed)}."
            )
    if options.seeds and options.runs:
        raise InvalidInputError(
            "seeds adds runs, so it does not go with runs. Leave one of them out."
        )

    sides = list(zip((options.width, options.height), offer.inches, strict=True))
    dpi = min((pixels / inches for pixels, inches in sides if pixels), default=dpi)
    width, height = (pixels or round(dpi * inches) for pixels, inches in sides)
    most_frames = MAX_ANIMATED_PIXELS // (width * height)
    if frames > most_frames:
        raise InvalidInputError(
            f"{frames} frames of {width}×{height} are more than the limit of "
            f"{MAX_ANIMATED_PIXELS:,} pixels in all. Set frames to at most {most_frames}, or "
            "lower width and height."
        )
    return Spec(kind, options, format, (width, height), dpi, frames)
