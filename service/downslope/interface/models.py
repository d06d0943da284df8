"""A fitted model in Python: saved, loaded, and applied to new rows with no data and no service."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Unpack

import msgspec

from downslope.fitting import scoring
from downslope.fitting.model import FittedModel, read_model
from downslope.interface import calls
from downslope.interface.files import FilePath, opened, written
from downslope.interface.keywords import ReadingKeywords
from downslope.schemas.datasets import NewRows
from downslope.schemas.decoding import validate
from downslope.schemas.replies import ModelPredictions, Notice
from downslope.schemas.tables import ReadOptions
from downslope.wording import for_console


@dataclass(frozen=True)
class KeptModel:
    """A fitted model that reads and writes files. `load` and `fitted_model` return one."""

    _model: FittedModel
    _data_files: tuple[Path, ...] = ()
    """The files that were fitted, which no output may replace."""
    _model_file: tuple[Path, ...] = ()
    """The file that it was loaded from, which only `save` may replace."""

    def __repr__(self) -> str:
        return for_console(f"KeptModel({self._model.units!r}, from {column_names(self._model)})")

    def save(self, path: FilePath) -> None:
        """Write the model, for `downslope.load` and `downslope predict`."""
        with written(path, self._data_files) as file:
            file.write(msgspec.json.encode(self._model) + b"\n")

    def predict(self, rows: Any, **reading: Unpack[ReadingKeywords]) -> ModelPredictions:
        """Predict numbers, records, a frame, or a file with the options for reading it."""
        compared = len(self._model.runs) > 1
        return scoring.predictions(self._model, self._open(rows, reading), "", compared=compared)

    def score(
        self, rows: Any, output: FilePath | BinaryIO, **reading: Unpack[ReadingKeywords]
    ) -> list[Notice]:
        """Write the predictions as CSV, and return the warnings about the rows."""
        found = self._open(rows, reading)
        with written(output, [rows, *self._data_files, *self._model_file]) as file:
            return scoring.write_csv(self._model, found, "", file)

    def _open(self, rows: Any, reading: ReadingKeywords) -> scoring.Rows:
        model = self._model
        options = calls.plain(reading)
        if calls.is_file(rows):
            # A code such as 02134 must not be read as a number if the fit had it as text.
            options["text_columns"] = [
                source.name for source in model.encoding.sources if source.type == "text"
            ]
        fields = calls.new_rows(
            rows, column_names(model), validate(options, ReadOptions), calls.read_here
        )
        given = validate(fields, NewRows)
        if given.id is not None:
            calls.refuse_id(given.id)
        with calls.local_context() as context:
            return scoring.open_rows(model.features, given, "", context)


def column_names(model: FittedModel) -> list[str]:
    """Return the names of the columns that the model needs for a prediction."""
    return [source.name for source in model.encoding.sources]


def load(path: FilePath) -> KeptModel:
    """Read a model that `save`, `downslope fit --save` or a service wrote."""
    with opened(path) as file:
        return KeptModel(read_model(file.read()), _model_file=calls.input_paths(path))
