"""One request's side of the scheduler: its turns, its memory and its time limit.

The words *turn* and *round* are explained in `scheduler`. The life of a request is:

1. `Scheduler.admit` makes its admission, and `reserve_now` counts its body as that arrives.
2. `queue` waits for the first turn, on the event loop.
3. `work` runs the library on a thread. The library calls `check`, `reserve` and `holding` through
   `downslope.control`, and each of those may give up the turn and wait for another.
4. `close` frees the turn and the memory.
"""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from downslope.control import CancelledError, Control, using
from downslope.errors import DownslopeError, InvalidInputError, UnavailableError
from downslope.settings import MIB

if TYPE_CHECKING:
    from downslope.api.scheduler import Scheduler

T = TypeVar("T")

TURN_SECONDS = 0.05
PAUSE_SECONDS = 0.001
"""The sleep at the end of a turn, which lets the event loop have the interpreter lock."""
RECHECK_SECONDS = 0.5
"""How often a waiting request asks again. The scheduler is not told when another app in this
process frees a lock, nor when the time to stand aside for a new request is over."""

FIRST_ROUND_SECONDS = 0.0125
"""The first round ends after this much computing, and each later one after four times as much."""
IDLE_FACTOR = 10
"""A request that uses its turns to wait, as for the compiler, takes this much longer per round."""
LONG_ROUND = 3
"""From this round on, which begins after 0.2 s, a request counts as long."""

THREAD_BYTES = 4 * MIB
"""What a request is taken to need for its thread."""
BUFFER_BYTES = 64 * MIB
"""What a long request is taken to need for the buffers that the library does not count."""

WAITING_CREDIT = 0.3
"""Waiting moves a request's deadline by up to this fraction of the time limit."""
OVERTIME = 0.7
"""Work that goes on past the time limit is stopped after this further fraction of it."""


def busy() -> UnavailableError:
    return UnavailableError(
        "The service is busy with other requests. Try again after Retry-After seconds."
    )


class Admission(Control):
    """The `Control` of one request, from its first byte to the last of its reply.

    Once it is stopped, the library only ever sees `CancelledError`. The client gets `refusal`.
    """

    def __init__(self, scheduler: "Scheduler", owner: str | None, could_be_job: bool) -> None:
        super().__init__()
        self._scheduler = scheduler
        self._budget = scheduler.settings.memory_budget_bytes
        self._could_be_job = could_be_job
        self.owner = owner
        self.refusal: Exception | None = None
        self.thread: int | None = None
        """The id of the request's thread, once it has started."""

        # What it holds, and what it waits for while it is queued.
        self.held = self.wanted_bytes = 0
        self.lock: threading.Lock | None = None
        self.wanted_lock: threading.Lock | None = None

        self.rounds = 0
        """The number of rounds that it has completed."""
        self.since = time.monotonic()
        """When its present turn or wait began."""
        self.longest_wait = math.inf
        """How long it waits for its first turn, for memory or for a lock."""
        self._cutoff = math.inf
        """When it is stopped. This is later than `deadline`, at which runs end with a result."""
        self._past_turn_seconds = 0.0

    def rank(self, now: float, by_waiting: bool) -> tuple[float, float]:
        """Return a key by which one owner's requests are sorted for a turn, lowest first.

        The lowest round goes first, and within it the oldest request, so that under overload some
        requests finish, rather than all of them nearly. With `by_waiting`, the request goes first
        that has waited longest for each round that it has begun.
        """
        if by_waiting:
            waited = now - self._queued_at - self._past_turn_seconds
            return -waited / (self.rounds + 1), self._queued_at
        if self.lock or now >= self.deadline:  # Others wait for it, or it only has to reply.
            return min(self.rounds, LONG_ROUND), self._queued_at
        return self.rounds, self._queued_at

    # The life of a request

    async def queue(self, time_limit: float) -> None:
        """Start the clock, and wait for the first turn without taking a thread."""
        scale = max(time_limit, 1)  # However low the limit, a reply takes time to make.
        self._queued_at = time.monotonic()
        self._time_limit = time_limit
        self._credit = WAITING_CREDIT * scale
        self.deadline = self._queued_at + time_limit
        self._cutoff = self.deadline + OVERTIME * scale
        self.longest_wait = min(scale, self._scheduler.settings.max_wait_seconds)
        turn = self._ask_for_turn(THREAD_BYTES)
        if not turn.done():
            await asyncio.wait([asyncio.wrap_future(turn)], timeout=self.longest_wait)
        self._begin_turn(turn)

    def work(self, task: Callable[[], T]) -> T:
        """Run the task under this control. The calling thread becomes the request's own."""
        self.thread = threading.get_ident()
        self._cpu_at_start = time.thread_time()
        try:
            with using(self):
                return task()
        finally:
            self._end_turn()

    def stop(self, refusal: Exception) -> None:
        """Make the work raise at its next check, waking it if it waits. Any thread may do so."""
        with self._scheduler.mutex:
            self.refusal = self.refusal or refusal
            self.cancelled = True
            if turn := self._scheduler.queued.pop(self, None):
                self.wanted_lock = None
                turn.set_result(None)

    def close(self, keeping: int = 0) -> None:
        """End the work, and free all memory but the `keeping` bytes of a reply."""
        with self._scheduler.mutex:
            self.stop(CancelledError())
            self._add_held(keeping - self.held)
            self._end_turn()
            self._scheduler.break_deadlock()

    # Memory

    def try_to_reserve(self, nbytes: int) -> bool:
        """Count `nbytes` more against the request if there is room. Return whether there was."""
        with self._scheduler.mutex:
            has_room = self._scheduler.has_room(self, nbytes, self._scheduler.held)
            if has_room:
                self._add_held(nbytes)
        return has_room

    def reserve_now(self, nbytes: int) -> None:
        """Reserve memory or raise. This is for the event loop, which must not wait."""
        if not self.try_to_reserve(nbytes):
            raise self._over_budget(nbytes) or busy()

    def reserve(self, nbytes: int) -> None:
        super().check()
        if not self.try_to_reserve(nbytes):
            refusal = self._over_budget(nbytes)
            if refusal or not self._on_own_thread():
                self.stop(refusal or busy())
            self._wait_for_turn(nbytes)

    def _add_held(self, nbytes: int) -> None:
        self._scheduler.held[self.owner] += nbytes
        self.held += nbytes

    # Turns

    def check(self, ahead: float = 0.0) -> None:
        now = time.monotonic()
        if now + ahead >= self._cutoff:
            self.stop(self._out_of_time(ahead))
        super().check()
        if not self._on_own_thread():
            return
        if self._round_is_over():
            self.rounds += 1
            if self.rounds == LONG_ROUND:
                # A request that nearly fills the budget has counted its buffers itself.
                self.reserve(min(BUFFER_BYTES, (self._budget - self.held) // 2))
            self._wait_for_turn()
        elif now - self.since > TURN_SECONDS:
            time.sleep(PAUSE_SECONDS)
            self._wait_for_turn()

    @contextmanager
    def holding(self, lock: threading.Lock) -> Iterator[None]:
        try:
            if not lock.acquire(blocking=False):
                self._wait_for_turn(lock=lock)
            self.lock = lock
            yield
        finally:
            with self._scheduler.mutex:
                # A request that is stopped just after being given the lock still has it as wanted.
                if lock in (self.lock, self.wanted_lock):
                    self.lock = self.wanted_lock = None
                    lock.release()
                    self._scheduler.dispatch()

    def extend(self, seconds: float) -> None:
        super().extend(seconds)
        self._cutoff += seconds

    def _on_own_thread(self) -> bool:
        """Return False on a helper thread, which shares the request's turn and cannot end it."""
        return threading.get_ident() == self.thread

    def _turn_seconds(self) -> float:
        """Return for how long the request has had a turn, in all. It must have one now."""
        return self._past_turn_seconds + time.monotonic() - self.since

    def _round_is_over(self) -> bool:
        length: float = FIRST_ROUND_SECONDS * 4**self.rounds
        elapsed = self._turn_seconds()
        # The thread's own clock decides, or a short request that was kept from the interpreter
        # lock would pass for a long one. That clock is slow to read, so the wall clock goes first.
        return elapsed > length and (
            time.thread_time() - self._cpu_at_start > length or elapsed > IDLE_FACTOR * length
        )

    def _wait_for_turn(self, nbytes: int = 0, lock: "threading.Lock | None" = None) -> None:
        """Give up the turn, and block until the next, which comes with this memory or this lock."""
        self._past_turn_seconds = self._turn_seconds()
        turn = self._ask_for_turn(nbytes, lock)
        until = self._cutoff
        if nbytes or lock:
            until = min(until, self.since + self.longest_wait)
        while wait([turn], min(RECHECK_SECONDS, until - time.monotonic())).not_done:
            if time.monotonic() >= until:
                break
            self._scheduler.dispatch()
        self._begin_turn(turn)

    def _ask_for_turn(self, nbytes: int, lock: "threading.Lock | None" = None) -> Future[None]:
        """Join the queue. Return a future that is done once the request may run or is stopped."""
        turn: Future[None] = Future()
        with self._scheduler.mutex:
            super().check()
            self.wanted_bytes = nbytes
            self.wanted_lock = lock
            self.since = time.monotonic()
            self._scheduler.queued[self] = turn
            self._end_turn()
            if nbytes or lock:
                self._scheduler.break_deadlock()
        return turn

    def _begin_turn(self, turn: Future[None]) -> None:
        """End a wait. Raise if no turn came in time, or if the request was stopped meanwhile."""
        with self._scheduler.mutex:
            if not turn.done():
                self.stop(busy())
        super().check()
        now = time.monotonic()
        if self.wanted_bytes or self.wanted_lock:  # Merely sharing the cores earns no credit.
            credit = min(now - self.since, self._credit)
            self.deadline += credit
            self._credit -= credit
        self.since = now
        self.wanted_bytes = 0
        self.wanted_lock = None

    def _end_turn(self) -> None:
        with self._scheduler.mutex:
            self._scheduler.running.discard(self)
            self._scheduler.dispatch()

    # Refusals

    def _out_of_time(self, ahead: float) -> DownslopeError:
        """Return the refusal at the cutoff, which blames the request only if it had its time."""
        if self._turn_seconds() + ahead < self._time_limit:
            return busy()
        reason = f"This is more work than fits in the time limit of {self._time_limit:.3g} s."
        return self._too_much(reason, "time_limit", "DOWNSLOPE_TIME_LIMIT")

    def _over_budget(self, nbytes: int) -> DownslopeError | None:
        """Return a refusal if the request could not have `nbytes` more even if it were alone."""
        needed = self.held + nbytes
        if needed <= self._budget:
            return None
        reason = (
            f"This needs at least {needed / MIB:,.0f} MiB of memory, "
            f"and the budget is {self._budget / MIB:,.0f} MiB."
        )
        return self._too_much(reason, "memory_limit", "DOWNSLOPE_MEMORY_BUDGET_BYTES")

    def _too_much(self, reason: str, code: str, setting: str) -> DownslopeError:
        if self._could_be_job:
            remedy = "Post the same request to /v1/jobs."
            return InvalidInputError(reason, code=code, remedy=remedy, fix={"endpoint": "/v1/jobs"})
        return InvalidInputError(reason, code=code, remedy=f"Ask for less, or raise {setting}.")
