"""The compiled engine against the numpy ones. `--compile-all` adds the naive loops."""

import json

import numpy as np
import pytest

import downslope
from downslope.compiled import engine
from downslope.interface.calls import shared_context
from downslope.schemas.optimizers import METHODS, Batched
from tests.loss_oracles import outcomes
from tests.optimize.test_checkpoint import Kept, run
from tests.oracles import assert_close

pytest.importorskip("numba")

RULES = [name for name, model in METHODS.items() if issubclass(model, Batched)]
HISTORY = {"max_points": 60, "include": ["rows", "gradient", "running_cost"]}


@pytest.fixture
def both(fit, monkeypatch):
    def run_both(**request):
        replies = []
        for least in (0, np.inf):
            monkeypatch.setattr(engine, "MANY_VISITS", least)
            replies.append(fit(**request))
        ours, plain = replies
        assert ours["diagnostics"]["engine"] == "compiled" != plain["diagnostics"]["engine"]
        assert (ours["stop_reason"], ours["steps"]) == (plain["stop_reason"], plain["steps"])
        for name, column in plain["history"].items():
            if name in ("rows", "step"):
                assert ours["history"][name] == column
            else:
                assert_close(ours["history"][name], column)
        return ours

    return run_both


def dataset(loss="squared", rows=101, features=3):
    x, y = outcomes(loss, rows, features)
    return {"x": x, "y": y, "weights": np.arange(rows) % 3 * 1.0}


@pytest.mark.parametrize("method", RULES)
def test_every_rule_agrees(both, method):
    optimizer = {
        "method": method,
        "batch_size": 7,
        "learning_rate": 1e-3,
        "max_steps": 700,
        "schedule": "cosine",
    }
    both(dataset=dataset(), model={"l2": 0.1}, optimizer=optimizer, history=HISTORY)


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "huber"])
@pytest.mark.parametrize(("method", "l1"), [("sgd", 0), ("saga", 0.05)])
@pytest.mark.parametrize("scaling", ["none", "standardize"])
def test_every_loss_agrees(both, loss, method, l1, scaling):
    optimizer = {
        "method": method,
        "learning_rate": 2e-3,
        "max_steps": 3000,
        "scaling": scaling,
        "average": not l1,
    }
    both(
        dataset=dataset(loss, features=11),
        model={"loss": loss, "l1": l1, "l2": 0.01},
        optimizer=optimizer,
        history=HISTORY,
    )


@pytest.mark.parametrize(
    "given",
    [
        {
            "momentum_convention": "torch",
            "dampening": 0.3,
            "weight_decay": 0.1,
            "gradient_scale": 2,
        },
        {"method": "adamw", "weight_decay": 0.1, "scaling": "whiten"},
        {"batches": [[3, 1], [5], [0, 0, 9, 100]] * 100},
        {"stop": {"relative_cost_gap": 0.05}, "max_steps": 10**9},
    ],
)
def test_the_settings_of_a_loop_agree(both, given):
    optimizer = {
        "method": "momentum",
        "batch_size": 4,
        "learning_rate": 0.003,
        "max_steps": 300,
    } | given
    both(dataset=dataset(), optimizer=optimizer, history=HISTORY)


@pytest.mark.parametrize(("loss", "rate"), [("squared", 0.9), ("squared", 1e200), ("poisson", 3)])
def test_both_see_divergence_at_the_same_step(both, loss, rate):
    optimizer = {"method": "sgd", "learning_rate": rate, "max_steps": 10**6}
    assert (
        both(dataset=dataset(loss), model={"loss": loss}, optimizer=optimizer)["stop_reason"]
        == "diverged"
    )


@pytest.mark.parametrize(
    ("rows", "optimizer", "compiled"),
    [
        (30, {"method": "sgd"}, False),
        (999, {"method": "minibatch", "max_steps": 99_999}, False),
        (5000, {"method": "sgd"}, False),
        (10_000, {"method": "sgd"}, True),
        (1000, {"method": "sgd", "epochs": 100}, True),
        (10_000, {"method": "batch", "max_steps": 10**6}, False),
        (10_000, {"method": "minibatch", "epochs": 10, "clip_norm": 1}, False),
        (10_000, {"method": "minibatch", "epochs": 10, "reduction": "sum"}, False),
    ],
)
def test_the_request_alone_picks_the_engine(fit, rows, optimizer, compiled):
    reply = fit(dataset={"synthetic": {"rows": rows, "features": 2}}, optimizer=optimizer)
    assert (reply["diagnostics"]["engine"] == "compiled") == compiled
    assert (
        fit(dataset={"synthetic": {"rows": rows, "features": 2}}, optimizer=reply["optimizer"])[
            "history"
        ]
        == reply["history"]
    )


def test_it_can_be_switched_off(monkeypatch):
    x, y = outcomes("squared", 1000, 2)
    optimizer = {"method": "sgd", "epochs": 100}
    assert downslope.fit(x, y, optimizer=optimizer).diagnostics.engine == "compiled"
    monkeypatch.setenv("DOWNSLOPE_COMPILED", "false")
    shared_context.cache_clear()
    engine_used = downslope.fit(x, y, optimizer=optimizer).diagnostics.engine
    shared_context.cache_clear()
    assert engine_used == "lanes"


@pytest.mark.parametrize("method", ["sgd", "saga"])
def test_every_checkpoint_leads_to_the_same_reply(tmp_path, method):
    request, store = (2, [{"method": method, "max_steps": 300_000, "average": True}], {}), Kept()
    whole = run(tmp_path, store, *request)
    assert json.loads(whole)["runs"][0]["diagnostics"]["engine"] == "compiled"
    assert len(store.saved) >= 3
    assert [run(tmp_path, Kept(data), *request) for data in store.saved] == [whole] * len(
        store.saved
    )
