"""How the requests of one process share its cores and its memory.

A request computes only during a *turn*, and at most `concurrency` requests have one at a time.
It gives up its turn and queues again about every 50 ms, and also whenever it must wait for memory
or for a shared lock. Its own side of all this is its `Admission`.

Nobody has to guess what a request will cost. Its computing time is counted in *rounds*, each four
times as long as the last, and a free turn goes to the request in the lowest round. So short
requests pass long ones, as in an operating system's multilevel feedback queue. Fairness between
owners, which stand for API keys, comes before that: the owner with the fewest turns goes first.

That alone would let a steady stream of short requests starve a longer one. So each owner also has
one *favoured* turn, which goes to the request that has waited most. The owner holds at most one
at a time, and never gets two in a row.
"""

import threading
import time
from collections import Counter
from concurrent.futures import Future
from weakref import WeakValueDictionary

from downslope.api.admission import Admission, busy
from downslope.settings import MIB, Settings
from downslope.threads import usable_cores

CORES = usable_cores()
ASIDE_SECONDS = 0.25
"""For how long at most the older requests stand aside for a single new one."""

ADMITTED_BYTES = 2**18
"""What a request is taken to hold from its first byte on."""
SMALL_BYTES = 16 * MIB
"""A request that holds no more than this may use the memory that large ones must leave free."""


class Scheduler:
    """Hands out turns and memory. Whoever reads or changes its state must hold `mutex`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.mutex = threading.RLock()
        self.held: Counter[str | None] = Counter()
        """The bytes that each owner's requests hold."""
        self.running: set[Admission] = set()
        self.queued: dict[Admission, Future[None]] = {}
        """The waiting requests in order of asking, each with a future that ends its wait."""
        self._last_turn_at: dict[str | None, float] = {}
        self._favoured: WeakValueDictionary[str | None, Admission] = WeakValueDictionary()
        """Who had each owner's favoured turn. If the owner is absent, its next turn is favoured."""

    def admit(self, owner: str | None, could_be_job: bool = False) -> Admission:
        """Admit a request, unless its owner's queue is so slow that it would wait in vain."""
        admission = Admission(self, owner, could_be_job)
        with self.mutex:
            unstarted = (each for each in self.queued if each.owner == owner and not each.thread)
            oldest = next(unstarted, None)
            if oldest and time.monotonic() - oldest.since > oldest.longest_wait / 2:
                raise busy()
            admission.reserve_now(ADMITTED_BYTES)
        return admission

    def dispatch(self) -> None:
        """Give each free turn to the best-ranked request that can use it."""
        with self.mutex:
            while self.queued and len(self.running) < self.settings.concurrency:
                chosen = next(filter(self._try_to_start, self._ranked()), None)
                if chosen is None:
                    return
                self._last_turn_at[chosen.owner] = time.monotonic()
                favoured = self._favoured.get(chosen.owner)
                if favoured is None and chosen.rounds:
                    self._favoured[chosen.owner] = chosen
                elif favoured and favoured not in self.running:
                    del self._favoured[chosen.owner]
                self.running.add(chosen)
                self.queued.pop(chosen).set_result(None)

    def _ranked(self) -> list[Admission]:
        """Return the queued requests, starting with the one that most deserves a turn."""
        turns = Counter(admission.owner for admission in self.running)
        now = time.monotonic()

        def rank(admission: Admission) -> tuple[float, ...]:
            owner = admission.owner
            own_rank = admission.rank(now, by_waiting=owner not in self._favoured)
            return turns[owner], self._last_turn_at.get(owner, 0), *own_rank

        return sorted(self.queued, key=rank)

    def _try_to_start(self, admission: Admission) -> bool:
        """Return whether the request may run now. If so, it now has the memory or lock it wants."""
        if admission.rounds and self._only_new_requests_may_start():
            return False
        if admission.wanted_lock:
            return admission.wanted_lock.acquire(blocking=False)
        return admission.try_to_reserve(admission.wanted_bytes)

    def _only_new_requests_may_start(self) -> bool:
        """Return whether the requests that are past their first round must wait, for one of two
        reasons.

        More of them than there are cores would finish no sooner. And a loop of tiny numpy calls
        keeps other threads from the interpreter lock, so they stand aside for a single new request.
        """
        new = [admission for admission in self.running if not admission.rounds]
        if len(new) == 1 and time.monotonic() - new[0].since < ASIDE_SECONDS:
            return True
        return len(self.running) - len(new) >= CORES

    def has_room(self, admission: Admission, nbytes: int, held: Counter[str | None]) -> bool:
        """Return whether the request may have `nbytes` more, if the owners hold `held`.

        It must leave free as much as its owner's other requests hold, but no more than a margin.
        So a request that is alone may use the whole budget, while a crowd leaves room for others.
        """
        budget = self.settings.memory_budget_bytes
        if admission.held + nbytes <= SMALL_BYTES:
            margin = budget / 32
        elif self.settings.has_several_keys:
            margin = budget / 2
        else:
            margin = budget / 8
        held_by_others = held[admission.owner] - admission.held
        return not nbytes or budget - held.total() - nbytes >= min(held_by_others, margin)

    def break_deadlock(self) -> None:
        """If requests wait for memory that only they could free, refuse the last to have asked."""
        wanting = [admission for admission in self.queued if admission.wanted_bytes]
        started = [admission for admission in wanting if admission.thread]
        if not started:
            return
        # Memory stays held if its holder waits for more, or for a lock whose holder does.
        locks = {admission.lock for admission in started if admission.lock}
        stuck: Counter[str | None] = Counter()
        for admission in self.queued:
            if admission.wanted_bytes or admission.wanted_lock in locks:
                stuck[admission.owner] += admission.held
        if not any(self.has_room(each, each.wanted_bytes, stuck) for each in wanting):
            started[-1].stop(busy())
