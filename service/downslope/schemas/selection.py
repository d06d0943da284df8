"""Choosing between models by cross-validation."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from downslope.schemas.base import Count, Index, Name, Reply, Request, invalid
from downslope.schemas.datasets import Formula, Model, Names, TableFields
from downslope.schemas.replies import Notice
from downslope.schemas.requests import Subject


class Candidate(Request):
    formula: Formula | None = None
    """This candidate's formula. It replaces the data set's `formula`, or its `target` and
    `features`."""
    features: Names | None = None
    """This candidate's columns to predict from. They replace the data set's `features`."""
    model: Model = Model()
    """The fields given here are laid over the request's `model`."""
    label: Name | None = None
    """A name for this candidate. By default it is made from the other fields."""

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        if self.formula is not None and self.features is not None:
            raise invalid("Give either formula or features", "features")
        return self


class SelectRequest(Subject):
    candidates: Annotated[list[Candidate], Field(min_length=1, fail_fast=True)]
    """The models to compare. All are judged on the rows that every one of them can use."""
    folds: Annotated[Count, Field(ge=2)] = 10
    """The number of parts to split the rows into. One for each row is leave-one-out."""
    shuffle: bool = True
    """Deal the rows to the folds at random. Otherwise a fold is a stretch of neighbouring rows."""
    seed: Index = 0
    """The seed for dealing the rows to the folds."""

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        dataset = self.dataset
        for index, candidate in enumerate(self.candidates):
            if isinstance(dataset, TableFields):
                inherits_formula = dataset.formula and not candidate.features
                if candidate.formula is None and dataset.target is None and not inherits_formula:
                    advice = "Give this candidate a formula, or give the data set a target"
                    raise invalid(advice, "candidates", index)
            elif candidate.formula is not None or candidate.features is not None:
                advice = "formula and features name columns. Give records or a table"
                raise invalid(advice, "candidates", index)
        return self


class Score(Reply):
    label: str
    """The candidate's `label`, or one made from its fields."""
    parameters: int
    """The number of parameters in the model."""
    cv_rmse: float | None
    """The cross-validated root mean squared error. Each row is predicted by a fit without its fold,
    and counts by its weight."""
    cv_standard_error: float | None
    """The standard error of `cv_rmse`, from its spread between the folds."""
    reason: str | None = None
    """Why `cv_rmse` is null."""


class SelectResponse(Reply):
    candidates: list[Score]
    """The score of each candidate, in the order of the request."""
    best: int | None
    """The index of the candidate with the least `cv_rmse`. Null if no candidate has one."""
    target: str
    """What is predicted, and so the units of `cv_rmse`."""
    classes: list[str] | None = None
    """The negative class and then the positive one, under the logistic loss."""
    rows_used: int
    """The number of rows that every candidate can use."""
    folds: int
    """The number of parts that the rows were split into."""
    warnings: list[Notice]
    """Warnings about the data."""
