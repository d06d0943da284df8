"""One worker's attempt at one job: the body of the workflow's only step."""

import itertools
import logging
import time
from collections.abc import Callable

from downslope.api import metrics
from downslope.api.jobs import child
from downslope.api.jobs.records import BEAT_SECONDS, Beat, Ending, Failure, Record
from downslope.errors import UnavailableError
from downslope.settings import Settings

logger = logging.getLogger("downslope")


def attempt(record: Record, settings: Settings, publish: Callable[[Beat], None]) -> Ending | None:
    """None if the job should be tried again.

    DBOS's own retries of a step would begin anew after each lost worker. So a try is a trip through the queue, which
    counts them all. `publish` raises once the job is no longer this worker's, and that ends the child.
    """
    tries, limit = record.attempts - record.ticket.handed_back, settings.job_attempts
    if tries > limit:
        return _given_up(limit, "its worker was lost")
    beats, changes, shown = itertools.count(1), 0, None
    try:
        with child.started(settings, record.ticket, record.attempts) as running:
            while (report := running.listen(BEAT_SECONDS)).ending is None:
                if report.progress is not None and report.progress != shown:
                    changes, shown = changes + 1, report.progress
                publish(Beat(record.attempts, next(beats), changes, shown, report.saved))
    except child.CrashError as crash:
        logger.warning("job=%s try %d of %d: its process %s", record.id[:8], tries, limit, crash)
        return _given_up(limit, f"its process {crash}", crash.remedy) if tries == limit else None
    if report.solved is not None:
        metrics.count_solved(report.solved, "job")
    failure = report.ending.failure
    return (
        None
        if failure and failure.status == UnavailableError.status and tries < limit
        else report.ending
    )


def _given_up(limit: int, cause: str, remedy: str = child.MEMORY_REMEDY) -> Ending:
    detail = f"The job was cut short in each of {limit} tries. In the last, {cause}. {remedy}"
    return Ending(time.time_ns(), failure=Failure(500, detail, code="job_crashed"))
