import numpy as np
import pytest
from scipy.special import stdtr, stdtrit

from downslope.inference.distributions import critical_value, t_tails


@pytest.mark.parametrize("freedom", [1, 2, 3, 7, 30, 994, 10**5, 2 * 10**8])
def test_it_agrees_with_scipy_far_into_the_tails(freedom):
    t = np.append(np.geomspace(1e-4, 1e6, 400), [0, np.inf, np.nan])
    want = 2 * stdtr(freedom, -t)
    assert t_tails(-t, freedom) == pytest.approx(want, rel=1e-11, abs=1e-300, nan_ok=True)
    for tails in (0.5, 0.05, 1e-6):
        assert critical_value(tails, freedom) == pytest.approx(
            -stdtrit(freedom, tails / 2), rel=1e-11
        )
