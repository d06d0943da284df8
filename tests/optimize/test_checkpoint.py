"""A run that is taken on from any checkpoint ends, bit for bit, as the whole one does."""

import json
from dataclasses import dataclass, field

import pytest

from downslope.fitting.context import Context
from downslope.fitting.fit import solve
from downslope.optimize import checkpoint
from downslope.schemas.decoding import decode
from downslope.schemas.encoding import encode
from downslope.schemas.requests import FitOrCompareRequest
from downslope.settings import Settings


@dataclass
class Kept:
    first: bytes | None = None
    saved: list = field(default_factory=list)
    every_seconds = 0.0

    def load(self):
        return self.first

    def save(self, data):
        self.saved.append(data)


def run(tmp_path, store, features, optimizers, history):
    body = {
        "dataset": {"synthetic": {"rows": 301, "features": features}},
        "optimizers": optimizers,
        "history": history,
    }
    context = Context(Settings(data_dir=tmp_path), checkpoints=store)
    return encode(solve(decode(json.dumps(body).encode(), FitOrCompareRequest).root, context))


@pytest.mark.parametrize(
    "history", [{"max_points": 50}, {"every": 997, "include": ["running_cost", "rows", "state"]}]
)
@pytest.mark.parametrize(
    ("features", "optimizers"),
    [
        (2, [{"method": "sgd", "max_steps": 70_000, "average": True}]),
        (
            9,
            [
                {
                    "method": "momentum",
                    "batch_size": 7,
                    "max_steps": 20_000,
                    "stop": {"cost_change": 0},
                }
            ],
        ),
        (3, [{"learning_rate": 1e-4, "max_steps": 50_000, "stop": {"cost_change": 1e-9}}]),
        (
            3,
            [
                {
                    "method": "nadam",
                    "batch_size": 20,
                    "learning_rate": 0.01 * k,
                    "max_steps": 400 * k,
                }
                for k in (1, 2, 3)
            ],
        ),
        (
            3,
            [
                {},
                {"method": "normal_equation"},
                {"learning_rate": 9},
                {"method": "sgd", "max_steps": 40_000},
            ],
        ),
        (
            3,
            [
                {"method": method, "max_steps": 150}
                for method in ("lbfgs", "conjugate_gradient", "fista", "saga")
            ],
        ),
        (
            3,
            [
                {
                    "method": "adamw",
                    "batch_size": 20,
                    "learning_rate": [0.1, 0.01] * 200,
                    "clip_norm": 1,
                }
            ],
        ),
    ],
)
def test_every_checkpoint_leads_to_the_same_reply(tmp_path, features, optimizers, history):
    store = Kept()
    whole = run(tmp_path, store, features, optimizers, history)
    assert whole == run(tmp_path, None, features, optimizers, history)
    assert len(store.saved) >= 3
    for taken, data in enumerate(store.saved, 1):
        resumed = Kept(data)
        assert run(tmp_path, resumed, features, optimizers, history) == whole
        assert len(resumed.saved) == len(store.saved) - taken


def test_a_checkpoint_of_another_layout_is_ignored(tmp_path, monkeypatch):
    request, store = (2, [{"method": "adam", "max_steps": 500}], {}), Kept()
    whole = run(tmp_path, store, *request)
    monkeypatch.setattr(checkpoint, "LAYOUT", 0)
    again = Kept(store.saved[-1])
    assert run(tmp_path, again, *request) == whole
    assert len(again.saved) == len(store.saved)
