"""Jobs on PostgreSQL while two API replicas and two workers are killed at random.

Run with `python -m tests.jobs.soak [JOBS]`. It prints its counts, and fails unless every
accepted job is right.
"""

import random
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import httpx
import psutil

from tests.jobs.calls import stepping
from tests.jobs.fleet import Fleet
from tests.jobs.postgres import cluster

LONGEST_SECONDS = 1200
CLIENTS = 6
VICTIMS = ("API", "worker", "job process")


class Soak:
    def __init__(self, fleet):
        self.fleet, self.counts = fleet, Counter()
        self.members = {
            "API": [fleet.api(), fleet.api()],
            "worker": [fleet.worker(), fleet.worker()],
        }
        self.deadline, self.done = time.monotonic() + LONGEST_SECONDS, threading.Event()
        self._counting = threading.Lock()

    def count(self, what):
        with self._counting:
            self.counts[what] += 1

    def call(self, method, path, **arguments):
        """As a client should: on any replica, and again if the line drops."""
        while time.monotonic() < self.deadline:
            with suppress(httpx.TransportError):
                response = random.choice(self.members["API"]).client.request(
                    method, path, **arguments
                )
                if response.status_code != 503:
                    return response.raise_for_status().json()
            self.count("calls repeated")
            time.sleep(0.1)
        raise TimeoutError(f"the soak took more than {LONGEST_SECONDS} s")

    def one_job(self, number):
        request = stepping(random.Random(number).choice([100, 1000, 3000, 20_000]), seed=number)
        job = self.call("POST", "/v1/jobs", json=request, headers={"Idempotency-Key": str(number)})
        self.count("accepted")
        expected = self.call("POST", "/v1/fit", json=request)
        while not job["finished_at"]:
            job = self.call("GET", f"/v1/jobs/{job['id']}", headers={"Prefer": "wait=10"})
        self.count("right" if job.get("result") == expected else f"WRONG ({job['status']})")
        self.count(f"jobs with {job['attempts']} attempts")

    def kill_at_random(self, kind):
        """One replica and one worker at a time, so that the other of each can carry on."""
        chance = random.Random(kind)
        while not self.done.wait(chance.uniform(0.2, 3.0)):
            index = chance.randrange(2)
            victim = self.members["API" if kind == "API" else "worker"][index]
            if kind == "job process":
                for fit in victim.fits()[:1]:
                    with suppress(psutil.Error):
                        fit.kill()
                        self.count("kills of a job process")
                continue
            victim.family()
            chance.choice([victim.kill_all, victim.process.kill])()
            victim.process.wait()
            self.count(f"kills of {'an API' if kind == 'API' else 'a worker'}")
            self.members[kind][index] = (
                self.fleet.api() if kind == "API" else self.fleet.worker()
            ).ready()

    def run(self, jobs):
        for member in self.fleet.members:
            member.ready()
        with ThreadPoolExecutor(CLIENTS + len(VICTIMS)) as pool:
            killers = pool.map(self.kill_at_random, VICTIMS)
            try:
                list(pool.map(self.one_job, range(jobs)))
            finally:
                self.done.set()
            list(killers)
        self.counts["results on disk"] = len(
            {path.name[:32] for path in self.fleet.folder.glob("data/jobs/*.result")}
        )


def main(jobs=500):
    began = time.monotonic()
    with cluster() as postgres, tempfile.TemporaryDirectory() as folder:
        settings = {"embedded_worker": False, "job_concurrency": 2, "job_lease_seconds": 10}
        with closing(Fleet(Path(folder), database_url=postgres.new_url(), **settings)) as fleet:
            soak = Soak(fleet)
            soak.run(jobs)
            soak.counts["errors in the logs"] = fleet.logs().count("ERROR")
    for what, count in sorted(soak.counts.items()):
        print(f"{count:6} {what}")
    print(f"in {time.monotonic() - began:.0f} s")
    return soak.counts["right"] != jobs or soak.counts["results on disk"] != jobs


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
