"""The replies as Python gets them: the same fields, with methods to show, draw and predict."""

from abc import abstractmethod
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, Unpack, get_args

from pydantic import ConfigDict

from downslope.errors import InvalidInputError
from downslope.fitting.model import FittedModel
from downslope.interface import report
from downslope.interface.calls import local_context
from downslope.interface.files import FilePath, check_output, written
from downslope.interface.keywords import ReadingKeywords
from downslope.interface.models import KeptModel
from downslope.plots.spec import Spec, make_spec
from downslope.schemas.base import Reply
from downslope.schemas.decoding import validate
from downslope.schemas.plots import MEDIA_TYPES, Kind, PlotOptions, SelectKind
from downslope.schemas.replies import (
    AnalyzeResponse,
    CompareResponse,
    FitResponse,
    ModelPredictions,
)
from downslope.schemas.selection import SelectResponse
from downslope.wording import quoted

Draw = Callable[[Spec], bytes]


@dataclass(frozen=True)
class Picture:
    """An image, which a notebook shows."""

    content: bytes = field(repr=False)
    media_type: str
    _inputs: tuple[Path, ...] = field(default=(), repr=False)

    def save(self, path: FilePath) -> None:
        with written(path, self._inputs) as file:
            file.write(self.content)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        if self.media_type == MEDIA_TYPES["svg"]:
            return {self.media_type: self.content.decode()}
        return {self.media_type: b64encode(self.content).decode()}


def picture_spec(kind: Any, path: FilePath | None, options: dict[str, Any]) -> Spec:
    """Check what is to be drawn, before any work. The ending of a path gives the format."""
    options = dict(options)
    if path is not None:
        format = Path(path).suffix[1:].lower()
        if format not in MEDIA_TYPES or options.setdefault("format", format) != format:
            raise InvalidInputError(
                f'"{path}" does not say its format. End the name with .png, .svg, .pdf or .gif.'
            )
        check_output(path)
    if not kind:
        kind = "fit" if options.get("format") == "gif" else "summary"
    if kind not in get_args(Kind):
        raise InvalidInputError(
            f"There is no plot {quoted(str(kind))}. Use one of: {', '.join(get_args(Kind))}."
        )
    parameters = options.get("parameters")
    if isinstance(parameters, str):
        options["parameters"] = [parameters]
    elif isinstance(parameters, list | tuple):
        options["parameters"] = list(map(str, parameters))
    return make_spec(kind, validate(options, PlotOptions))


def selection_spec(kind: str | None, path: FilePath | None, options: dict[str, Any]) -> Spec:
    """Check what is to be drawn of a selection. Its errors take the options of `coefficients`."""
    if kind == "fit":
        return picture_spec("fit", path, options)
    if kind in (None, "errors"):
        return picture_spec("coefficients", path, options)
    raise InvalidInputError(f"A selection has no plot {quoted(str(kind))}. Use errors or fit.")


class Result(Reply):
    """A reply that prints as a table."""

    # A result adds no field to its reply, so its schema is seldom needed.
    model_config = ConfigDict(defer_build=True, use_attribute_docstrings=False)

    # The function that draws refers to the data or to a connection. A slot is left out of copies
    # and pickles, while the private attributes below are kept in them.
    __slots__ = ("_draw",)
    _inputs: tuple[Path, ...] = ()
    _model: FittedModel | None = None

    @classmethod
    def of(
        cls,
        reply: Reply,
        inputs: tuple[Path, ...] = (),
        draw: Draw | None = None,
        model: FittedModel | None = None,
    ) -> Self:
        """Return a reply as a result. `inputs` are the files that its outputs must not replace."""
        result = cls.__new__(cls)
        private = {"_inputs": inputs, "_model": model}
        result.__setstate__(reply.__getstate__() | {"__pydantic_private__": private})
        object.__setattr__(result, "_draw", draw)
        return result

    @abstractmethod
    def _report(self) -> report.Report:
        """Return what the result shows when it is printed."""

    def __repr__(self) -> str:
        return self._report().text()

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return self._report().html()

    def _render(self, spec: Spec) -> bytes:
        draw: Draw | None = getattr(self, "_draw", None)
        if draw is None:
            raise InvalidInputError(
                "A copy of a result has no data to draw. Plot the original, or fit again."
            )
        return draw(spec)

    def _picture(self, spec: Spec, path: FilePath | None) -> Picture:
        picture = Picture(self._render(spec), spec.media_type, self._inputs)
        if path is not None:
            picture.save(path)
        return picture


class ModelResult(Result):
    """A result that holds a fitted model."""

    def fitted_model(self) -> KeptModel:
        """Return the model, which holds nothing of the data that it was fitted to."""
        if self._model is None:
            raise InvalidInputError(
                "This result came with no model. Upgrade the service, or use Client.submit."
            )
        return KeptModel(self._model, self._inputs)

    def save(self, path: FilePath) -> None:
        """Write the model, for `downslope.load` and `downslope predict`."""
        self.fitted_model().save(path)

    def predict(self, rows: Any, **reading: Unpack[ReadingKeywords]) -> ModelPredictions:
        """Predict numbers, records, a frame, or a file with the options for reading it."""
        return self.fitted_model().predict(rows, **reading)

    def plot(
        self, kind: Kind | None = None, path: FilePath | None = None, **options: Any
    ) -> Picture:
        """Draw the result, by default as a `summary`, and save the picture if a path is given."""
        return self._picture(picture_spec(kind, path, options), path)


class FitResult(FitResponse, ModelResult):
    """What `POST /v1/fit` answers."""

    def _report(self) -> report.Report:
        return report.describe_fit(self)


class CompareResult(CompareResponse, ModelResult):
    """What `POST /v1/compare` answers."""

    def _report(self) -> report.Report:
        return report.describe_comparison(self)


class AnalyzeResult(AnalyzeResponse, Result):
    """What `POST /v1/analyze` answers."""

    def _report(self) -> report.Report:
        return report.describe_analysis(self)


class SelectResult(SelectResponse, Result):
    """What `POST /v1/select` answers."""

    def _report(self) -> report.Report:
        return report.describe_selection(self)

    def plot(
        self, path: FilePath | None = None, kind: SelectKind | None = None, **options: Any
    ) -> Picture:
        """Draw the candidates' `errors`, or each one's `fit`, and save it if a path is given."""
        return self._picture(selection_spec(kind, path, options), path)

    def _render(self, spec: Spec) -> bytes:
        if spec.kind == "fit":  # This needs the data, while the errors are all in the reply.
            return super()._render(spec)
        from downslope.plots.pictures import plot_selection

        with local_context() as context:
            return plot_selection(self, spec, context)
