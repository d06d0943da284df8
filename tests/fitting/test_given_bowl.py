"""A cost that is given by its Hessian has no rows of its own to sample."""

import pytest

import downslope

BOWL = {"quadratic": {"hessian": [[2, 1], [1, 3]], "optimum": [1, 1]}}


@pytest.mark.parametrize(
    ("optimizer", "is_sampled"),
    [
        ({"method": "sgd"}, True),
        ({"method": "adam", "batch_size": 1}, True),
        ({"method": "adam", "batches": [[0], [1]]}, True),
        ({"method": "adam", "batch_size": 2}, False),
        ({"method": "adam"}, False),
        ({"method": "batch"}, False),
    ],
)
def test_a_run_on_some_rows_of_a_bowl_gets_a_warning(optimizer, is_sampled):
    result = downslope.fit(dataset=BOWL, optimizer=optimizer | {"max_steps": 2})
    assert ("sampled_bowl" in [notice.code for notice in result.warnings]) == is_sampled
