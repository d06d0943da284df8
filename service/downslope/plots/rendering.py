"""A scene as the bytes of an image. The caller sees to it that only one thread is in here."""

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

PIXEL_BYTES, FILM_PIXEL_BYTES = 12, 48
"""The memory that drawing takes, besides the frames that a film has kept."""

_NO_METADATA: dict[str, dict[str, Any]] = {
    "png": {"Software": None},
    "svg": dict.fromkeys(("Creator", "Date", "Format", "Type")),
    "pdf": dict.fromkeys(("Creator", "Producer", "CreationDate")),
}


@contextmanager
def page(spec: Spec) -> Iterator[Figure]:
    """An empty figure, under settings that no matplotlibrc has a say in."""
    hush_missing_glyphs()
    own = {
        "font.family": [*font_families(), "sans-serif"],
        "savefig.format": "svg" if spec.format == "svg" else "png",
    }
    with matplotlib.style.context(["default", SETTINGS | own]), np.errstate(all="ignore"):
        width, height = (
            (side + 0.01) / spec.dpi for side in spec.pixels
        )  # The canvas rounds down.
        figure = Figure((width, height), spec.dpi, layout="constrained")
        FigureCanvasAgg(figure)
        yield figure


def render(scene: Scene, spec: Spec) -> bytes:
    if spec.format != "gif":
        return render_still(
            lambda figure: lay_out_still(figure, scene, spec), spec, scene.data.modelled
        )
    with _checked_page(spec) as figure:
        return _film(figure, lay_out_film(figure, scene, spec))


@contextmanager
def _checked_page(spec: Spec) -> Iterator[Figure]:
    width, height = spec.pixels
    control.reserve(
        width
        * height
        * (FILM_PIXEL_BYTES + 2 * spec.frames if spec.format == "gif" else PIXEL_BYTES)
    )
    with page(spec) as figure:
        figure.stale_callback = lambda *_: (
            control.check()
        )  # Called whenever an artist is added or changed.
        yield figure


def render_still(lay_out: Callable[[Figure], None], spec: Spec, modelled: str = "") -> bytes:
    """Return the image. `modelled` names a logistic model's class, under any title."""
    with _checked_page(spec) as figure:
        lay_out(figure)
        if spec.options.title:
            figure.suptitle(
                plain(spec.options.title, int(7.5 * figure.get_figwidth())), fontsize=14
            )
        if modelled:
            lines = [figure.get_suptitle(), plain(modelled, int(9 * figure.get_figwidth()))]
            figure.suptitle("\n".join(filter(None, lines)), fontsize=12)
        _check_while_drawing(figure)
        image = io.BytesIO()
        figure.savefig(image, format=spec.format, metadata=_NO_METADATA[spec.format])
        return image.getvalue()


def _check_while_drawing(figure: Figure) -> None:
    def checked(draw: Callable[[RendererBase], None], renderer: RendererBase) -> None:
        control.check()
        draw(renderer)

    for axes in figure.axes:
        for artist in (*axes.lines, *axes.collections):
            vars(artist)["draw"] = partial(checked, artist.draw)


def _film(figure: Figure, film: Film) -> bytes:
    """What stands still is drawn once, and each frame is a copy of that with the moving artists on top."""
    canvas: Any = figure.canvas
    moving = film.show(film.steps[0])
    _check_while_drawing(figure)
    engine: Any = figure.get_layout_engine()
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

    def frames() -> Iterator[Pixels]:
        """Out of time, skip to the end."""
        for position, step in enumerate(film.steps):
            if position in (0, len(film.steps) - 1) or not control.expired():
                yield frame(step)

    samples = {film.steps[position] for position in (0, len(film.steps) // 4, -1)}
    return encode_gif(frames(), [frame(step) for step in sorted(samples)])
