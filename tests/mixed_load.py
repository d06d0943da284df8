"""Send a real server every kind of request at once, and watch its memory, threads and files.

Run with `python -m tests.mixed_load [SECONDS]`. It prints its counts, and fails on a wrong answer
or on growth.
"""

import json
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import get_args

import numpy as np
import psutil

from downslope.schemas.optimizers import METHODS
from downslope.schemas.plots import Kind
from tests.jobs.calls import ENDLESS, HOUSES, QUICK, ended, events, stepping, submit
from tests.servers import in_process, raw_post

CLIENTS = 4
ROUNDS = 10
REST = 6
"""A client rests this many times as long as it has waited, so that the machine stays usable."""
STALL_SECONDS = 0.3
ALLOWED_GROWTH = {"MB": 100, "threads": 8, "open files": 8, "processes": 1}
"""Over the second half, by when caches and pools are full."""

NUMBERS = np.random.default_rng(0).normal(size=(20_000, 6))
CSV = (
    "a,b,c,d,e,price\n" + "".join(",".join(map(str, row)) + "\n" for row in NUMBERS.tolist())
).encode()
ARRAYS = {"x": NUMBERS[:, 1:].tolist(), "y": NUMBERS[:, 0].tolist()}


def expect(response, status=200):
    assert response.status_code == status, f"{response.status_code} {response.text[:200]}"
    return response


def generated(chance, rows=500):
    return {
        "synthetic": {
            "rows": rows,
            "features": chance.choice([2, 4, 12]),
            "seed": chance.randrange(10**6),
        }
    }


def any_method(chance):
    method = chance.choice(list(METHODS))
    return {"method": method} | ({} if method == "normal_equation" else {"max_steps": 300})


def fit(client, chance):
    dataset = chance.choice([QUICK["dataset"], ARRAYS, generated(chance), generated(chance)])
    expect(client.post("/v1/fit", json={"dataset": dataset, "optimizer": any_method(chance)}))


def long_sgd(client, chance):
    optimizer = {"method": chance.choice(["sgd", "minibatch"]), "epochs": 4}
    expect(
        client.post("/v1/fit", json={"dataset": generated(chance, 100_000), "optimizer": optimizer})
    )


def compare(client, chance):
    optimizers = [any_method(chance) for _ in range(6)]
    expect(
        client.post("/v1/compare", json={"dataset": generated(chance), "optimizers": optimizers})
    )


def cost_grid(client, chance):
    expect(
        client.post(
            chance.choice(["/v1/analyze", "/v1/landscape"]), json={"dataset": generated(chance)}
        )
    )


def table(client, chance):
    file = chance.choice([CSV, HOUSES])
    sent = client.post(
        "/v1/datasets", **chance.choice([{"content": file}, {"files": {"file": file}}])
    )
    dataset = {"id": expect(sent, 201).json()["id"], "target": "price"}
    expect(client.post("/v1/fit", json={"dataset": dataset, "optimizer": any_method(chance)}))
    expect(client.delete(sent.headers["location"]), 204)


def plot(client, chance):
    kind = chance.choice(get_args(Kind))
    options = {"width": 400} | ({"frames": 4} if kind == "batch_surface" else {})
    expect(
        client.post(
            f"/v1/plots/{kind}",
            params=options,
            json=QUICK | {"optimizer": {"method": "sgd", "epochs": 5}},
        )
    )


def job(client, chance):
    request = stepping(500, seed=chance.randrange(10**6))
    location = submit(client, request)
    assert ended(client, location).get("result") == client.post("/v1/fit", json=request).json()
    expect(client.delete(location), 204)


def cancelled_job(client, chance):
    location = submit(client, ENDLESS)
    with client.stream("GET", f"{location}/events") as stream:
        next(events(stream))
    assert expect(client.post(f"{location}/cancel")).json()["status"] == "cancelled"
    expect(client.delete(location), 204)


def bad_request(client, chance):
    body = chance.choice(
        [b"{", b'{"dataset": {"x": [[1], []]}}', b'{"lr": 1}', json.dumps(ARRAYS).encode()[:-9]]
    )
    expect(client.post("/v1/fit", content=body, headers={"content-type": "application/json"}), 422)
    expect(client.post("/v1/datasets", content=b"\0" * 100), 422)


def leave_mid_fit(client, chance):
    optimizer = {"method": chance.choice(["sgd", "minibatch", "adam"]), "max_steps": 10**11}
    with raw_post(
        client, json.dumps({"dataset": generated(chance, 20_000), "optimizer": optimizer}).encode()
    ):
        time.sleep(chance.uniform(0, 0.2))


def leave_mid_body(client, chance):
    raw_post(
        client, CSV * 2, len(CSV) * 3, chance.choice(["/v1/datasets", "/v1/fit", "/v1/jobs"])
    ).close()


def stall_mid_body(client, chance):
    with raw_post(
        client, CSV, len(CSV) * 2, chance.choice(["/v1/datasets", "/v1/fit", "/v1/jobs"])
    ) as connection:
        assert b" 408 " in connection.recv(100)


def probe(client, chance):
    expect(client.get(chance.choice(["/healthz", "/readyz", "/metrics", "/"])))


ACTS = [fit] * 6 + [
    long_sgd,
    compare,
    cost_grid,
    table,
    plot,
    job,
    cancelled_job,
    bad_request,
    probe,
]
ACTS += [leave_mid_fit, leave_mid_body, stall_mid_body]


def keep_calling(client, seed, until):
    chance, counts = random.Random(seed), Counter()
    while (began := time.monotonic()) < until:
        act = chance.choice(ACTS)
        try:
            act(client, chance)
            counts[act.__name__] += 1
        except Exception as error:
            counts[f"WRONG {act.__name__}: {error!r:.300}"] += 1
        now = time.monotonic()
        time.sleep(max(0, min(REST * (now - began), until - now)))
    return counts


def usage(processes):
    total = Counter()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total.update(
                {"MB": process.memory_info().rss // 10**6, "threads": process.num_threads()}
            )
            total.update({"open files": process.num_fds(), "processes": 1})
    return total


def watch(server, seconds):
    """Return counts of what was done, and what the server's processes hold after each round."""
    api, counts, held = psutil.Process(server.process.pid), Counter(), []
    for number in range(ROUNDS):
        seeds, until = (
            range(number * CLIENTS, (number + 1) * CLIENTS),
            time.monotonic() + seconds / ROUNDS,
        )
        with ThreadPoolExecutor(CLIENTS) as pool:
            counts = sum(
                pool.map(keep_calling, [server.client] * CLIENTS, seeds, [until] * CLIENTS), counts
            )
        time.sleep(1)
        held.append({"API": usage([api]), "worker": usage(api.children(recursive=True))})
        print(
            counts.total(),
            "done;",
            {name: dict(used) for name, used in held[-1].items()},
            flush=True,
        )
    return counts, held


def main(seconds=600):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        with in_process(
            log=log, data_dir=folder, stall_seconds=STALL_SECONDS, cache_bytes=2**25
        ) as server:
            counts, held = watch(server, seconds)
            left = [
                path
                for path in Path(folder).rglob("*")
                if path.is_file() and "queue" not in path.parts
            ]
        log.seek(0)
        lines = log.read().splitlines()
    counts.update(f"replies {line.split()[-2]}" for line in lines if " INFO request_id=" in line)
    faults = [what for what in counts if what.startswith("WRONG")] + [
        f"left over: {path}" for path in left
    ]
    faults += [line for line in lines if "ERROR" in line]
    for name, last in held[-1].items():
        growth = last - held[ROUNDS // 2 - 1][name]
        faults += [
            f"{name} grew by {more} {what}"
            for what, more in growth.items()
            if more > ALLOWED_GROWTH[what]
        ]
    for what, count in sorted(counts.items()):
        print(f"{count:6} {what}")
    print("\n".join(faults) or "No faults.")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
