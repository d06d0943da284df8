"""One worker's attempt at one job: the body of the workflow's only step."""

import itertools
import logging
import time
from collections.abc import Callable

from downslope import metrics
from downslope.errors import UnavailableError
from downslope.jobs import child
from downslope.jobs.records import Beat, Ending, Failure, Record
from downslope.settings import Settings
from downslope.solvers.control import Progress

logger = logging.getLogger("downslope")

BEAT_SECONDS = 0.25


def attempt(record: Record, settings: Settings, publish: Callable[[Beat], None]) -> Ending:
    """`publish` raises once the job is cancelled, deleted or given to another worker, and that ends the child."""
    limit = settings.job_attempts
    if record.attempts - record.ticket.handed_back > limit:
        return _given_up(f"The worker was lost in each of {limit} attempts at this job.")
    beats, changes, shown = itertools.count(1), 0, None

    def beat(progress: Progress | None) -> None:
        nonlocal changes, shown
        if progress is not None and progress != shown:
            changes, shown = changes + 1, progress
        publish(Beat(record.attempts, next(beats), changes, shown))

    for tries in range(1, limit + 1):
        try:
            with child.started(settings, record.ticket, record.attempts) as running:
                while (report := running.listen(BEAT_SECONDS)).ending is None:
                    beat(report.progress)
        except child.CrashError as crash:
            logger.warning("job=%s try %d of %d: its process %s", record.id[:8], tries, limit, crash)
            ending = _given_up(f"The job's process crashed in each of {limit} tries. In the last, it {crash}.")
        else:
            ending = report.ending
            if report.solved is not None:
                metrics.count_solved(report.solved, "job")
            if ending.failure is None or ending.failure.status != UnavailableError.status:
                break
        beat(None)
        time.sleep(BEAT_SECONDS)
    return ending


def _given_up(cause: str) -> Ending:
    remedy = "The usual cause is a lack of memory: use fewer rows or features, or lower DOWNSLOPE_JOB_CONCURRENCY."
    return Ending(time.time_ns(), failure=Failure(500, f"{cause} {remedy}"))
