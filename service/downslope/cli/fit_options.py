"""The options of `downslope fit` that are fields of a request."""

import argparse
from typing import Any

_MANY = {"nargs": "+", "action": "extend"}
_COLUMNS = _MANY | {"metavar": "COLUMN"}
_NUMBERS = _MANY | {"metavar": "COLUMN:NUMBER"}

#: For each part of a request, its options by field name. The flag is the name with hyphens.
OPTIONS: dict[str, dict[str, dict[str, Any]]] = {
    "dataset": {
        "target": {"metavar": "COLUMN", "help": "the column to predict"},
        "formula": {"help": "in the place of --target and --features, such as 'log(y) ~ x * g'"},
        "features": _COLUMNS
        | {"help": "with spaces or commas between (default: all but those that the report names)"},
        "exclude": _COLUMNS | {"help": "columns to leave out of the default features"},
        "categorical": _COLUMNS | {"help": "numeric columns to use as categories"},
        "weights": {"metavar": "COLUMN", "help": "a column of row weights"},
        "missing": {
            "choices": ["drop", "error"],
            "help": "what to do with a row that lacks a value (default: drop)",
        },
        "missing_codes": _NUMBERS | {"help": "numbers that mark a missing value, as in age:-9999"},
        "real_values": _NUMBERS | {"help": "numbers that only look like such codes"},
    },
    "model": {
        "degree": {
            "type": int,
            "metavar": "N",
            "help": "use powers of each numeric feature up to this one",
        },
        "l2": {"type": float, "metavar": "X", "help": "the ridge penalty"},
        "l1": {"type": float, "metavar": "X", "help": "the lasso penalty"},
        "loss": {
            "choices": ["squared", "logistic", "poisson", "huber"],
            "help": "(default: squared)",
        },
        "huber_delta": {
            "type": float,
            "metavar": "X",
            "help": "where huber turns linear (default: from the residuals)",
        },
        "fit_intercept": {
            "action": argparse.BooleanOptionalAction,
            "help": "(default: with an intercept)",
        },
    },
    "inference": {
        "covariance": {
            "metavar": "KIND",
            "help": "classical (default), HC0 to HC3, cluster:COLUMN or hac:LAGS",
        },
        "level": {"type": float, "metavar": "X", "help": "of the intervals (default: 0.95)"},
    },
    "checks": {
        "validation_fraction": {
            "type": float,
            "metavar": "X",
            "help": "hold out this share of the rows",
        },
        "residuals": {
            "action": "store_const",
            "const": True,
            "help": "add each row's residual and influence to --json",
        },
    },
    "optimizer": {
        "method": {
            "help": "batch (default), sgd, minibatch, momentum, nesterov, adam, newton, normal_equation and others"
        },
        "learning_rate": {
            "metavar": "X",
            "help": "a positive number, auto (default), exact or backtracking",
        },
        "scaling": {
            "choices": ["auto", "none", "standardize", "whiten"],
            "help": "auto is none with a numeric rate",
        },
        "momentum": {"type": float, "metavar": "X", "help": "for momentum and nesterov"},
        "batch_size": {"type": int, "metavar": "N", "help": "rows for each step"},
        "max_steps": {"type": float, "metavar": "N", "help": "the length of the run in updates"},
        "epochs": {
            "type": float,
            "metavar": "N",
            "help": "the length of the run in passes over the data",
        },
        "seed": {"type": int, "metavar": "N", "help": "for shuffling (default: 0)"},
    },
    "reading": {
        "separator": {
            "metavar": "NAME",
            "help": "comma, semicolon, tab, pipe, whitespace or aligned",
        },
        "decimal": {"metavar": "MARK", "help": "point or comma"},
        "date_order": {"choices": ["dmy", "mdy", "ymd"], "help": "for dates such as 03/04/2020"},
        "header_row": {
            "type": int,
            "metavar": "N",
            "help": "the line of the column names, or 0 for none",
        },
        "skip_rows": {
            **_MANY,
            "metavar": "N",
            "help": "lines to ignore, such as 7, 7-9, or 7- to the end",
        },
        "keep_rows": {
            **_MANY,
            "metavar": "N",
            "help": "lines that are data, though they look like totals or are short",
        },
        "text_columns": _COLUMNS | {"help": "columns to read as categories"},
        "na_values": {
            **_MANY,
            "metavar": "VALUE",
            "help": "further words or numbers that mark a gap",
        },
        "read_as": {
            **_MANY,
            "metavar": "COLUMN:FORM",
            "help": "such as shipped:serial or code:number",
        },
        "sheet": {
            "metavar": "NAME",
            "help": "a workbook's sheet (default: the first with a table)",
        },
        "encoding": {"metavar": "NAME", "help": "if not UTF-8, UTF-16, Windows-1252, GBK or CP949"},
    },
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
