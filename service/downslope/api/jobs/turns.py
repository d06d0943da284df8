"""Whose job runs next. API keys take turns in the queue, and a key that holds more than its part gives a slot up."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from downslope.api.jobs.records import BEAT_SECONDS, Record

#: With more busy keys than slots, how long a job runs before it gives way to one that has had a turn already.
TURN_SECONDS = 60


class Place(NamedTuple):
    """A job that has not ended. The line is a list of these, in the order in which DBOS starts them."""

    id: str
    owner: str | None
    running: bool
    priority: int
    attempts: int


def next_priority(line: Sequence[Place], owner: str | None) -> int:
    """A priority is a round, in which each key has one job. A new job joins the first round that lacks its key."""
    present = next(
        (place.priority for place in line if not place.running), line[-1].priority if line else 1
    )
    return max(1, present, *(place.priority + 1 for place in line if place.owner == owner))


class Swap(NamedTuple):
    waiting: Place
    running: Record
    front: int
    """A priority that puts the waiting job before all others."""
    slots: int
    """How many the running job's key holds."""
    rounds: int
    """How far that key must move back, to stand behind the other."""


def due_swap(line: Sequence[Place], running: Callable[[], list[Record]]) -> Swap | None:
    slots = Counter(place.owner for place in line if place.running)
    firsts: dict[str | None, Place] = {}
    for place in line:
        if not place.running:
            firsts.setdefault(place.owner, place)
    waiting = min(
        firsts.values(), key=lambda place: (slots[place.owner], place.attempts > 0), default=None
    )
    if waiting is None or not slots:
        return None
    ((richest, most),) = slots.most_common(1)
    if (
        most >= slots[waiting.owner] + 2
    ):  # Its oldest job goes on, so it loses little with its newest.
        candidates = sorted(
            (job for job in running() if job.owner == richest), key=lambda job: job.position
        )[::-1]
    elif not slots[
        waiting.owner
    ]:  # A key's only job must have got somewhere, or it might never end.
        beats = TURN_SECONDS / BEAT_SECONDS if waiting.attempts else 0
        ripe = [
            (job.beat.count, job)
            for job in running()
            if job.beat and job.beat.saved and job.beat.count >= beats
        ]
        candidates = [job for _, job in sorted(ripe, key=lambda pair: -pair[0])]
    else:
        return None
    for job in candidates[:1]:
        first = min((place.priority for place in line if place.owner == job.owner), default=0)
        last = max(place.priority for place in line if place.owner == waiting.owner)
        return Swap(
            waiting, job, next(iter(firsts.values())).priority - 1, most, max(0, last + 1 - first)
        )
    return None
