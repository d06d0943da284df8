"""Prometheus metrics. Processes that share `PROMETHEUS_MULTIPROC_DIR` count together, as `downslope serve` arranges."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest, values
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from downslope.context import Solved

_BUCKETS = (
    0.001,
    0.0025,
    0.005,
    0.01,
    0.025,
    0.05,
    0.1,
    0.25,
    0.5,
    1,
    2.5,
    5,
    10,
    30,
    120,
    600,
    3600,
)
_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"))

_FOLDER = os.environ.get("PROMETHEUS_MULTIPROC_DIR")


@cache
def _marker(pid: int) -> Path:
    Path(_FOLDER or "").mkdir(0o700, parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(dir=_FOLDER))


def _process_name() -> str:
    """Names this process's files. If a cleaner has removed them it changes, and the counts begin again in new ones."""
    if not _marker(os.getpid()).exists():
        _marker.cache_clear()
    return _marker(os.getpid()).name


if _FOLDER:
    values.ValueClass = values.MultiProcessValue(_process_name)  # type: ignore[no-untyped-call]

registry = CollectorRegistry()
_requests = Counter(
    "downslope_requests", "HTTP requests.", ["method", "route", "status"], registry=registry
)
_request_seconds = Histogram(
    "downslope_request_seconds",
    "Time to answer a request.",
    ["route"],
    registry=registry,
    buckets=_BUCKETS,
)
_fits = Counter(
    "downslope_fits", "Runs of an optimizer.", ["method", "stop_reason", "via"], registry=registry
)
_solve_seconds = Histogram(
    "downslope_solve_seconds",
    "Time to solve a fit or a comparison.",
    ["via"],
    registry=registry,
    buckets=_BUCKETS,
)


def count_request(method: str, route: str, status: int, seconds: float) -> None:
    with suppress(OSError):  # Nothing may fail for want of a count.
        counter, histogram = _request_series(
            method if method in _METHODS else "other", route, status
        )
        counter.inc()
        histogram.observe(seconds)


@cache
def _request_series(method: str, route: str, status: int) -> tuple[Counter, Histogram]:
    return _requests.labels(method, route, status), _request_seconds.labels(route)


def count_solved(solved: Solved, via: Literal["direct", "job"]) -> None:
    with suppress(OSError):
        _solve_seconds.labels(via).observe(solved.seconds)
        for method, stop_reason in solved.runs:
            _fits.labels(method, stop_reason, via).inc()


@dataclass(frozen=True)
class _Scrape:
    depth: Mapping[str, int] | None

    def collect(self) -> Iterable[Metric]:
        with suppress(OSError, ValueError):  # The folder is gone until something is counted again.
            yield from (MultiProcessCollector(None) if _FOLDER else registry).collect()  # type: ignore[no-untyped-call]
        yield GaugeMetricFamily(
            "downslope_database_up", "Whether the job database answers.", self.depth is not None
        )
        if self.depth is not None:
            yield GaugeMetricFamily(
                "downslope_queue_depth", "Jobs that wait for a worker.", self.depth["queued"]
            )
            yield GaugeMetricFamily(
                "downslope_jobs_running", "Jobs that a worker has taken.", self.depth["running"]
            )


def exposition(depth: Mapping[str, int] | None) -> bytes:
    """`depth` counts the queued and the running jobs, and is None while the database is down."""
    return generate_latest(_Scrape(depth))
