"""From a scene to the bytes of an image. Call these only inside `pictures.easel`."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from downslope import control
from downslope.plots.gif import Pixels, encode_gif
from downslope.plots.layouts import Film, lay_out_film, lay_out_still
from downslope.plots.lettering import font_families, hush_missing_glyphs, plain
from downslope.plots.scene import Scene
from downslope.plots.spec import Spec
from downslope.plots.style import SETTINGS

PIXEL_BYTES = 12
"""The memory that drawing a still picture takes for each pixel."""
FILM_PIXEL_BYTES = 48
"""The same for a film, which also keeps two bytes for each frame."""

_NO_METADATA: dict[str, dict[str, Any]] = {
    "png": {"Software": None},
    "svg": dict.fromkeys(("Creator", "Date", "Format", "Type")),
    "pdf": dict.fromkeys(("Creator", "Producer", "CreationDate")),
}


def render(scene: Scene, spec: Spec) -> bytes:
    if spec.format == "gif":
        with page(spec) as figure:
            return _render_film(figure, lay_out_film(figure, scene, spec))
    lay_out = partial(lay_out_still, scene=scene, spec=spec)
    return render_still(lay_out, spec, scene.caveat)


def render_still(lay_out: Callable[[Figure], None], spec: Spec, caveat: str = "") -> bytes:
    """Return the image. `caveat` is a line that goes above it, under any title."""
    with page(spec) as figure:
        lay_out(figure)
        inches = figure.get_figwidth()
        if spec.options.title:
            figure.suptitle(plain(spec.options.title, int(7.5 * inches)), fontsize=14)
        if caveat:
            lines = [figure.get_suptitle(), plain(caveat, int(9 * inches))]
            figure.suptitle("\n".join(filter(None, lines)), fontsize=12)
        _make_cancellable(figure)
        image = io.BytesIO()
        figure.savefig(image, format=spec.format, metadata=_NO_METADATA[spec.format])
        return image.getvalue()


@contextmanager
def page(spec: Spec) -> Iterator[Figure]:
    """Yield an empty figure, under settings in which no matplotlibrc has a say."""
    width, height = spec.pixels
    pixel_bytes = PIXEL_BYTES
    if spec.format == "gif":
        pixel_bytes = FILM_PIXEL_BYTES + 2 * spec.frames
    control.reserve(width * height * pixel_bytes)

    hush_missing_glyphs()
    settings = SETTINGS | {"font.family": [*font_families(), "sans-serif"]}
    if spec.format == "svg":
        settings["savefig.format"] = "svg"  # `plain` reads this.
    with matplotlib.style.context(["default", settings]), np.errstate(all="ignore"):
        # The canvas rounds its size down to whole pixels.
        inches = (width + 0.01) / spec.dpi, (height + 0.01) / spec.dpi
        figure = Figure(inches, spec.dpi, layout="constrained")
        FigureCanvasAgg(figure)
        # matplotlib calls this whenever an artist is added or changed.
        figure.stale_callback = lambda *_: control.check()
        yield figure


def _make_cancellable(figure: Figure) -> None:
    """Check for cancellation before each line or collection is drawn."""

    def checked(draw: Callable[[RendererBase], None], renderer: RendererBase) -> None:
        control.check()
        draw(renderer)

    for axes in figure.axes:
        for artist in (*axes.lines, *axes.collections):
            vars(artist)["draw"] = partial(checked, artist.draw)


def _render_film(figure: Figure, film: Film) -> bytes:
    """Draw what stands still once, and then the moving artists on a copy of it for each frame."""
    steps = film.steps
    canvas: Any = figure.canvas
    engine: Any = figure.get_layout_engine()
    moving = film.show(steps[0])
    _make_cancellable(figure)
    engine.execute(figure)
    figure.set_layout_engine("none")
    for artist in moving:
        artist.set_visible(False)
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    for artist in moving:
        artist.set_visible(True)

    def frame(step: int) -> Pixels:
        canvas.restore_region(background)
        for artist in film.show(step):
            figure.draw_artist(artist)
        return np.array(canvas.buffer_rgba())

    # A film that runs out of time skips to its end.
    ends = {steps[0], steps[-1]}
    frames = (frame(step) for step in steps if step in ends or not control.expired())
    samples = sorted({*ends, steps[len(steps) // 4]})
    return encode_gif(frames, list(map(frame, samples)))
