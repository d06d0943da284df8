import numpy as np
import pytest

from downslope.schemas.optimizers import METHODS
from tests.oracles import Objective
from tests.real_data import regression_sets, rescaled

SETS = regression_sets()


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("units", ["raw", "rescaled"])
def test_every_methods_defaults_converge(fit, name, units):
    x, y = SETS[name] if units == "raw" else rescaled(*SETS[name])
    runs = fit(
        dataset={"x": x, "y": y},
        optimizers=[{"method": method} for method in METHODS],
        history={"max_points": 2},
    )["runs"]
    sizes = np.abs(x).max(axis=0)
    objective = Objective(x / sizes, y)  # lstsq needs even units, which is the point.
    gaps = {
        run["label"]: objective.relative_gap(run["parameters"] * np.append(1, sizes))
        for run in runs
    }
    assert {label: gap for label, gap in gaps.items() if not gap <= 1.001e-6} == {}
    assert all(run["converged"] for run in runs)
