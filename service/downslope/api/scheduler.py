"""How the requests of one process share its cores and its memory.

A request holds an admission from its first byte to the last of its reply. It computes only during a turn, of which
there are `concurrency`. For memory or a shared lock, or because it has had its share, it gives up its turn and queues.
A free turn goes to the API key that has the fewest, and there to the request that has computed least. So nobody has
to guess what a request will cost: short ones pass long ones because they are done first.
"""

from __future__ import annotations

import asyncio
import math
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TypeVar

from downslope.control import CancelledError, Control, using
from downslope.errors import DownslopeError, InvalidInputError, UnavailableError
from downslope.settings import MIB, Settings

T = TypeVar("T")

CORES = os.cpu_count() or 1
TURN_SECONDS = 0.05
"""A request gives way after this long."""
PAUSE_SECONDS = 0.001
"""Even if it gets its turn straight back, so that the event loop is sure of the interpreter lock."""
FIRST_ROUND_SECONDS, GROWTH = 0.0125, 4
"""Its first round ends when it has computed this long, and each further one at `GROWTH` times as much."""
SLOWED = 10
"""One that only waits in its turn, as for a process or the compiler, takes this much longer over a round."""
LONG_ROUND = 3
"""From this round on, a request counts as long."""
ASIDE_SECONDS = 0.25
RECHECK_SECONDS = 0.5
"""A lock may have been freed by another app in this process, and `ASIDE_SECONDS` may be over, without a word."""

PLACE_BYTES, THREAD_BYTES, WORKING_BYTES = 2**18, 4 * MIB, 64 * MIB
"""What a request holds unasked: once admitted, once it has started, and once it is long enough to fill its buffers."""
SMALL_BYTES = 16 * MIB

WAITING_CREDIT, OVERTIME = 0.3, 0.7
"""Shares of the time limit: how far waiting can move the end of runs, and when all work is stopped after it."""


def _busy() -> UnavailableError:
    return UnavailableError(
        "The service is busy with other requests. Try again after Retry-After seconds."
    )


class Scheduler:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.mutex = threading.RLock()
        self.held: Counter[str | None] = Counter()
        """Bytes, by owner."""
        self.running: set[Admission] = set()
        self.queued: dict[Admission, Future[None]] = {}
        self._last_turn: dict[str | None, float] = {}

    def admit(self, owner: str | None, could_be_job: bool = False) -> Admission:
        """Refuses at once if the owner's queue is already so slow that this request would wait in vain."""
        admission = Admission(self, owner, could_be_job)
        with self.mutex:
            oldest = next(
                (other for other in self.queued if other.owner == owner and not other.thread), None
            )
            if oldest and time.monotonic() - oldest.since > oldest.patience / 2:
                raise _busy()
            admission.take(PLACE_BYTES)
        return admission

    def has_room(self, admission: Admission, nbytes: int, held: Counter[str | None]) -> bool:
        """A request leaves free as much as its owner's others hold, up to a margin that the next to come will need."""
        budget, others = self.settings.memory_budget_bytes, held[admission.owner] - admission.held
        large_margin = 1 / 2 if len(self.settings.api_keys) > 1 else 1 / 8
        margin = 1 / 32 if admission.held + nbytes <= SMALL_BYTES else large_margin
        return not nbytes or budget - held.total() - nbytes >= min(others, margin * budget)

    def dispatch(self) -> None:
        """Hand out the free turns. The caller holds the mutex."""
        while self.queued and len(self.running) < self.settings.concurrency:
            turns, now = Counter(admission.owner for admission in self.running), time.monotonic()
            ranked = sorted(
                self.queued,
                key=lambda admission: (
                    turns[admission.owner],
                    self._last_turn.get(admission.owner, 0),
                    admission.rank(now),
                ),
            )
            chosen = next(filter(self._can_go, ranked), None)
            if chosen is None:
                break
            self._last_turn[chosen.owner] = now
            self.running.add(chosen)
            chosen.hold(chosen.held + chosen.wanted_bytes)
            self.queued.pop(chosen).set_result(None)

    def _can_go(self, admission: Admission) -> bool:
        """If so, it has the lock that it wants."""
        lock = admission.wanted_lock
        if admission.rounds and self._long_ones_wait():
            return False
        return self.has_room(admission, admission.wanted_bytes, self.held) and (
            lock is None or lock.acquire(blocking=False)
        )

    def _long_ones_wait(self) -> bool:
        """Here, those past their first round. More of them than cores would finish no sooner. And a loop of tiny numpy
        calls starves other threads of the interpreter lock, so they stand aside for a lone newcomer."""
        first = [each for each in self.running if not each.rounds]
        lone = len(first) == 1 and time.monotonic() - first[0].since < ASIDE_SECONDS
        return lone or len(self.running) - len(first) >= CORES

    def break_deadlock(self) -> None:
        """If those who wait for memory hold what each other needs, the last of them to have asked is refused."""
        needy = [admission for admission in self.queued if admission.wanted_bytes]
        if not (started := [admission for admission in needy if admission.thread]):
            return
        locks, stuck = (
            {admission.lock for admission in started if admission.lock},
            Counter[str | None](),
        )
        for admission in self.queued:
            stuck[admission.owner] += (
                admission.held if admission.wanted_bytes or admission.wanted_lock in locks else 0
            )
        if not any(self.has_room(admission, admission.wanted_bytes, stuck) for admission in needy):
            started[-1].stop(_busy())


class Admission(Control):
    """The control of one request. The stages only ever see `CancelledError`; the user is told the `refusal`."""

    def __init__(self, scheduler: Scheduler, owner: str | None, could_be_job: bool) -> None:
        super().__init__()
        self._scheduler, self.owner, self._could_be_job = scheduler, owner, could_be_job
        self.refusal: Exception | None = None
        self.thread: int | None = None
        self.held = self.wanted_bytes = self.rounds = 0
        self.lock: threading.Lock | None = None
        self.wanted_lock: threading.Lock | None = None
        self.arrived = self.since = time.monotonic()
        """`since` is the start of its present turn or wait."""
        self._cutoff = self._limit = self.patience = math.inf
        self._computed = self._credit = self._first_cpu = 0.0

    def rank(self, now: float) -> tuple[int, float]:
        """Within a round the oldest goes first, so that under overload some finish, and not all nearly do."""
        urgent = self.lock is not None or now >= self.deadline
        return min(self.rounds, LONG_ROUND) if urgent else self.rounds, self.arrived

    # On the event loop.

    def take(self, nbytes: int) -> None:
        """As `reserve`, for one who cannot wait."""
        with self._scheduler.mutex:
            if not self._scheduler.has_room(self, nbytes, self._scheduler.held):
                raise self._too_much(nbytes) or _busy()
            self.hold(self.held + nbytes)

    async def queue(self, limit: float) -> None:
        """Start the clock, and wait for the first turn, which takes no thread."""
        scale, self.arrived = (
            max(limit, 1.0),
            time.monotonic(),
        )  # However low the limit, a reply takes time to make.
        self._limit, self._credit = limit, WAITING_CREDIT * scale
        self.deadline, self._cutoff = self.arrived + limit, self.arrived + limit + OVERTIME * scale
        self.patience = min(scale, self._scheduler.settings.max_wait_seconds)
        turn = self._ask(THREAD_BYTES, None)
        if not turn.done():
            await asyncio.wait([asyncio.wrap_future(turn)], timeout=self.patience)
        self._resume(turn, excused=True)

    def stop(self, refusal: Exception) -> None:
        with self._scheduler.mutex:
            self.refusal, self.cancelled = self.refusal or refusal, True
            if turn := self._scheduler.queued.pop(self, None):
                self.wanted_lock = None
                turn.set_result(None)

    def close(self, keeping: int = 0) -> None:
        """The work is over. It may keep some bytes, for its reply."""
        with self._scheduler.mutex:
            self.stop(CancelledError())
            self.hold(keeping)
            self._end_turn()
            self._scheduler.break_deadlock()

    def hold(self, nbytes: int) -> None:
        self._scheduler.held[self.owner] += nbytes - self.held
        self.held = nbytes

    # On its own thread.

    def work(self, task: Callable[[], T]) -> T:
        self.thread, self._first_cpu = threading.get_ident(), time.thread_time()
        try:
            with using(self):
                return task()
        finally:
            self._end_turn()

    def check(self, ahead: float = 0.0) -> None:
        now = time.monotonic()
        if now + ahead >= self._cutoff:
            self.stop(self._too_slow(ahead))
        super().check()
        if self._on_own_thread() and self._has_used(FIRST_ROUND_SECONDS * GROWTH**self.rounds, now):
            self.rounds += 1
            if (
                self.rounds == LONG_ROUND
            ):  # What is nearly as large as the budget has counted its buffers.
                self.reserve(
                    min(
                        WORKING_BYTES,
                        (self._scheduler.settings.memory_budget_bytes - self.held) // 2,
                    )
                )
            self._wait(0, None)
        elif now - self.since > TURN_SECONDS and self._on_own_thread():
            time.sleep(PAUSE_SECONDS)
            self._wait(0, None)

    def reserve(self, nbytes: int) -> None:
        super().check()
        with self._scheduler.mutex:
            if self._scheduler.has_room(self, nbytes, self._scheduler.held):
                self.hold(self.held + nbytes)
                return
        if (refusal := self._too_much(nbytes)) or not self._on_own_thread():
            self.stop(refusal or _busy())
        self._wait(nbytes, None)

    @contextmanager
    def holding(self, lock: threading.Lock) -> Iterator[None]:
        try:
            if not lock.acquire(blocking=False):
                self._wait(0, lock)
            self.lock = lock
            yield
        finally:
            with self._scheduler.mutex:
                if lock in (self.lock, self.wanted_lock):
                    self.lock = self.wanted_lock = None
                    lock.release()
                    self._scheduler.dispatch()

    def extend(self, seconds: float) -> None:
        super().extend(seconds)
        self._cutoff += seconds

    def _has_used(self, seconds: float, now: float) -> bool:
        """By its thread's own clock, or a small request that was kept from the interpreter lock would pass for long."""
        held = self._computed + now - self.since
        return held > seconds and (
            time.thread_time() - self._first_cpu > seconds or held > SLOWED * seconds
        )

    def _on_own_thread(self) -> bool:
        """The threads that work ahead for a request share its turn, and cannot give it up."""
        return threading.get_ident() == self.thread

    def _wait(self, nbytes: int, lock: threading.Lock | None) -> None:
        super().check()
        self._computed += time.monotonic() - self.since
        turn, blocked = self._ask(nbytes, lock), bool(nbytes or lock)
        until = min(self._cutoff, self.since + self.patience if blocked else math.inf)
        while time.monotonic() + RECHECK_SECONDS < until and wait([turn], RECHECK_SECONDS).not_done:
            with self._scheduler.mutex:
                self._scheduler.dispatch()
        wait([turn], until - time.monotonic())
        self._resume(turn, excused=blocked)

    def _ask(self, nbytes: int, lock: threading.Lock | None) -> Future[None]:
        turn: Future[None] = Future()
        with self._scheduler.mutex:
            super().check()
            self.wanted_bytes, self.wanted_lock, self.since = nbytes, lock, time.monotonic()
            self._scheduler.queued[self] = turn
            self._end_turn()
            if nbytes or lock:
                self._scheduler.break_deadlock()
        return turn

    def _resume(self, turn: Future[None], excused: bool) -> None:
        with self._scheduler.mutex:
            if not turn.done():
                self.stop(_busy())
        super().check()
        now = time.monotonic()
        credit = min(now - self.since, self._credit) if excused else 0
        self.deadline, self._credit, self.since = self.deadline + credit, self._credit - credit, now
        self.wanted_bytes, self.wanted_lock = 0, None

    def _end_turn(self) -> None:
        with self._scheduler.mutex:
            self._scheduler.running.discard(self)
            self._scheduler.dispatch()

    def _too_slow(self, ahead: float) -> DownslopeError:
        if self._computed + time.monotonic() - self.since + ahead < self._limit:
            return _busy()
        reason = f"This is more work than fits in the time limit of {self._limit:.3g} s."
        return self._refuse(reason, "time_limit", "DOWNSLOPE_TIME_LIMIT")

    def _too_much(self, nbytes: int) -> DownslopeError | None:
        needed, budget = self.held + nbytes, self._scheduler.settings.memory_budget_bytes
        reason = f"This needs at least {needed / MIB:,.0f} MiB of memory, and the budget is {budget / MIB:,.0f} MiB."
        return (
            self._refuse(reason, "memory_limit", "DOWNSLOPE_MEMORY_BUDGET_BYTES")
            if needed > budget
            else None
        )

    def _refuse(self, reason: str, code: str, setting: str) -> DownslopeError:
        if self._could_be_job:
            remedy = "Post the same request to /v1/jobs."
            return InvalidInputError(reason, code=code, remedy=remedy, fix={"endpoint": "/v1/jobs"})
        return InvalidInputError(reason, code=code, remedy=f"Ask for less, or raise {setting}.")
