"""Jobs, on SQLite."""

import statistics
import time

import orjson
import psutil

from benchmarks.harness import Row
from tests.jobs.calls import ANN, BOB, ENDLESS, KEYS, submit, under_way
from tests.servers import in_process, wait_until

SMALL = {
    "dataset": {"synthetic": {"rows": 100}},
    "optimizer": {"learning_rate": 0.1, "max_steps": 100},
}
IDLE_SECONDS = 10


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def family(service):
    leader = psutil.Process(service.process.pid)
    return [leader, *leader.children(recursive=True)]


def run(bench):
    client, expected = bench.service.client, orjson.loads(bench.post("/v1/fit", SMALL))

    def small_job():
        job = client.post("/v1/jobs", json=SMALL, headers={"Prefer": "wait=60"}).json()
        assert job["result"] == expected

    median = statistics.median([seconds(small_job) for _ in range(42)][1:])
    yield Row("A small job, from submission to result (median)", median, "Budget", 0.15, 1)

    time.sleep(1)
    processes = family(bench.service)
    before = sum(sum(process.cpu_times()[:2]) for process in processes)
    time.sleep(IDLE_SECONDS)
    used = sum(sum(process.cpu_times()[:2]) for process in processes) - before
    yield Row(
        "The idle API and worker together", 100 * used / IDLE_SECONDS, "Budget", 5, 1, "% of a core"
    )

    under_way(client, location := submit(client, ENDLESS))
    (fit,) = set(family(bench.service)) - set(processes)
    freed = seconds(
        lambda: (client.post(f"{location}/cancel"), wait_until(lambda: not fit.is_running()))
    )
    yield Row("From a cancel to the end of the job's process", freed, "Budget", 1, 1)

    with in_process(data_dir=bench.scratch / "plain", embedded_worker=False) as plain:
        pairs = [
            [
                seconds(lambda one=one: one.post("/v1/fit", json=SMALL))
                for one in (client, plain.client)
            ]
            for _ in range(1000)
        ]
    beside, alone = map(statistics.median, zip(*pairs, strict=True))
    yield Row(
        "A small direct fit beside an idle worker (median)", beside, "With no worker", alone, 0.95
    )

    with in_process(data_dir=bench.scratch / "keys", api_keys=KEYS, drain_seconds=0) as shared:
        yield Row(
            "A key's first job starts while another floods the queue",
            first_start(shared.client),
            "Budget",
            5,
            1,
        )


def first_start(client):
    while client.post("/v1/jobs", json=ENDLESS, headers=ANN).is_success:
        pass
    client.headers.update(BOB)
    return seconds(lambda: under_way(client, submit(client, ENDLESS)))
