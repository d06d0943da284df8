"""What is to be drawn: a kind and its options, checked against each other, with the defaults filled in."""

from dataclasses import dataclass

from downslope.errors import InvalidInputError
from downslope.schemas.plots import MEDIA_TYPES, Format, Kind, PlotOptions

FRAMES = 60
MAX_ANIMATED_PIXELS = 10**8
_PIXELS_PER_INCH: dict[Format, int] = {"png": 120, "svg": 120, "gif": 96}


@dataclass(frozen=True)
class _Offer:
    formats: tuple[Format, ...]
    inches: tuple[float, float]
    options: tuple[str, ...]


_OFFERS: dict[Kind, _Offer] = {
    "cost": _Offer(("png", "svg"), (10, 4.5), ("x_axis", "x_scale")),
    "fit": _Offer(("png", "svg", "gif"), (7.5, 5), ("steps",)),
    "parameters": _Offer(("png", "svg"), (10, 6.5), ("parameters", "x_axis", "x_scale")),
    "contour": _Offer(("png", "svg", "gif"), (7.5, 5.5), ("parameters",)),
    "surface": _Offer(("png", "svg"), (7.5, 6.5), ("parameters",)),
    "summary": _Offer(("png", "svg"), (11, 8.5), ("steps", "parameters", "x_axis", "x_scale")),
    "batch_surface": _Offer(("gif",), (7, 6), ("parameters",)),
}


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
    allowed = ["format", "width", "height", "runs", *offer.options]
    if format == "gif":
        allowed = [name for name in allowed if name != "steps"] + ["frames"]
    for name, value in options:
        if value and name not in allowed:
            raise InvalidInputError(
                f"The option {name} means nothing for {kind} as {format}. Remove it or use: {', '.join(allowed)}."
            )

    sides = list(zip((options.width, options.height), offer.inches, strict=True))
    dpi = min((given / inches for given, inches in sides if given), default=_PIXELS_PER_INCH[format])
    width, height = (given or round(dpi * inches) for given, inches in sides)
    frames = (options.frames or FRAMES) if format == "gif" else 1
    if frames * width * height > MAX_ANIMATED_PIXELS:
        raise InvalidInputError(
            f"{frames} frames of {width}×{height} are more than the limit of {MAX_ANIMATED_PIXELS:,} pixels in all. "
            f"Set frames to at most {MAX_ANIMATED_PIXELS // (width * height)}, or lower width and height."
        )
    return Spec(kind, options, format, (width, height), dpi, frames)
