"""`downslope fit --plot`: a picture of the fit, in the format that the file's name ends with."""

from pathlib import Path
from typing import Any, get_args

from downslope.context import Context
from downslope.errors import InvalidInputError
from downslope.plots.pictures import plot_result
from downslope.plots.spec import make_spec
from downslope.schemas.plots import MEDIA_TYPES, Kind, PlotOptions
from downslope.schemas.replies import CompareResponse, FitResponse
from downslope.schemas.requests import FitRequest
from downslope.tables.table import Table


class PlotFile:
    """Made before the fit, so that a mistake does not wait for it."""

    def __init__(self, name: str, kind: Any) -> None:
        self._path = Path(name)
        format: Any = self._path.suffix[1:].lower()
        if format not in MEDIA_TYPES:
            raise InvalidInputError(f'--plot "{name}" does not say its format. End the name with .png, .svg or .gif.')
        if not self._path.parent.is_dir():
            raise InvalidInputError(f'Cannot write "{name}": there is no folder "{self._path.parent}".')
        if kind is not None and kind not in get_args(Kind):
            raise InvalidInputError(f'There is no --plot-kind "{kind}". Use one of: {", ".join(get_args(Kind))}.')
        self._spec = make_spec(kind or ("fit" if format == "gif" else "summary"), PlotOptions(format=format))

    def save(self, request: FitRequest, reply: FitResponse | CompareResponse, context: Context, table: Table) -> None:
        image = plot_result(request, reply, self._spec, context, table)
        try:
            self._path.write_bytes(image)
        except OSError as error:
            raise InvalidInputError(f'Cannot write "{self._path}": {error.strerror}.') from None
