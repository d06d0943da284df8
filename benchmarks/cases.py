"""A data set on the service and in memory, with the ways to time a run on it beside a peer."""

from copy import copy
from functools import partial

import numpy as np
import orjson

from benchmarks import peers
from benchmarks.harness import Row, agree, timed
from downslope.caching import cached_property

PEER_CELLS = 2e8
"""A full-batch peer is timed until it has read this many numbers, since its steps are all alike."""
TORCH_STEPS = 2000


def make_data(rows, features, collinear=False):
    random = np.random.default_rng([rows, features])
    x = random.normal(size=(rows, features))
    if collinear:
        x[:, -1] = x[:, 0] + 1e-4 * x[:, -1]
    return x, 2 + x @ random.uniform(-3, 3, features) + random.normal(size=rows)


class Case:
    def __init__(self, bench, rows, features, collinear=False, weights=None):
        self.bench, self.weights = bench, weights
        self.x, self.y = make_data(rows, features, collinear)
        self.name = f"{rows:,}×{features}" + ", collinear" * collinear

    @cached_property
    def dataset(self):
        if self.weights is None:
            return self.bench.store(self.x, self.y)
        stored = self.bench.store(np.column_stack([self.x, self.weights]), self.y)
        return stored | {"weights": stored["features"][-1], "features": stored["features"][:-1]}

    def on(self, bench):
        """The same data on another service."""
        other = copy(self)
        if bench is not self.bench:
            other.bench = bench
            vars(other).pop("dataset", None)
        return other

    def fit(self, **request):
        return orjson.loads(self.bench.post("/v1/fit", {"dataset": self.dataset} | request))

    def time(self, path="/v1/fit", repeats=9, **request):
        request = {"dataset": self.dataset} | request
        seconds, body = timed(lambda: self.bench.post(path, request), repeats)
        return seconds, orjson.loads(body)

    def path(self, optimizer, steps, **request):
        """Our first steps, with their batches unless these are full, to hold a peer against."""
        batched = "batch_size" in optimizer
        optimizer = {name: value for name, value in optimizer.items() if name != "epochs"} | {
            "max_steps": steps
        }
        request |= {
            "dataset": self.dataset,
            "optimizer": optimizer,
            "history": {"include": ["rows"] * batched},
        }
        history = orjson.loads(self.bench.post("/v1/fit", request))["history"]
        return history["parameters"][1:], np.array(history["rows"][:-1]) if batched else [
            None
        ] * steps

    def _peer_steps(self, optimizer, most):
        """The steps of the run, and how many of them to time."""
        if "batch_size" in optimizer:
            steps = optimizer["epochs"] * len(self.y) // optimizer["batch_size"]
            return steps, min(steps, most)
        return optimizer["max_steps"], min(
            optimizer["max_steps"], most, max(10, int(PEER_CELLS / self.x.size))
        )

    def torch(self, work, ours, optimizer, target=None):
        method, rate, size = (
            optimizer["method"],
            optimizer["learning_rate"],
            optimizer.get("batch_size"),
        )
        path, batches = self.path(optimizer, 10)
        agree(path, peers.torch_run(self.x, self.y, method, rate, batches))
        steps, count = self._peer_steps(optimizer, TORCH_STEPS)
        batches = (
            peers.torch.from_numpy(peers.shuffled(len(self.y), size, optimizer["epochs"])[:count])
            if size
            else [None] * count
        )
        seconds, _ = timed(
            lambda: peers.torch_run(self.x, self.y, method, rate, batches), budget=0.7
        )
        return Row(work, ours, "torch.optim", seconds * steps / count, target)

    def optax(self, work, ours, optimizer, target=None, rate=None, first_call=False, **request):
        """`rate` is Optax's form of a schedule."""
        rule, size = (
            peers.OPTAX[optimizer["method"]](rate or optimizer["learning_rate"]),
            optimizer.get("batch_size"),
        )
        run = peers.optax_runner(self.x, self.y, rule, request.get("model", {}).get("l2", 0.0))
        steps, count = self._peer_steps(optimizer, 10**9)

        def whole():
            return (
                run(batches=peers.shuffled(len(self.y), size, optimizer["epochs"]))
                if size
                else run(count)
            )

        cold, _ = timed(whole, repeats=1)
        warm, _ = timed(whole, budget=0.7)
        path, batches = self.path(optimizer, 10, **request)
        agree(
            path, run(batches=batches) if size else run(10), 1e-7
        )  # Optax computes schedules in float32.
        yield Row(work, ours, "Optax, warm", warm * steps / count, target)
        if first_call:
            yield Row(work, ours, "Optax, first call", cold - warm + warm * steps / count)

    def first_use(self, **request):
        """The time of a fit on a table that has just been uploaded, and its reply."""
        times = []
        for _ in range(3):
            dataset = self.bench.store(self.x, self.y)
            seconds, body = timed(
                partial(self.bench.post, "/v1/fit", {"dataset": dataset} | request), repeats=1
            )
            self.bench.service.client.delete(f"/v1/datasets/{dataset['id']}")
            times.append(seconds)
        return min(times), orjson.loads(body)
