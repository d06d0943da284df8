"""A worker's chores: finding workers that are lost, and removing what is no longer wanted."""

import time
from collections.abc import Hashable

from downslope.api.jobs.queue import Queue
from downslope.api.store.jobs import JobStore

STRANDED_SECONDS = 3600
EXPIRED_AT_ONCE = 200


class Leases:
    """Finds lost workers by how long their jobs' heartbeats have stood still.

    It times them on its own clock, so the clocks of different machines are never compared.
    """

    def __init__(self, queue: Queue, lease_seconds: float) -> None:
        self._queue = queue
        self._lease_seconds = lease_seconds
        self._first_seen: dict[Hashable, float] = {}

    def lost_workers(self) -> list[str]:
        """Return the workers with a job whose heartbeat has not changed for a whole lease."""
        # No heartbeat can change while the database is down. So if the query below raises, all
        # that was seen must have been forgotten.
        before = self._first_seen
        self._first_seen = {}
        lost = set()
        for job in self._queue.running():
            now = time.monotonic()
            state = (job.id, job.attempts, job.heartbeat)
            self._first_seen[state] = before.get(state, now)
            if job.worker and now - self._first_seen[state] > self._lease_seconds:
                lost.add(job.worker)
        return sorted(lost)


def remove_expired(queue: Queue, retention_seconds: float) -> None:
    """Delete jobs that ended longer ago than the retention period."""
    before = max(0, time.time_ns() - int(retention_seconds * 1e9))
    for record in queue.finished_before(before, EXPIRED_AT_ONCE):
        if record.ending and record.ending.finished_ns <= before:
            queue.delete(record)


def remove_stranded(queue: Queue, store: JobStore) -> None:
    """Delete the files of old submissions that reached the disk but never the queue.

    Files that were marked as accepted are not looked at, so the wrong database cannot harm them.
    """
    for id, stem in store.stranded(STRANDED_SECONDS):
        queue.settle_files(id, stem)
