"""Prometheus metrics.

Processes that share the folder `PROMETHEUS_MULTIPROC_DIR` count together, in files there.
`downslope serve` arranges that. A failure to write those files never fails a request.
"""

import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from http import HTTPMethod
from pathlib import Path
from typing import Literal

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, values
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from downslope.fitting.context import Solved

_FOLDER = os.environ.get("PROMETHEUS_MULTIPROC_DIR", "")


@cache
def _marker(pid: int) -> Path:
    """Create an empty folder with a unique name, which stands for the process with this id."""
    Path(_FOLDER).mkdir(0o700, parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(dir=_FOLDER))


def _process_name() -> str:
    """Return the name of this process's files, which changes if a cleaner has removed them."""
    if not _marker(os.getpid()).exists():
        _marker.cache_clear()
    return _marker(os.getpid()).name


if _FOLDER:
    values.ValueClass = values.MultiProcessValue(_process_name)  # type: ignore[no-untyped-call]

registry = CollectorRegistry()
_SHORT_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5)
_BUCKETS = (*_SHORT_BUCKETS, 1, 2.5, 5, 10, 30, 120, 600, 3600)
_counter = partial(Counter, registry=registry)
_histogram = partial(Histogram, registry=registry, buckets=_BUCKETS)

_requests = _counter("downslope_requests", "HTTP requests.", ["method", "route", "status"])
_request_seconds = _histogram("downslope_request_seconds", "Time to answer a request.", ["route"])
_fits = _counter("downslope_fits", "Runs of an optimizer.", ["method", "stop_reason", "via"])
_solve_seconds = _histogram(
    "downslope_solve_seconds", "Time to solve a fit or a comparison.", ["via"]
)


def count_request(method: str, route: str, status: int, seconds: float) -> None:
    if method not in HTTPMethod.__members__:  # A client must not be able to invent labels.
        method = "other"
    with suppress(OSError):
        _requests.labels(method, route, status).inc()
        _request_seconds.labels(route).observe(seconds)


def count_solved(solved: Solved, via: Literal["direct", "job"]) -> None:
    with suppress(OSError):
        _solve_seconds.labels(via).observe(solved.seconds)
        for method, stop_reason in solved.runs:
            _fits.labels(method, stop_reason, via).inc()


@dataclass
class Scrape:
    """A Prometheus collector of all the metrics, for one request to `/metrics`."""

    depth: Mapping[str, int] | None
    """The numbers of "queued" and "running" jobs, or None while the database is down."""

    def collect(self) -> Iterable[Metric]:
        if _FOLDER:
            with suppress(OSError, ValueError):  # The folder may be gone until the next count.
                yield from MultiProcessCollector(None).collect()  # type: ignore[no-untyped-call]
        else:
            yield from registry.collect()
        gauge = GaugeMetricFamily
        yield gauge("downslope_database_up", "Whether the job database answers.", bool(self.depth))
        if jobs := self.depth:
            yield gauge("downslope_queue_depth", "Jobs that wait for a worker.", jobs["queued"])
            yield gauge("downslope_jobs_running", "Jobs that a worker has taken.", jobs["running"])
