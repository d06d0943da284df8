"""The replies as Python gets them: the same models, which also show and draw themselves."""

import os
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

from pydantic import ConfigDict

from downslope.context import Context, Workspace
from downslope.errors import InvalidInputError
from downslope.fitting.fitted_model import FittedModel
from downslope.interface.report import (
    Report,
    describe_analysis,
    describe_comparison,
    describe_fit,
    describe_selection,
)
from downslope.plots.spec import Spec, make_spec
from downslope.schemas.base import Reply
from downslope.schemas.decoding import validate
from downslope.schemas.plots import MEDIA_TYPES, Kind, PlotOptions
from downslope.schemas.replies import (
    AnalyzeResponse,
    CompareResponse,
    FitResponse,
    ModelPredictions,
)
from downslope.schemas.selection import SelectResponse
from downslope.settings import load_settings
from downslope.wording import quoted

if TYPE_CHECKING:
    from downslope.interface.models import KeptModel

Draw = Callable[[Spec], bytes]


@dataclass(frozen=True)
class Picture:
    """An image, which a notebook shows."""

    content: bytes = field(repr=False)
    media_type: str

    def save(self, path: str | os.PathLike[str]) -> None:
        try:
            Path(path).write_bytes(self.content)
        except OSError as error:
            raise InvalidInputError(f'Cannot write "{path}": {error.strerror}.') from None

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        is_text = self.media_type == MEDIA_TYPES["svg"]
        return {self.media_type: (self.content if is_text else b64encode(self.content)).decode()}


def picture_spec(kind: Any, path: str | os.PathLike[str] | None, options: dict[str, Any]) -> Spec:
    """Needs no result, so that a mistake does not wait for one. The name of a file gives the format."""
    if path is not None:
        format = Path(path).suffix[1:].lower()
        if format not in MEDIA_TYPES or options.get("format", format) != format:
            raise InvalidInputError(
                f'"{path}" does not say its format. End the name with .png, .svg, .pdf or .gif.'
            )
        if not Path(path).parent.is_dir():
            raise InvalidInputError(
                f'Cannot write "{path}": there is no folder "{Path(path).parent}".'
            )
        options = options | {"format": format}
    kind = kind or ("fit" if options.get("format") == "gif" else "summary")
    if kind not in get_args(Kind):
        raise InvalidInputError(
            f"There is no plot {quoted(str(kind))}. Use one of: {', '.join(get_args(Kind))}."
        )
    if isinstance(parameters := options.get("parameters"), list | tuple | str):
        options = options | {
            "parameters": [parameters]
            if isinstance(parameters, str)
            else list(map(str, parameters))
        }
    return make_spec(kind, validate(options, PlotOptions))


class _Shown(Reply):
    model_config = ConfigDict(
        defer_build=True, use_attribute_docstrings=False
    )  # No field is added here.

    @classmethod
    def of(cls, reply: Reply) -> Self:
        result = cls.__new__(cls)
        result.__setstate__(reply.__getstate__())
        return result

    def _report(self) -> Report:
        raise NotImplementedError

    def __str__(self) -> str:
        return self._report().text()

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._report().html()


class _Drawn(_Shown):
    # In a slot, so that the data or the connection behind it are no part of a copy, a pickle or the JSON.
    __slots__ = ("_draw", "_keep")

    def backed_by(self, draw: Draw, keep: Callable[[], FittedModel]) -> Self:
        object.__setattr__(self, "_draw", draw)
        object.__setattr__(self, "_keep", keep)
        return self

    def fitted_model(self) -> "KeptModel":
        """The model apart from its data, which are read once more to make it."""
        from downslope.interface.models import KeptModel

        if (keep := getattr(self, "_keep", None)) is None:
            raise InvalidInputError(
                "A copy of a result has no data behind it. Use the original, or fit again."
            )
        model = keep()
        object.__setattr__(self, "_keep", lambda: model)
        return KeptModel(model)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, for `downslope.load` and `downslope predict`."""
        self.fitted_model().save(path)

    def predict(self, rows: Any, **reading: Any) -> ModelPredictions:
        """For numbers, records, a frame, or a file with the options for reading it."""
        return self.fitted_model().predict(rows, **reading)

    def plot(
        self, kind: Kind | None = None, path: str | os.PathLike[str] | None = None, **options: Any
    ) -> Picture:
        """Draw the result, by default as a `summary`, and save it if a `path` is given. `options` are a plot's."""
        spec, draw = picture_spec(kind, path, options), getattr(self, "_draw", None)
        if draw is None:
            raise InvalidInputError(
                "A copy of a result has no data to draw. Plot the original, or fit again."
            )
        picture = Picture(draw(spec), spec.media_type)
        if path is not None:
            picture.save(path)
        return picture


class FitResult(FitResponse, _Drawn):
    """What `POST /v1/fit` answers."""

    def _report(self) -> Report:
        return describe_fit(self)


class CompareResult(CompareResponse, _Drawn):
    """What `POST /v1/compare` answers."""

    def _report(self) -> Report:
        return describe_comparison(self)


class AnalyzeResult(AnalyzeResponse, _Shown):
    """What `POST /v1/analyze` answers."""

    def _report(self) -> Report:
        return describe_analysis(self)


class SelectResult(SelectResponse, _Shown):
    """What `POST /v1/select` answers."""

    def _report(self) -> Report:
        return describe_selection(self)

    def plot(self, path: str | os.PathLike[str] | None = None, **options: Any) -> Picture:
        """Draw each candidate's error, and save it if a `path` is given."""
        from downslope.plots.pictures import plot_selection

        spec = picture_spec("coefficients", path, options)  # It is the same kind of picture.
        picture = Picture(
            plot_selection(self, spec, Context(Workspace(load_settings()))), spec.media_type
        )
        if path is not None:
            picture.save(path)
        return picture
