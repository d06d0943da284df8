"""A worker's chores: finding lost workers, seeing that keys take turns, and removing what has expired."""

import logging
import time
from collections.abc import Hashable

from downslope.api.jobs.queue import Queue
from downslope.api.jobs.turns import due_swap
from downslope.api.store.jobs import JobStore

logger = logging.getLogger("downslope")

STRANDED_SECONDS = 3600
EXPIRED_AT_ONCE = 200


class Watch:
    """Compares beats with what it saw before, so the clocks of different machines never meet."""

    def __init__(self, queue: Queue, lease_seconds: float) -> None:
        self._queue, self._lease = queue, lease_seconds
        self._first_seen: dict[Hashable, float] = {}

    def lost_workers(self) -> list[str]:
        """Those with a job whose beat has stood still for the whole lease."""
        # If the database is down, nobody can beat. So a failure here forgets all that was seen.
        before, self._first_seen = self._first_seen, {}
        states = {(job.id, job.attempts, job.beat): job.worker for job in self._queue.running()}
        now = time.monotonic()
        self._first_seen = {state: before.get(state, now) for state in states}
        lost = {
            worker
            for state, worker in states.items()
            if now - self._first_seen[state] > self._lease
        }
        return sorted(filter(None, lost))


class Umpire:
    """Acts only on what it has seen twice, since a slot may be coming free anyway, or another worker have acted."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._seen: Hashable = None

    def look(self) -> None:
        swap = due_swap(self._queue.line(), self._queue.running)
        before, self._seen = self._seen, swap and (swap.waiting.id, swap.running.owner, swap.slots)
        if swap and before == self._seen:
            logger.info(
                "job=%s gives way to job=%s of another key",
                swap.running.id[:8],
                swap.waiting.id[:8],
            )
            self._queue.swap(swap)
            self._seen = None


def remove_expired(queue: Queue, retention_seconds: float) -> None:
    before = max(0, time.time_ns() - int(retention_seconds * 1e9))
    for record in queue.finished_before(before, EXPIRED_AT_ONCE):
        if record.ending is not None and record.ending.finished_ns <= before:
            queue.delete(record)


def remove_stranded(queue: Queue, store: JobStore) -> None:
    """Requests that reached the disk and never the queue. A job's files are safe even from the wrong database."""
    for id, stem in store.stranded(STRANDED_SECONDS):
        record = queue.find(id)
        if record is not None and record.ticket.stem == stem:
            store.settle(stem)
        else:
            store.delete(stem)
