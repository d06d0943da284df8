"""A quick sample of the seeded loops."""

import numpy as np
import pytest

import downslope
from downslope.testing import from_torch
from tests.oracles import assert_close

torch = pytest.importorskip(
    "torch", reason="torch is one of the optional peers, which `make bench` installs"
)

from tests.checking.torch_loops import CATALOGUED, OPTIMIZERS, UNCATALOGUED, draw_loop, verdict  # noqa: E402

SMOOTH = ["squared", "logistic", "poisson"]


@pytest.mark.parametrize("seed", range(40))
def test_a_right_loop_matches(seed):
    assert verdict(seed) == "matches"


@pytest.mark.parametrize(("seed", "name"), list(enumerate([*OPTIMIZERS] * 2)))
def test_a_fit_replays_the_loop(seed, name):
    loop = draw_loop(seed, optimizer=[name], dtype=[torch.float64], rate=[0.002])
    trajectory = loop.pop("trajectory")
    loop["optimizer"]["initial_parameters"] = trajectory[0]
    assert_close(
        downslope.fit(**loop).history.parameters,
        trajectory,
        1e-7 if "nadam" in name.lower() else 1e-10,
    )


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("bug", CATALOGUED | UNCATALOGUED)
def test_a_bug_gets_its_own_name_or_none(bug, seed):
    assert verdict(seed, bug, loss=SMOOTH) == (bug if bug in CATALOGUED else "no name")


def test_a_reset_nadam_is_named_in_float64():
    bug = "state_reset_each_epoch"
    assert verdict(0, bug, optimizer=["NAdam"], dtype=[torch.float64]) == bug


def test_the_history_has_adams_state():
    theta = torch.zeros(1, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.Adam([theta], 0.1)
    for _ in range(5):
        optimizer.zero_grad()
        ((2 * theta - 3) ** 2 / 2).backward()
        optimizer.step()
    config, model = from_torch(optimizer, max_steps=5), {"fit_intercept": False}
    state = downslope.fit(
        [2], [3], model=model, optimizer=config, history={"include": ["state"]}
    ).history.state
    for ours, theirs in (("m", "exp_avg"), ("v", "exp_avg_sq")):
        np.testing.assert_allclose(state[ours][-1], optimizer.state[theta][theirs].numpy())


def test_a_scheduler_that_changes_the_momentum_is_not_overlooked():
    optimizer = torch.optim.Adam([torch.zeros(1)])
    torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, 10)
    with pytest.raises(downslope.DownslopeError, match="momentum_by_step"):
        from_torch(optimizer, learning_rate=[0.1] * 10)


def test_what_has_no_equal_here_is_refused():
    one, two = torch.zeros(1), torch.zeros(1)
    for optimizer, word in (
        (torch.optim.RMSprop([one], momentum=0.5), "momentum"),
        (torch.optim.Rprop([one]), "Rprop"),
        (torch.optim.SGD([{"params": [one]}, {"params": [two], "lr": 1}]), "groups"),
    ):
        with pytest.raises(downslope.DownslopeError, match=word):
            from_torch(optimizer)
