"""What is to be drawn: a kind and its options, checked against each other, with the defaults filled in."""

from dataclasses import dataclass

from downslope.errors import InvalidInputError
from downslope.schemas.plots import MEDIA_TYPES, Format, Kind, PlotOptions

FRAMES = 60
MAX_ANIMATED_PIXELS = 10**8
_PIXELS_PER_INCH: dict[Format, int] = {"png": 120, "svg": 120, "pdf": 120, "gif": 96}


@dataclass(frozen=True)
class _Offer:
    formats: tuple[Format, ...]
    inches: tuple[float, float]
    options: tuple[str, ...]


_STILL: tuple[Format, ...] = ("png", "svg", "pdf")
_TIME, _PLANE = ("x_axis", "x_scale"), ("parameters", "ranges", "aspect")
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
CHECKS = ("residuals", "coefficients")
"""The kinds that show the optimum, and no run."""


@dataclass(frozen=True)
class Spec:
    kind: Kind
    options: PlotOptions
    format: Format
    pixels: tuple[int, int]
    dpi: float
    """Chosen so that the page is never smaller, in inches, than the one that the kind was laid out for."""
    frames: int

    @property
    def media_type(self) -> str:
        return MEDIA_TYPES[self.format]


def make_spec(kind: Kind, options: PlotOptions) -> Spec:
    """Needs no data, so that a mistake is refused before any work."""
    offer = _OFFERS[kind]
    format = options.format or offer.formats[0]
    if format not in offer.formats:
        kinds = ", ".join(name for name, other in _OFFERS.items() if format in other.formats)
        raise InvalidInputError(
            f"{kind} is not drawn as {format}. Use {' or '.join(offer.formats)}, or one of the kinds {kinds}."
        )
    allowed = ["format", "width", "height", "runs", "title", *offer.options]
    if format == "gif":
        allowed = [name for name in allowed if name != "steps"] + ["frames"]
    for name, value in options:
        if value and name not in allowed:
            raise InvalidInputError(
                f"The option {name} means nothing for {kind} as {format}. Remove it or use: {', '.join(allowed)}."
            )
    if options.seeds and options.runs:
        raise InvalidInputError(
            "seeds adds runs, so it does not go with runs. Leave one of them out."
        )

    sides = list(zip((options.width, options.height), offer.inches, strict=True))
    dpi = min(
        (given / inches for given, inches in sides if given), default=_PIXELS_PER_INCH[format]
    )
    width, height = (given or round(dpi * inches) for given, inches in sides)
    frames = (options.frames or FRAMES) if format == "gif" else 1
    if frames * width * height > MAX_ANIMATED_PIXELS:
        raise InvalidInputError(
            f"{frames} frames of {width}×{height} are more than the limit of {MAX_ANIMATED_PIXELS:,} pixels in all. "
            f"Set frames to at most {MAX_ANIMATED_PIXELS // (width * height)}, or lower width and height."
        )
    return Spec(kind, options, format, (width, height), dpi, frames)
