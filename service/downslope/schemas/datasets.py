"""The ways to give a data set, and the model to fit to it."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, GetPydanticSchema, model_validator
from pydantic.json_schema import SkipJsonSchema
from pydantic_core import core_schema

from downslope.glm.families import FAMILIES, Family
from downslope.schemas.arrays import Numbers
from downslope.schemas.base import (
    Count,
    Floats,
    Fraction,
    Index,
    Name,
    NonNegative,
    Positive,
    Records,
    Request,
    chosen_by,
    invalid,
    matching,
    tag,
)

LossName = Literal["squared", "logistic", "poisson", "huber"]
Outcome = Literal["normal", "binary", "count"]
Formula = Annotated[str, Field(max_length=20_000)]
Names = Annotated[list[Name], Field(min_length=1, fail_fast=True)]
NumberInColumn = Annotated[
    Name,
    matching(
        r"^(.+:)?-?[0-9]+(\.[0-9]+)?(e[+-]?[0-9]{1,2})?$",
        "Give a column and one number, such as age:-9999, or a number alone for every column",
    ),
]


def _kind_of_label(value: Any) -> str:
    if isinstance(value, bool):
        return "boolean"
    return "word"


def _kind_of_class(value: Any) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return "number"
    return _kind_of_label(value)


def _as_list(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.tolist()
    return value


_Word = Annotated[Name, tag("word")]
_Boolean = Annotated[bool, tag("boolean")]
Class = Annotated[_Word | _Boolean | Annotated[float, tag("number")], chosen_by(_kind_of_class)]
Classes = Annotated[
    list[Annotated[_Word | _Boolean, chosen_by(_kind_of_label)]],
    Field(fail_fast=True),
    BeforeValidator(_as_list),
]


def _kind_of_y(value: Any) -> str:
    is_flat = isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim == 1)
    if is_flat and len(value) and isinstance(value[0], str | bool):
        return "classes"
    return "numbers"


class ArrayData(Request):
    x: Numbers
    """The features: one list for each row, or a flat list for a single feature."""
    y: Annotated[
        Annotated[Numbers, tag("numbers")] | Annotated[Classes, tag("classes")],
        chosen_by(_kind_of_y),
    ]
    """The target: one number for each row. The logistic loss takes any two numbers, two words, or
    booleans."""
    feature_names: Names | None = None
    """A name for each feature. By default `x1`, `x2`, …"""
    weights: Numbers | None = None
    """The weight of each row, zero or more. By default all rows count equally."""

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
                    f"{name} has length {len(values):,} and x has {rows:,} rows; "
                    "give one number for each",
                    name,
                )
        features = self.x.size // rows
        if self.feature_names is not None and len(self.feature_names) != features:
            raise invalid(
                f"There are {len(self.feature_names)} names for {features} features; "
                "give one for each",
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
    """Generated data. Each y is drawn at random around p = intercept + x · coefficients."""

    rows: Count = 100
    """The number of rows to generate."""
    features: Count | None = None
    """The number of features. By default as many as `coefficients`, or 1."""
    noise: NonNegative = 1.0
    """The standard deviation of the noise in a `normal` outcome."""
    outcome: Outcome | None = None
    """How y is drawn. `normal` is p plus noise, `binary` is 1 with the probability 1 / (1 + e⁻ᵖ),
    and `count` is Poisson with the mean eᵖ. By default the one that suits the model's loss."""
    outliers: Fraction = 0.0
    """The share of rows that lie about twenty standard deviations above the others, in a `normal`
    outcome."""
    coefficients: Floats | None = None
    """The true coefficient of each feature. By default they are drawn from the seed, between 1 and
    5 in size for a `normal` outcome and smaller for the others."""
    intercept: float = 0.0
    """The true intercept, which is p where x is zero."""
    seed: Index = 0
    """The same seed gives the same data."""
    distribution: Literal["normal", "uniform"] = "normal"
    """The distribution that each feature is drawn from."""
    x_range: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    """The range of each feature, as [low, high]: the ends of a uniform one, or the mean ± 3
    standard deviations of a normal one. By default each has mean 0 and variance 1."""
    condition_number: Annotated[float, Field(ge=1, le=1e24)] | None = None
    """Correlate the features so that the cost is a ravine. Without `x_range`, this is the condition
    number of the unscaled Hessian."""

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
    """The parameters at which the cost is least. By default zero, which is also where a run starts
    unless it has `initial_parameters`."""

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
    """A quadratic cost that is given directly, with no rows of data."""


class TableFields(Request):
    target: Name | None = None
    """The column to predict. Give this or `formula`."""
    formula: Formula | None = None
    """The target and the terms in one, such as `log(wage) ~ educ + I(exper**2) + female*married`.
    It takes the place of `target` and `features`."""
    features: Names | None = None
    """The columns to predict from. By default all others, except identifiers, free text, constants,
    row numbers and columns with many missing values."""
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
    """Numbers that look like codes for a missing value but are real: `age:99` in one column, or
    `99` in all."""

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
    """The table, as one object for each row."""


class StoredData(TableFields):
    id: Name
    """The id of a table, as `POST /v1/datasets` gave it."""


class TableData(TableFields):
    """A table that is in memory, which JSON cannot give."""

    table: Any
    """A `Table`, which was checked when it was built."""


DATASET_FORMS = (ArrayData, GeneratedData, QuadraticData, RecordData, StoredData)
"""The forms of a data set that JSON can give."""


def _form(value: Any) -> str | None:
    """Return the key that tells which form a data set has."""
    fields = value
    if not isinstance(value, dict):
        fields = getattr(value, "__dict__", {})
    if hasattr(fields.get("table"), "numbers"):
        return "table"
    for key in ("x", "synthetic", "quadratic", "records", "id"):
        if key in fields:
            return key
    if "y" in fields:  # The error will then say that x is missing.
        return "x"
    return None


# Validating by a function keeps a model out of the OpenAPI document's schemas.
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
        "Give an object with x and y, with synthetic or quadratic, "
        "with records and target, or with id and target",
    ),
]


class Model(Request):
    fit_intercept: bool = True
    """Whether the model has an intercept. Without one, the first category keeps all its levels, and
    a column of ones is a default feature."""
    degree: Count = 1
    """The highest power of each numeric feature. A feature with few distinct values gets only the
    powers that they determine."""
    l2: NonNegative = 0.0
    """The ridge penalty. It adds (l2 / 2)‖θ‖² to the cost, where θ is in the data's own units and
    leaves out the intercept."""
    l1: NonNegative = 0.0
    """The lasso penalty, which makes some parameters exactly zero. It adds l1‖θ‖₁ to the cost,
    where θ is in the data's own units and leaves out the intercept."""
    loss: LossName = "squared"
    """The loss of each row. `squared` is least squares, `logistic` is for two classes, `poisson`
    for counts, and `huber` for a target with outliers."""
    huber_delta: Positive | None = None
    """The residual, in the target's units, past which the `huber` loss grows linearly. By default
    it is chosen from the spread of the residuals."""
    positive_class: Class | None = None
    """The class that counts as 1 under `logistic`. By default the last in a declared order, the
    greater of two numbers, or the later of two words, ignoring case."""

    @property
    def family(self) -> Family:
        """The loss's family. Each of its settings is a field named after both, as `huber_delta`."""
        family = FAMILIES[self.loss]
        names: tuple[str, ...] = family.__match_args__  # As `dataclasses.fields`, but quicker.
        settings = {}
        for name in names:
            value = getattr(self, f"{self.loss}_{name}")
            if value is not None:
                settings[name] = value
        return family(**settings)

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
    """The features of each row, before any powers are taken."""
    records: Records | None = None
    """One object for each row, with the columns that the fit used."""
    id: Name | None = None
    """The id of an uploaded table with the columns that the fit used. A row that cannot be
    predicted gets null and a reason."""
    table: SkipJsonSchema[Any] = Field(default=None, exclude=True)
    """A `Table` that is in memory, which JSON cannot give."""

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        given = sum(each is not None for each in (self.x, self.records, self.id, self.table))
        if given != 1 or not (self.table is None or hasattr(self.table, "numbers")):
            raise invalid("Give either x or records, or the id of a table")
        return self
