"""How well some parameters predict some rows."""

import math

import numpy as np

from downslope.arrays import Array
from downslope.glm.data import Data
from downslope.glm.families import ExponentialFamily, Family

Sums = dict[str, Array]

LARGEST_PREDICTION = 1e145
"""Under the log link, a run that diverges can predict more than floats can square and sum."""


def mean_errors(data: Data, family: Family, parameters: Array, unit: float = 1.0) -> Sums:
    """Return the weighted mean errors of each row of `parameters`, from one pass.

    `squared` and `absolute` are the errors of the prediction, and `loss` is the family's. They are
    counted in `unit`, so that squares stay within a float's range. The other keys are the family's
    own metrics.
    """

    def sums(block: Data) -> Sums:
        p = block.predictor(parameters)
        predictions = family.mean(p)
        if not family.shift_invariant:
            predictions = np.minimum(predictions, LARGEST_PREDICTION)
        errors = predictions - block.y
        errors *= 1 / unit
        np.abs(errors, out=errors)
        values = {"squared": errors * errors, "absolute": errors}
        if not family.quadratic:
            loss = family.loss(p, block.y)
            values |= {"loss": loss / unit / unit, **family.row_metrics(p, block.y, loss)}
        return {name: block.weigh(each).sum(axis=-1) for name, each in values.items()}

    def add(first: Sums, second: Sums) -> Sums:
        return {name: first[name] + second[name] for name in first}

    means = {name: total / data.rows for name, total in data.blocks.reduce(sums, add).items()}
    means.setdefault("loss", means["squared"] / 2)
    return means


def held_out_errors(data: Data, family: Family, parameters: Array) -> tuple[float, float]:
    """Return the root mean squared error, and R² against these rows' own mean.

    R² compares the family's losses if they are a likelihood's, and otherwise the squared errors.
    """
    errors = mean_errors(data, family, parameters)
    mean = data.blocks.mean(lambda block: block.y)
    if isinstance(family, ExponentialFamily):
        fitted = errors["loss"]
        constant = data.blocks.mean(lambda block: family.loss(family.link.function(mean), block.y))
    else:
        fitted = errors["squared"]
        constant = data.blocks.mean(lambda block: (block.y - mean) ** 2)
    r_squared = math.nan
    if constant and np.ptp(data.y):
        r_squared = float(1 - fitted / constant)
    return math.sqrt(errors["squared"]), r_squared
