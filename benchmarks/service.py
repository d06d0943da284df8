"""The service as a whole: small requests, large ones, memory and load."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import orjson

from benchmarks.cases import make_data
from benchmarks.harness import Bench, Row, agree, as_json, timed
from tests.servers import connect, in_process

PLAIN = "a FastAPI endpoint with a numpy loop"


@contextmanager
def fresh(bench, module="downslope"):
    """A new process with the default settings, so that its memory is its own."""
    command = ("-m", module, "serve")
    with in_process(command=command, data_dir=bench.scratch / "fresh") as service:
        yield Bench(service, bench.scratch)


def array_request(rows, features, steps):
    x, y = make_data(rows, features)
    return {"dataset": {"x": x, "y": y}, "optimizer": {"learning_rate": 0.001, "max_steps": steps}}


def small_fits(bench):
    request = array_request(100, 1, 5000)
    with fresh(bench, "benchmarks.plain_service") as plain:
        theirs, expected = timed(lambda: plain.post("/v1/fit", request), repeats=50)
    for history, name, target in (({}, "", 10), ({"every": 1}, ", every state kept", 5)):
        ours, reply = timed(partial(bench.post, "/v1/fit", request | {"history": history}), repeats=200)
        agree(orjson.loads(reply)["parameters"], orjson.loads(expected)["parameters"])
        yield Row(f"A small fit, 100×1, 5,000 steps{name}", ours, PLAIN, theirs, target)


def large_request(bench):
    body, measured = as_json(array_request(120_000, 20, 1)), []
    for module in ("downslope", "benchmarks.plain_service"):
        with fresh(bench, module) as server:
            server.post("/v1/fit", array_request(10, 1, 1))
            idle = server.peak_memory(lambda: time.sleep(0.01))
            growth = server.peak_memory(partial(server.post, "/v1/fit", body)) - idle
            seconds, reply = timed(partial(server.post, "/v1/fit", body), budget=3)
            measured.append((seconds, growth, orjson.loads(reply)["parameters"]))
    (ours, our_memory, parameters), (theirs, their_memory, expected) = measured
    agree(parameters, expected)
    work = f"A JSON request of {len(body) / 1e6:.0f} MB"
    yield Row(work, ours, "FastAPI's own parsing", theirs, 4)
    yield Row(f"{work}, memory added", our_memory, "FastAPI's own parsing", their_memory, 2, "bytes")


def long_runs(bench):
    for method in ("batch", "sgd"):
        request = array_request(10_000, 20, 0)
        runs = [{"method": method, "learning_rate": 1e-6, "max_steps": steps} for steps in (10**4, 10**7)]
        with fresh(bench) as server:
            short, long = (
                server.peak_memory(partial(server.post, "/v1/fit", request | {"optimizer": run})) for run in runs
            )
        yield Row(f"Peak memory, 10⁷ steps of `{method}`", long, "10⁴ steps, plus 50 MB", short + 50e6, 1, "bytes")


def overload(bench):
    endless = {
        "dataset": {"synthetic": {"rows": 10_000, "features": 20}},
        "optimizer": {"method": "adam", "max_steps": 10**9},
    }
    bodies = [as_json(endless), as_json(array_request(60_000, 20, 10**6))] * 20
    with fresh(bench) as server, connect(server.service.client.base_url.port) as client, ThreadPoolExecutor(40) as pool:
        headers, slowest = {"content-type": "application/json"}, 0.0
        sent = [pool.submit(client.post, "/v1/fit", content=body, headers=headers) for body in bodies]
        while not all(request.done() for request in sent):
            slowest = max(
                slowest, timed(lambda: server.service.client.get("/healthz").raise_for_status(), repeats=1)[0]
            )
            time.sleep(0.01)
    replies = [request.result() for request in sent]
    served = sum(reply.status_code == 200 for reply in replies)
    refused = sum(reply.status_code == 503 and "retry-after" in reply.headers for reply in replies)
    assert served + refused == len(bodies)
    yield Row(
        f"Slowest `/healthz` beside 40 heavy requests ({served} served, {refused} told to retry)",
        slowest,
        "budget",
        0.25,
        1,
    )


def run(bench):
    for group in (small_fits, large_request, long_runs, overload):
        yield from group(bench)
