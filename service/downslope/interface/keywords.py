"""The keywords of `downslope.fit` and its relatives, which are also the command line's flags.

Each keyword is a field of a request's schema, which checks its value and holds its default. An
annotation gives the type, then the flag's help text, and perhaps its placeholder. The docstring of
an annotated class is the heading of its flags. This module imports no schema, so that
`downslope fit --help` answers at once.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypedDict, TypeVar, get_args, get_type_hints

Function = TypeVar("Function", bound=Callable[..., Any])
Fields = Mapping[str, Any] | object
"""A part of a request: a dict as the JSON has it, or that part of an earlier result."""


class TableKeywords(TypedDict, total=False):
    """The columns"""

    target: Annotated[str, "the column to predict", "COLUMN"]
    formula: Annotated[str, "in the place of the target and the features, such as 'log(y) ~ x * g'"]
    features: Annotated[
        Sequence[str], "the columns to predict it from (default: all usable ones)", "COLUMN"
    ]
    exclude: Annotated[Sequence[str], "columns to leave out of the default features", "COLUMN"]
    categorical: Annotated[Sequence[str], "numeric columns to use as categories", "COLUMN"]
    weights: Annotated[Any, "the weight of each row", "COLUMN"]
    missing: Annotated[str, "for a row that lacks a value: drop (default) or error"]
    missing_codes: Annotated[Sequence[str], "numbers that mark a missing value", "COLUMN:NUMBER"]
    real_values: Annotated[Sequence[str], "numbers that only look like such codes", "COLUMN:NUMBER"]


class ModelKeywords(TypedDict, total=False):
    """The model"""

    loss: Annotated[str, "such as squared (default), logistic or poisson"]
    l2: Annotated[float, "the ridge penalty"]
    l1: Annotated[float, "the lasso penalty"]
    degree: Annotated[int, "use powers of each numeric feature up to this one"]
    fit_intercept: Annotated[bool, "whether the model has an intercept (default: it has)"]
    huber_delta: Annotated[float, "where huber turns linear (default: from the residuals)"]
    positive_class: Annotated[str | float | bool, "the class that counts as 1 (default: the last)"]


class OptimizerKeywords(TypedDict, total=False):
    """The optimizer"""

    method: Annotated[
        str, "such as batch (default), sgd, momentum, adam, newton or normal_equation"
    ]
    learning_rate: Annotated[
        float | str | Sequence[float], "a positive number, auto (default), exact or backtracking"
    ]
    scaling: Annotated[str, "auto (default), none, standardize or whiten"]
    momentum: Annotated[float, "for the methods momentum and nesterov"]
    batch_size: Annotated[int, "the rows in each step"]
    max_steps: Annotated[int, "the length of the run in updates"]
    epochs: Annotated[int, "the length of the run in passes over the data"]
    seed: Annotated[int, "for shuffling (default: 0)"]


class StatisticsKeywords(TypedDict, total=False):
    """The statistics"""

    covariance: Annotated[
        str | Mapping[str, Any],
        "the standard errors, such as auto (default), HC1, cluster:COLUMN or hac:LAGS",
    ]
    level: Annotated[float, "the confidence level of the intervals (default: 0.95)"]
    validation_fraction: Annotated[float, "hold out this share of the rows"]
    residuals: Annotated[bool, "add each row's residual and influence to the reply"]


class ReadingKeywords(TypedDict, total=False):
    """How to read the file"""

    separator: Annotated[str, "comma, semicolon, tab, pipe, whitespace or aligned"]
    decimal: Annotated[str, "the decimal mark: point or comma"]
    date_order: Annotated[str, "dmy, mdy or ymd, for dates such as 03/04/2020"]
    header_row: Annotated[int, "the line of the column names, or 0 for none"]
    skip_rows: Annotated[Sequence[int | str], "lines to ignore, such as 7, 7-9 or 7-", "LINES"]
    keep_rows: Annotated[
        Sequence[int | str], "lines that are data, though they look like totals", "LINES"
    ]
    text_columns: Annotated[Sequence[str], "columns to read as categories", "COLUMN"]
    na_values: Annotated[Sequence[str], "further words or numbers for a missing value", "VALUE"]
    read_as: Annotated[Sequence[str], "such as shipped:serial or code:number", "COLUMN:FORM"]
    sheet: Annotated[str, "a workbook's sheet (default: the first with a table)"]
    encoding: Annotated[str, "the text encoding (default: detected)"]


class DataKeywords(TableKeywords, ModelKeywords, ReadingKeywords, total=False):
    feature_names: Sequence[str]
    synthetic: Fields
    dataset: Fields
    model: Fields


class RunKeywords(DataKeywords, OptimizerKeywords, StatisticsKeywords, total=False):
    predict: Any
    history: Fields
    inference: Fields
    validation_seed: int


class FitKeywords(RunKeywords, total=False):
    optimizer: Fields


class CompareKeywords(RunKeywords):
    optimizers: Sequence[Fields]


class JobKeywords(FitKeywords, total=False):
    optimizers: Sequence[Fields]


class CheckKeywords(FitKeywords, total=False):
    trajectory: Any
    precision: str


class SelectKeywords(DataKeywords, total=False):
    candidates: Sequence[Fields]
    folds: int
    shuffle: bool
    seed: int


def spelled_out(function: Function) -> Function:
    """Make `help()` list each of a function's `**keywords: Unpack[...]`, as an editor does."""
    signature = inspect.signature(function)
    *leading, keywords = signature.parameters.values()
    named = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in get_type_hints(*get_args(keywords.annotation)).items()
    ]
    others = keywords.replace(annotation=Any)
    vars(function)["__signature__"] = signature.replace(parameters=[*leading, *named, others])
    return function
