"""The ways to give a data set, and the model to fit to it."""

import dataclasses
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, GetPydanticSchema, model_validator
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import core_schema

from downslope.glm.families import FAMILIES, Family
from downslope.schemas.base import (
    Count,
    Floats,
    Fraction,
    Index,
    Name,
    NonNegative,
    Numbers,
    Positive,
    Records,
    Request,
    chosen_by,
    invalid,
    tag,
)

LossName = Literal["squared", "logistic", "poisson", "huber"]
Outcome = Literal["normal", "binary", "count"]
Formula = Annotated[str, Field(max_length=20_000)]
Names = Annotated[list[Name], Field(min_length=1, fail_fast=True)]
NumberInColumn = Annotated[Name, Field(pattern=r"^(.+:)?-?[0-9]+(\.[0-9]+)?(e[+-]?[0-9]{1,2})?$")]


def _kind_of_class(value: Any) -> str:
    if isinstance(value, bool):
        return "truth"
    return "number" if isinstance(value, int | float) else "word"


_word_or_truth = chosen_by(lambda value: "truth" if isinstance(value, bool) else "word")
Class = Annotated[
    Annotated[Name, tag("word")] | Annotated[bool, tag("truth")] | Annotated[float, tag("number")],
    chosen_by(_kind_of_class),
]
Classes = Annotated[
    list[Annotated[Annotated[Name, tag("word")] | Annotated[bool, tag("truth")], _word_or_truth]],
    Field(fail_fast=True),
    BeforeValidator(lambda given: given.tolist() if isinstance(given, np.ndarray) else given),
]


def _kind_of_y(value: Any) -> str:
    listed = isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return "classes" if listed and len(value) and isinstance(value[0], str | bool) else "numbers"


class ArrayData(Request):
    x: Numbers
    """One list for each row, or a flat list for a single feature."""
    y: Annotated[
        Annotated[Numbers, tag("numbers")] | Annotated[Classes, tag("classes")],
        chosen_by(_kind_of_y),
    ]
    """One number for each row. For the logistic loss, any two numbers, two words, or booleans."""
    feature_names: Names | None = None
    """By default `x1`, `x2`, …"""
    weights: Numbers | None = None
    """One number, zero or more, for each row."""

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        rows = len(self.x)
        for name, values in (("y", self.y), ("weights", self.weights)):
            if isinstance(values, np.ndarray) and values.size != len(values):
                raise invalid(
                    f"{name} has {values.shape[1]} numbers in each row; give one for each row of x",
                    name,
                )
            if values is not None and len(values) != rows:
                raise invalid(
                    f"{name} has length {len(values):,} and x has {rows:,} rows; give one number for each",
                    name,
                )
        features = self.x.size // rows
        if self.feature_names is not None and len(self.feature_names) != features:
            raise invalid(
                f"There are {len(self.feature_names)} names for {features} features; give one for each",
                "feature_names",
            )
        if self.weights is not None and self.weights.min() < 0:
            raise invalid(
                "A weight must be zero or more", "weights", int((self.weights < 0).argmax())
            )
        if self.weights is not None and not self.weights.any():
            raise invalid("Every weight is zero; make at least one positive", "weights")
        return self


class Synthetic(Request):
    """p = intercept + x · coefficients, and y is drawn about it."""

    rows: Count = 100
    """How many to generate."""
    features: Count | None = None
    """By default as many as `coefficients`, or 1."""
    noise: NonNegative = 1.0
    """The standard deviation of a `normal` outcome."""
    outcome: Outcome | None = None
    """`normal` is p plus noise, `binary` is 1 with the probability 1 / (1 + e⁻ᵖ), and `count` is Poisson with the mean
    eᵖ. By default the one that suits the model's loss."""
    outliers: Fraction = 0.0
    """The share of a `normal` outcome's rows that lie some twenty standard deviations above the others."""
    coefficients: Floats | None = None
    """By default drawn from the seed, between 1 and 5 in size. Smaller for the other outcomes, to keep p moderate."""
    intercept: float = 0.0
    """The planted value of y where x is zero."""
    seed: Index = 0
    """The same seed gives the same data."""
    distribution: Literal["normal", "uniform"] = "normal"
    """Of each feature."""
    x_range: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    """[low, high]: the ends of a uniform x, or the mean ± 3 standard deviations of a normal one. By default x has
    mean 0 and variance 1."""
    condition_number: Annotated[float, Field(ge=1, le=1e24)] | None = None
    """Mix the features into a ravine. Without `x_range`, this is the unscaled Hessian's condition number."""

    @property
    def feature_count(self) -> int:
        return self.features or len(self.coefficients or [0])

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.coefficients is not None and len(self.coefficients) != self.feature_count:
            raise invalid(
                f"Give {self.feature_count} coefficients, one for each feature", "coefficients"
            )
        if self.x_range is not None and not self.x_range[0] < self.x_range[1]:
            raise invalid("Give the low end first, and a high end above it", "x_range")
        if self.condition_number is not None and self.rows <= self.feature_count:
            raise invalid(
                f"A condition_number needs more rows than the {self.feature_count} features", "rows"
            )
        return self


class GeneratedData(Request):
    synthetic: Synthetic
    """How to generate the rows."""


class Quadratic(Request):
    """The cost ½ (θ − optimum)ᵀ hessian (θ − optimum), with no intercept."""

    hessian: Numbers
    """A symmetric matrix with no negative eigenvalue, as a list of rows."""
    optimum: Floats | None = None
    """By default zero, which is also where a run starts unless it has `initial_parameters`."""

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        size = len(self.hessian)
        if self.hessian.size != size * size:
            raise invalid(
                f"Give a square matrix: {size:,} rows need {size:,} numbers each", "hessian"
            )
        if self.optimum is not None and len(self.optimum) != size:
            raise invalid(f"Give {size:,} numbers, one for each row of hessian", "optimum")
        return self


class QuadraticData(Request):
    quadratic: Quadratic
    """A bowl, given directly."""


class TableFields(Request):
    target: Name | None = None
    """The column to predict. Give this or `formula`."""
    formula: Formula | None = None
    """In the place of `target` and `features`, such as `log(wage) ~ educ + I(exper**2) + female*married`."""
    features: Names | None = None
    """By default every other column but identifiers, free text, constants, row numbers and those with many gaps."""
    exclude: list[Name] = Field(default=[], fail_fast=True)
    """Columns to leave out of the default features."""
    categorical: list[Name] = Field(default=[], fail_fast=True)
    """Numeric columns to use as categories. Levels that are numbers sort as numbers."""
    weights: Name | None = None
    """A column of row weights, zero or more."""
    missing: Literal["drop", "error"] = "drop"
    """What to do with a row that lacks a value in a column that is used."""
    missing_codes: list[NumberInColumn] = Field(default=[], fail_fast=True)
    """Numbers that mark a missing value: `age:-9999` in one column, or `-9999` in all."""
    real_values: list[NumberInColumn] = Field(default=[], fail_fast=True)
    """Numbers that look like such codes and are real values. Written like `missing_codes`."""

    @model_validator(mode="after")
    def _check_formula(self) -> Self:
        if self.formula is not None and (self.target is not None or self.features is not None):
            raise invalid(
                "A formula names the target and the features itself. Give either it or them",
                "formula",
            )
        return self


class RecordData(TableFields):
    records: Records
    """One object for each row."""


class StoredData(TableFields):
    id: Name
    """From `POST /v1/datasets`."""


class TableData(TableFields):
    """A table that is in memory, which JSON cannot give."""

    table: Any
    """A `Table`, which was checked when it was built."""


def _form(value: Any) -> str | None:
    keys = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    if hasattr(keys.get("table"), "numbers"):
        return "table"
    return next(
        (key for key in ("x", "synthetic", "quadratic", "records", "id") if key in keys),
        "x" if "y" in keys else None,
    )


# Behind a function, or the model would still be among the OpenAPI document's schemas.
_UNDOCUMENTED = GetPydanticSchema(
    lambda model, _: core_schema.no_info_plain_validator_function(model.model_validate)
)

Dataset = Annotated[
    Annotated[ArrayData, tag("x")]
    | Annotated[GeneratedData, tag("synthetic")]
    | Annotated[QuadraticData, tag("quadratic")]
    | Annotated[RecordData, tag("records")]
    | Annotated[StoredData, tag("id")]
    | Annotated[TableData, _UNDOCUMENTED, SkipJsonSchema(), tag("table")],
    chosen_by(
        _form,
        "Give an object with x and y, with synthetic or quadratic, with records and target, or with id and target",
    ),
]


class Model(Request):
    fit_intercept: bool = True
    """Without one, the first category keeps all its levels, and a column of ones is a default feature."""
    degree: Count = 1
    """Use each numeric feature's powers up to this one, as far as its distinct values can carry them."""
    l2: NonNegative = 0.0
    """Ridge: adds (l2 / 2)‖θ‖², without the intercept and in the data's own units, to the cost."""
    l1: NonNegative = 0.0
    """Lasso: adds l1‖θ‖₁ in the same way, which makes some parameters exactly zero."""
    loss: LossName = "squared"
    """`logistic` is for two classes, `poisson` for counts, and `huber` for a target with outliers."""
    huber_delta: Positive | None = None
    """The residual, in the target's units, past which `huber` grows linearly. By default from the residuals' spread."""
    positive_class: Class | None = None
    """The class that counts as 1 under `logistic`. By default the last in a declared order, the
    greater of two numbers, or the later of two words, ignoring case."""

    @property
    def family(self) -> Family:
        """The loss's family. Each of its settings is a field named after both, as `huber_delta`."""
        family = FAMILIES[self.loss]
        names = [field.name for field in dataclasses.fields(family)]
        settings = {name: getattr(self, f"{self.loss}_{name}") for name in names}
        return family(**{name: value for name, value in settings.items() if value is not None})

    @model_validator(mode="after")
    def _check_delta(self) -> Self:
        if self.huber_delta is not None and self.loss != "huber":
            raise invalid(
                f'The {self.loss} loss has no δ. Set loss to "huber", or leave huber_delta out',
                "huber_delta",
            )
        return self


class NewRows(Request):
    """Rows to predict, as exactly one of `x`, `records` and `id`."""

    x: Numbers | None = None
    """The features, before any powers are taken."""
    records: Records | None = None
    """One object for each row, with the columns that the fit used."""
    id: Name | None = None
    """An uploaded table with those columns. A row of it that cannot be predicted gets null and a reason."""
    table: SkipJsonSchema[Any] = Field(default=None, exclude=True)
    """A `Table` that is in memory, which JSON cannot give."""

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        given = sum(each is not None for each in (self.x, self.records, self.id, self.table))
        if given != 1 or not (self.table is None or hasattr(self.table, "numbers")):
            raise invalid("Give either x or records, or the id of a table")
        return self
