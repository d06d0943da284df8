"""The service as a whole: small requests, large ones, memory and load."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

import orjson

from benchmarks.cases import make_data
from benchmarks.harness import Bench, Row, agree, as_json, timed
from tests.servers import connect, in_process, raw_post

PLAIN = "a FastAPI endpoint with a numpy loop"
ENDLESS = {
    "dataset": {"synthetic": {"rows": 10_000, "features": 20}},
    "optimizer": {"method": "adam", "max_steps": 10**9},
}
THREE_POINTS = {"dataset": {"x": [1, 2, 3], "y": [3, 5, 7]}}


@contextmanager
def fresh(bench, module="downslope", **settings):
    """A new process as a plain install has it, so that its memory is its own."""
    command = ("-m", module, "serve")
    with in_process(
        command=command, data_dir=bench.scratch / "fresh", compiled=False, **settings
    ) as service:
        yield Bench(service, bench.scratch)


def array_request(rows, features, steps):
    x, y = make_data(rows, features)
    return {"dataset": {"x": x, "y": y}, "optimizer": {"learning_rate": 0.001, "max_steps": steps}}


def small_fits(bench):
    request = array_request(100, 1, 5000)
    with fresh(bench, "benchmarks.plain_service") as plain:
        theirs, expected = timed(lambda: plain.post("/v1/fit", request), repeats=50)
    for history, name, target in (({}, "", 10), ({"every": 1}, ", every state kept", 5)):
        ours, reply = timed(
            partial(bench.post, "/v1/fit", request | {"history": history}), repeats=200
        )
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
    yield Row(
        f"{work}, memory added", our_memory, "FastAPI's own parsing", their_memory, 2, "bytes"
    )


def long_runs(bench):
    for method in ("batch", "sgd"):
        request = array_request(10_000, 20, 0)
        runs = [
            {"method": method, "learning_rate": 1e-6, "max_steps": steps}
            for steps in (10**4, 10**7)
        ]
        with fresh(bench) as server:
            short, long = (
                server.peak_memory(partial(server.post, "/v1/fit", request | {"optimizer": run}))
                for run in runs
            )
        yield Row(
            f"Peak memory, 10⁷ steps of `{method}`",
            long,
            "10⁴ steps, plus 50 MB",
            short + 50e6,
            1,
            "bytes",
        )


def overload(bench):
    bodies = [as_json(ENDLESS), as_json(array_request(60_000, 20, 10**6))] * 20
    with (
        fresh(bench) as server,
        connect(server.service.client.base_url.port) as client,
        ThreadPoolExecutor(40) as pool,
    ):
        headers, slowest = {"content-type": "application/json"}, 0.0
        sent = [
            pool.submit(client.post, "/v1/fit", content=body, headers=headers) for body in bodies
        ]
        while not all(request.done() for request in sent):
            slowest = max(
                slowest,
                timed(lambda: server.service.client.get("/healthz").raise_for_status(), repeats=1)[
                    0
                ],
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


@contextmanager
def sent_together(server, count, path, request, key=None):
    """Open sockets, each of which has sent the request and read nothing."""
    client, body = server.service.client, as_json(request)
    with ExitStack() as stack:
        yield [
            stack.enter_context(raw_post(client, body, path=path, key=key)) for _ in range(count)
        ]


def slowest_small_fit(server, key=None):
    def once():
        time.sleep(0.1)
        headers = {"authorization": f"Bearer {key}"} if key else {}
        send = partial(server.service.client.post, "/v1/fit", json=THREE_POINTS, headers=headers)
        return timed(lambda: send().raise_for_status(), repeats=1)[0]

    return max(once() for _ in range(20))


def crowd(bench):
    runs = [
        {"method": "batch", "learning_rate": 0.08},
        {"method": "momentum", "learning_rate": 0.06, "momentum": 0.8},
        {"method": "minibatch", "learning_rate": 0.15, "batch_size": 2},
    ]
    lesson = {
        "dataset": array_request(30, 1, 1)["dataset"],
        "optimizers": [run | {"max_steps": 80} for run in runs],
        "history": {"max_points": 500, "include": ["cost_gap"]},
    }
    with fresh(bench) as server:
        began = time.perf_counter()
        with sent_together(server, 500, "/v1/compare", lesson) as connections:
            statuses = Counter(connection.recv(12) for connection in connections)
        seconds = time.perf_counter() - began
        assert statuses == {b"HTTP/1.1 200": 500}, statuses
        yield Row(
            "500 playground requests sent together, all served",
            seconds,
            "twice the time limit",
            20,
            1,
        )
        with sent_together(server, 16, "/v1/fit", ENDLESS):
            yield Row(
                "Slowest small fit beside 16 long ones", slowest_small_fit(server), "budget", 0.5, 1
            )
    with (
        fresh(bench, api_keys="flood,other") as server,
        sent_together(server, 300, "/v1/fit", ENDLESS, "flood"),
    ):
        seconds = slowest_small_fit(server, "other")
        yield Row(
            "Slowest small fit while another key sends 300 long ones", seconds, "budget", 0.5, 1
        )


def steady_load(bench):
    def steps_of_adam(count):
        return ENDLESS | {"optimizer": {"method": "adam", "batch_size": 32, "max_steps": count}}

    finished = threading.Event()
    with fresh(bench) as server, ThreadPoolExecutor(16) as pool:

        def keep_sending():
            while not finished.is_set():
                server.post("/v1/fit", steps_of_adam(1_000))

        larger = partial(server.post, "/v1/fit", steps_of_adam(10_000))
        alone, _ = timed(larger, repeats=2)
        clients = [pool.submit(keep_sending) for _ in range(16)]
        try:
            time.sleep(1)
            seconds = max(timed(larger, repeats=1)[0] for _ in range(3))
        finally:
            finished.set()
    for client in clients:
        client.result()
    work = f"A fit of {alone:.1f} s beside 16 clients that keep sending fits a tenth as long"
    yield Row(work, seconds, "budget", 3, 1)


def unread_replies(bench):
    with (
        fresh(bench) as server,
        sent_together(server, 30, "/v1/synthetic", {"rows": 2_500_000}) as connections,
    ):
        peak = server.peak_memory(lambda: [connection.recv(12) for connection in connections])
        yield Row(
            "Peak memory, 30 replies of 5×10⁶ numbers that nobody reads",
            peak,
            "budget",
            4 * 2**30,
            1,
            "bytes",
        )
        server.service.process.terminate()
        yield Row(
            "Stopping beside them",
            timed(lambda: server.service.process.wait(60), repeats=1)[0],
            "budget",
            20,
            1,
        )


def run(bench):
    for group in (
        small_fits,
        large_request,
        long_runs,
        overload,
        crowd,
        steady_load,
        unread_replies,
    ):
        yield from group(bench)
