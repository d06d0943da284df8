"""Choosing between models by cross-validation."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from downslope.schemas.base import Count, Index, Name, Reply, Request, invalid
from downslope.schemas.datasets import Formula, Model, Names, TableFields
from downslope.schemas.replies import Notice
from downslope.schemas.requests import Subject


class Candidate(Request):
    formula: Formula | None = None
    """In the place of the data set's own `formula`, or its `target` and `features`."""
    features: Names | None = None
    """In the place of the data set's own."""
    model: Model = Model()
    """The fields given here are laid over the request's `model`."""
    label: Name | None = None
    """By default made from the other fields."""

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        if self.formula is not None and self.features is not None:
            raise invalid("Give either formula or features", "features")
        return self


class SelectRequest(Subject):
    candidates: Annotated[list[Candidate], Field(min_length=1, fail_fast=True)]
    """The models to compare. All are judged on the rows that every one of them can use."""
    folds: Annotated[Count, Field(ge=2)] = 10
    """As many as there are rows is leave-one-out."""
    shuffle: bool = True
    """Otherwise each fold is a stretch of neighbouring rows."""
    seed: Index = 0
    """Deals the rows to the folds."""

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        dataset = self.dataset
        for at, candidate in enumerate(self.candidates):
            if not isinstance(dataset, TableFields):
                if candidate.formula is not None or candidate.features is not None:
                    raise invalid(
                        "formula and features name columns. Give records or a table",
                        "candidates",
                        at,
                    )
            elif (
                candidate.formula is None
                and dataset.target is None
                and (candidate.features or not dataset.formula)
            ):
                raise invalid(
                    "Give this candidate a formula, or give the data set a target", "candidates", at
                )
        return self


class Score(Reply):
    label: str
    """The candidate's `label`, or one made from its fields."""
    parameters: int
    """How many the model has."""
    cv_rmse: float | None
    """The root of the weighted mean, over all rows, of the squared error when the row's fold is left out of the fit."""
    cv_standard_error: float | None
    """Of `cv_rmse`, from its spread between the folds."""
    reason: str | None = None
    """Why `cv_rmse` is null."""


class SelectResponse(Reply):
    candidates: list[Score]
    """In the order of the request."""
    best: int | None
    """The index of the least `cv_rmse`. Null if no candidate has one."""
    target: str
    """What is predicted, and so the units of `cv_rmse`."""
    classes: list[str] | None = None
    """Under the logistic loss: the negative class, and the one whose probability is predicted."""
    rows_used: int
    """The rows that every candidate can use."""
    folds: int
    """How many parts they were split into."""
    warnings: list[Notice]
    """About the data."""
