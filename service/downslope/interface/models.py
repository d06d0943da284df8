"""A fitted model in Python: saved, loaded, and applied to new rows with no data and no service."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from downslope.context import Context, Workspace
from downslope.errors import InvalidInputError
from downslope.fitting import scoring
from downslope.fitting.fitted_model import FittedModel, read_model
from downslope.interface.calls import is_file, new_rows, opened, plain
from downslope.schemas.datasets import NewRows, StoredData
from downslope.schemas.decoding import validate
from downslope.schemas.replies import ModelPredictions, Notice
from downslope.schemas.tables import ReadOptions
from downslope.settings import Settings, load_settings

Place = str | os.PathLike[str]


class KeptModel:
    """From `downslope.load`, or from a result's `fitted_model`."""

    def __init__(self, model: FittedModel) -> None:
        self._model = model

    def __repr__(self) -> str:
        return f"KeptModel({self._model.units!r}, from {[source.name for source in self._model.encoding.sources]})"

    def save(self, path: Place) -> None:
        with written(path) as file:
            file.write(msgspec.json.encode(self._model) + b"\n")

    def predict(self, rows: Any, **reading: Any) -> ModelPredictions:
        """For numbers, records, a frame, or a file with the options for reading it."""
        compared = len(self._model.runs) > 1
        return scoring.predictions(self._model, self._rows(rows, reading), "", compared=compared)

    def score(self, rows: Any, output: Place | BinaryIO, **reading: Any) -> list[Notice]:
        """Write the predictions as CSV, a stretch of rows at a time, and return the warnings."""
        found = self._rows(rows, reading)
        if not isinstance(output, str | os.PathLike):
            return scoring.write_csv(self._model, found, "", output)
        check_output(output, rows)
        with written(output) as file:
            return scoring.write_csv(self._model, found, "", file)

    def _rows(self, rows: Any, reading: dict[str, Any]) -> scoring.Rows:
        context, options = (
            Context(Workspace(load_settings())),
            validate(plain(reading), ReadOptions),
        )
        fields, source = new_rows(rows)
        if is_file(
            source
        ):  # Codes such as 02134 must not be taken for numbers, where the fit had them as text.
            texts = [each.name for each in self._model.encoding.sources if each.type == "text"]
            options = options.model_copy(update={"text_columns": texts})
        given = (
            validate(fields, NewRows)
            if source is None
            else read_rows(source, options, context.settings)
        )
        refuse_id(given, "/id")
        return scoring.open_rows(self._model.features, given, "", context)


def load(path: Place) -> KeptModel:
    """A model that `save`, `downslope fit --save` or a service wrote."""
    with opened(path) as file:
        return KeptModel(read_model(file.read()))


def read_rows(source: Any, options: ReadOptions, settings: Settings) -> NewRows:
    from downslope.tables.read import read_table, table_from_frame

    if not is_file(source):
        return NewRows(table=table_from_frame(source, options, settings))
    with opened(source) as file:
        return NewRows(table=read_table(file, options, settings)[0])


def refuse_id(given: object, pointer: str) -> None:
    if isinstance(given, StoredData | NewRows) and given.id is not None:
        reason = (
            "An id names a table that a service holds. Use a downslope.Client, or give the file."
        )
        raise InvalidInputError(reason, pointer)


def check_output(path: Place, *inputs: object) -> None:
    place = Path(path).expanduser().resolve()
    if not place.parent.is_dir():
        raise InvalidInputError(f'Cannot write "{path}": there is no folder "{Path(path).parent}".')
    if any(
        isinstance(each, str | os.PathLike) and Path(each).expanduser().resolve() == place
        for each in inputs
    ):
        raise InvalidInputError(
            f'Writing "{path}" would replace a file that is in use here. Choose another name.'
        )


@contextmanager
def written(path: Place) -> Iterator[BinaryIO]:
    try:
        with Path(path).expanduser().open("wb") as file:
            yield file
    except OSError as error:
        raise InvalidInputError(f'Cannot write "{path}": {error.strerror}.') from None
