"""A bowl that is given by its Hessian, as rows whose least squares cost it is."""

import numpy as np

from downslope import control
from downslope.arrays import EPSILON, Array
from downslope.errors import Fix, InvalidInputError
from downslope.glm.linalg import CUBE_SECONDS
from downslope.schemas.datasets import Quadratic
from downslope.schemas.requests import SplitSubject, Subject

POINTER = "/dataset/quadratic/hessian"
ASYMMETRY = 1e-9


def check_model(subject: Subject) -> None:
    model = subject.model
    wrong = {"loss": not model.family.quadratic, "degree": model.degree > 1}
    wrong["fit_intercept"] = model.fit_intercept and "fit_intercept" in model.model_fields_set
    fix: Fix
    if names := [name for name, is_wrong in wrong.items() if is_wrong]:
        pointer, fix = f"/model/{names[0]}", {"model": dict.fromkeys([*names, "huber_delta"])}
    elif isinstance(subject, SplitSubject) and subject.validation_fraction:
        names, pointer, fix = (
            ["validation_fraction"],
            "/validation_fraction",
            {"validation_fraction": None},
        )
    else:
        return
    reason = "dataset.quadratic gives the cost itself, with no intercept and no rows to model."
    remedy = f"Leave out {' and '.join(names)}."
    raise InvalidInputError(reason, pointer, code="conflicting_fields", remedy=remedy, fix=fix)


@np.errstate(all="ignore")
def bowl_rows(bowl: Quadratic) -> tuple[Array, Array]:
    """x is the Hessian's square root, taken at a diagonal of ones so that no unit costs digits."""
    size = len(bowl.hessian)
    control.reserve(48 * size**2)
    control.check(CUBE_SECONDS * size**3)
    hessian = bowl.hessian.reshape(size, size)
    units = np.sqrt(np.abs(hessian.diagonal()))
    units[units == 0] = 1.0
    scaled = (hessian / units / units[:, None]).clip(-2, 2)  # Anything past 1 makes a saddle.
    if (uneven := np.abs(scaled - scaled.T) > ASYMMETRY).any():
        row, column = np.argwhere(uneven)[0]
        raise InvalidInputError(
            f"hessian[{row}][{column}] is {hessian[row, column]:.12g} and hessian[{column}][{row}] is "
            f"{hessian[column, row]:.12g}. A Hessian is symmetric, so make them equal.",
            f"{POINTER}/{row}/{column}",
            code="not_a_bowl",
        )
    curvatures, axes = np.linalg.eigh(scaled)
    rounding = 8 * size * EPSILON * curvatures[-1]
    if curvatures[0] < -rounding:
        message = "hessian has a negative eigenvalue, so the cost falls for ever and has no optimum. Raise its diagonal."
        raise InvalidInputError(message, POINTER, code="not_a_bowl")
    x = axes * np.sqrt(size * np.where(curvatures > rounding, curvatures, 0.0)) @ axes.T * units
    return x, np.zeros(size) if bowl.optimum is None else x @ bowl.optimum
