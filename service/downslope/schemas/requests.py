"""The bodies of the endpoints that fit."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import Field, RootModel, model_validator

from downslope.schemas.base import Count, Index, Request, chosen_by, invalid, member, tag
from downslope.schemas.datasets import DATASET_FORMS, Dataset, Model, NewRows, TableFields
from downslope.schemas.inference import Inference
from downslope.schemas.optimizers import METHODS, Batch, Newton, Optimizer

PARTS: dict[str, Iterable[type[Request]]] = {
    "dataset": DATASET_FORMS,
    "model": [Model],
    "inference": [Inference],
    "optimizer": METHODS.values(),
    "optimizers": METHODS.values(),
}
"""The main parts of a request, and the schemas that each can have."""

Extra = Literal[
    "gradient",
    "learning_rate",
    "cost_gap",
    "distance",
    "rows",
    "batch_cost",
    "running_cost",
    "state",
]


class HistoryOptions(Request):
    max_points: Annotated[Count, Field(ge=2)] = 1000
    """The most states to keep. A longer run is thinned: densely kept at the start, and always with
    its first and last state."""
    every: Count | None = None
    """Keep every k-th state and the last, in the place of thinning to `max_points`."""
    include: list[Extra] = Field(default=[], fail_fast=True)
    """The optional lists to add to the history."""

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        if self.every is not None and "max_points" in self.model_fields_set:
            raise invalid("Give either every or max_points", "every")
        return self


class Subject(Request):
    """A data set and the model to fit to it."""

    dataset: Dataset
    """The data: arrays, generated data, a quadratic cost, records, or the id of an uploaded
    table."""
    model: Model = Model()
    """The loss, intercept, powers and penalties. By default least squares with an intercept."""

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if (
            isinstance(self.dataset, TableFields)
            and self.dataset.target is None
            and self.dataset.formula is None
        ):
            raise invalid("Give target, the column to predict, or a formula", "dataset", "target")
        return self


class SplitSubject(Subject):
    validation_fraction: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """Hold this share of the rows out of the fit, and report their cost in the history."""
    validation_seed: Index = 0
    """The seed that chooses the rows to hold out."""


class RunOptions(SplitSubject):
    history: HistoryOptions = Field(default_factory=HistoryOptions)
    """Which states to keep, and what to report of each."""
    predict: NewRows | None = None
    """New rows, to be predicted by each run and by the closed form."""
    inference: Inference = Inference()
    """How the standard errors and the intervals are found."""
    residuals: bool = False
    """Also report each row's residual, leverage and influence."""

    def _with_method(self, config: Optimizer) -> Optimizer:
        """Return Newton's method for a lasso whose optimizer leaves the method and the rate open.

        An l1 penalty rules out whitening, and without that descent crawls on correlated columns.
        """
        if not (self.model.l1 and isinstance(config, Batch)):
            return config
        given = {name: value for name, value in config if name in config.model_fields_set}
        if "method" in given or config.learning_rate != "auto" or config.scheduled:
            return config
        if any(given[name] is not None for name in given.keys() - Newton.model_fields.keys()):
            return config
        return Newton.model_validate(given | {"method": "newton"})


class FitRequest(RunOptions):
    optimizer: Optimizer = Batch()
    """The method and its settings. By default `batch`, or `newton` with `l1`, set to converge."""

    @property
    def configs(self) -> dict[str, Optimizer]:
        """Each optimizer of the request, by its JSON pointer."""
        return {"/optimizer": self._with_method(self.optimizer)}


class CompareRequest(RunOptions):
    optimizers: Annotated[list[Optimizer], Field(min_length=1, fail_fast=True)]
    """One for each run. They share the data, and the time limit."""

    @property
    def configs(self) -> dict[str, Optimizer]:
        configs = map(self._with_method, self.optimizers)
        return {f"/optimizers/{index}": config for index, config in enumerate(configs)}


def _fit_or_compare(value: object) -> str:
    if member(value, "optimizers") is None:
        return "fit"
    return "compare"


class FitOrCompareRequest(RootModel[FitRequest | CompareRequest]):
    root: Annotated[
        Annotated[FitRequest, tag("fit")] | Annotated[CompareRequest, tag("compare")],
        chosen_by(_fit_or_compare),
    ]
