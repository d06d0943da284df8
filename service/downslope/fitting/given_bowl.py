"""A quadratic cost that is given by its Hessian, as rows whose least squares cost it is."""

import numpy as np

from downslope import control
from downslope.arrays import EPSILON, Array
from downslope.errors import Fix, InvalidInputError
from downslope.glm.linalg import CUBE_SECONDS
from downslope.schemas.datasets import Quadratic
from downslope.schemas.optimizers import Ordered
from downslope.schemas.replies import Notice
from downslope.schemas.requests import CompareRequest, FitRequest, SplitSubject, Subject

POINTER = "/dataset/quadratic/hessian"
ASYMMETRY = 1e-9


def check_model(subject: Subject) -> None:
    """Refuse the options that would change a cost that has been given."""
    model = subject.model
    conflicts = {
        "loss": not model.family.quadratic,
        "degree": model.degree > 1,
        "fit_intercept": model.fit_intercept and "fit_intercept" in model.model_fields_set,
    }
    names = [name for name in conflicts if conflicts[name]]
    if names:
        fix = {"model": dict.fromkeys([*names, "huber_delta"])}
        raise _conflict(names, f"/model/{names[0]}", fix)
    if isinstance(subject, SplitSubject) and subject.validation_fraction:
        name = "validation_fraction"
        raise _conflict([name], f"/{name}", {name: None})


def sampling_notices(subject: Subject, rows: int) -> tuple[Notice, ...]:
    """Return a warning if some run takes fewer than all of the bowl's rows in a step."""
    if not isinstance(subject, FitRequest | CompareRequest):
        return ()
    configs = [config for config in subject.configs.values() if isinstance(config, Ordered)]
    if all(_smallest_batch(config, rows) >= rows for config in configs):
        return ()
    message = (
        "A bowl has no data to sample. These steps take turns among the rows of its Hessian's "
        "square root, so their staircase is not the noise of SGD. For that noise, use "
        "dataset.synthetic."
    )
    return (Notice(code="sampled_bowl", message=message),)


def _smallest_batch(config: Ordered, rows: int) -> int:
    if config.batches is not None:
        return min(map(len, config.batches))
    return config.rows_in_batch(rows)


def _conflict(names: list[str], pointer: str, fix: Fix) -> InvalidInputError:
    reason = "dataset.quadratic gives the cost itself, with no intercept and no rows to model."
    remedy = f"Leave out {' and '.join(names)}."
    return InvalidInputError(reason, pointer, code="conflicting_fields", remedy=remedy, fix=fix)


@np.errstate(all="ignore")
def bowl_rows(bowl: Quadratic) -> tuple[Array, Array]:
    """Return the x and y whose least squares cost is the quadratic.

    x is a square root of the Hessian. That is first scaled to a diagonal of ones, so that the
    units of the parameters cost no digits.
    """
    size = len(bowl.hessian)
    control.reserve(48 * size**2)
    control.check(CUBE_SECONDS * size**3)
    hessian = bowl.hessian.reshape(size, size)
    units = np.sqrt(np.abs(hessian.diagonal()))
    units[units == 0] = 1.0
    scaled = (hessian / units / units[:, None]).clip(-2, 2)  # Anything past 1 makes a saddle.
    uneven = np.abs(scaled - scaled.T) > ASYMMETRY
    if uneven.any():
        row, column = np.argwhere(uneven)[0]
        raise InvalidInputError(
            f"hessian[{row}][{column}] is {hessian[row, column]:.12g} and "
            f"hessian[{column}][{row}] is {hessian[column, row]:.12g}. "
            "A Hessian is symmetric, so make them equal.",
            f"{POINTER}/{row}/{column}",
            code="not_a_bowl",
        )
    curvatures, axes = np.linalg.eigh(scaled)
    rounding = 8 * size * EPSILON * curvatures[-1]
    if curvatures[0] < -rounding:
        raise InvalidInputError(
            "hessian has a negative eigenvalue, so the cost falls for ever and has no optimum. "
            "Raise its diagonal.",
            POINTER,
            code="not_a_bowl",
        )
    x = axes * np.sqrt(size * np.where(curvatures > rounding, curvatures, 0.0)) @ axes.T * units
    return x, x @ (bowl.optimum or np.zeros(size))
