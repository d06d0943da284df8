"""Turns, memory and deadlines, with work that the test itself holds and lets go."""

import asyncio
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import pytest

from downslope.api import scheduler
from downslope.api.app import create_app
from downslope.api.scheduler import Scheduler
from downslope.caching import cached_property
from downslope.control import CancelledError, current
from downslope.errors import UnavailableError
from downslope.fitting import analysis
from downslope.fitting import fit as fitting
from downslope.settings import MIB, Settings
from tests.servers import in_process, in_thread, raw_post, wait_until

LINE = {"dataset": {"x": [1, 2, 3], "y": [3, 5, 7.5]}}
LARGE_REPLY = json.dumps({"rows": 600_000}).encode()


class Hall:
    """Sends work through a scheduler as the gate does. A refused request's outcome is the code."""

    def __init__(self, **settings):
        self.scheduler = Scheduler(
            Settings(**{"memory_budget_bytes": 1024 * MIB, "concurrency": 1} | settings)
        )
        self.pool, self.admissions = ThreadPoolExecutor(50), []

    def send(self, work, owner=None, limit=30):
        """Returns once the request has queued."""
        admission, queued = self.scheduler.admit(owner), threading.Event()
        self.admissions.append(admission)

        async def serve():
            asyncio.get_running_loop().call_soon(queued.set)
            try:
                await admission.queue(limit)
                queued.set()
                return admission.work(lambda: work(admission))
            except CancelledError:
                return getattr(admission.refusal, "code", "left")
            finally:
                admission.close()

        outcome = self.pool.submit(asyncio.run, serve())
        queued.wait(30)
        return outcome

    def hold(self, mebibytes=0, owner=None):
        """A request that has this much memory and sits on its turn until the event is set."""
        has, release = threading.Event(), threading.Event()
        self.send(
            lambda control: (control.reserve(mebibytes * MIB), has.set(), release.wait(30)), owner
        )
        assert has.wait(30)
        return release


@pytest.fixture
def hall():
    halls = []
    yield lambda **settings: halls.append(Hall(**settings)) or halls[-1]
    for each in halls:
        for admission in each.admissions:
            admission.stop(CancelledError())
        each.pool.shutdown()
        assert (each.scheduler.held.total(), each.scheduler.running, each.scheduler.queued) == (
            0,
            set(),
            {},
        )


def endless(control):
    while True:
        control.check()
        time.sleep(0.001)


def test_a_short_request_passes_long_ones(hall):
    hall = hall()
    long = [hall.send(endless) for _ in range(4)]
    assert hall.send(lambda _: "done").result() == "done"
    assert not any(outcome.done() for outcome in long)


@pytest.mark.parametrize("concurrency", [1, 3])
def test_a_stream_of_new_requests_does_not_starve_an_older_one(hall, concurrency):
    hall = hall(concurrency=concurrency)
    streaming = threading.Event()
    supply = iter(range(3000))

    def three_rounds(control):
        streaming.wait(30)
        while control.rounds < 3:
            control.check()
        return next(supply, None)

    def send_the_next(_):
        if not older.done() and next(supply, None) is not None:
            hall.send(send_the_next)

    older = hall.send(three_rounds)
    for _ in range(8):
        hall.send(send_the_next)
    streaming.set()
    assert older.result(60) is not None, "it ran only once the stream had dried up"
    wait_until(lambda: not hall.scheduler.held.total())


def test_a_request_that_was_only_kept_waiting_does_not_count_as_long(hall, monkeypatch):
    monkeypatch.setattr("downslope.api.admission.IDLE_FACTOR", 10**6)

    def rounds(control, spend):
        spend()
        control.check()
        return control.rounds

    def compute():
        end = time.thread_time() + 0.02
        while time.thread_time() < end:
            pass

    spenders = partial(time.sleep, 0.1), compute
    assert [hall().send(partial(rounds, spend=spend)).result() for spend in spenders] == [0, 1]


def test_long_requests_stand_aside_for_a_newcomer(hall, monkeypatch):
    monkeypatch.setattr(scheduler, "ASIDE_SECONDS", 60)
    hall = hall(concurrency=4)
    hall.send(endless)
    wait_until(lambda: hall.admissions[0].rounds)
    release = hall.hold()
    assert wait_until(lambda: hall.admissions[0] in hall.scheduler.queued)
    release.set()
    assert wait_until(lambda: hall.admissions[0] in hall.scheduler.running)


def test_a_key_does_not_wait_behind_the_flood_of_another(hall):
    hall, order = hall(api_keys="a,b"), []
    release = hall.hold(owner="a")
    sent = [hall.send(lambda control: order.append(control.owner), owner) for owner in "aaaaaabb"]
    release.set()
    assert [outcome.result() for outcome in sent] == [None] * 8
    assert "".join(order) == "babaaaaa"


def test_a_key_leaves_places_and_memory_to_another(hall):
    hall = hall(api_keys="a,b", concurrency=4, max_wait_seconds=0.05)
    release = hall.hold(400, "a")
    outcomes = [
        hall.send(lambda control: control.reserve(400 * MIB), owner).result() for owner in "ab"
    ]
    flood = []
    with pytest.raises(UnavailableError):
        flood.extend(hall.scheduler.admit("a") for _ in range(10**5))
    outcomes.append(hall.send(lambda _: "done", "b").result())
    release.set()
    for admission in flood:
        admission.close()
    assert outcomes == ["unavailable", None, "done"]
    assert len(flood) > 500


def test_memory_is_waited_for_without_holding_up_small_requests(hall):
    hall = hall(concurrency=2)
    release = hall.hold(600)
    waiting = hall.send(lambda control: control.reserve(600 * MIB))
    assert hall.send(lambda _: "done").result() == "done"
    assert hall.send(lambda control: control.reserve(1024 * MIB)).result() == "memory_limit"
    assert not waiting.done()
    release.set()
    assert waiting.result() is None


def test_of_two_that_hold_what_the_other_needs_one_is_served(hall):
    hall, both = hall(concurrency=2, max_wait_seconds=1000), threading.Barrier(2)

    def twice(control):
        control.reserve(400 * MIB)
        both.wait()
        control.reserve(400 * MIB)

    assert {outcome.result(20) for outcome in [hall.send(twice, limit=1000) for _ in "12"]} == {
        None,
        "unavailable",
    }


def test_a_request_that_waits_ends_when_its_client_leaves(hall):
    hall, lock = hall(), threading.Lock()
    with lock:
        waiting = hall.send(lambda control: control.holding(lock).__enter__())
        wait_until(lambda: hall.admissions[0].wanted_lock)
        hall.admissions[0].stop(CancelledError())
        assert waiting.result() == "left"


def test_a_step_that_cannot_end_in_time_is_not_begun(hall):
    assert hall().send(lambda control: control.check(ahead=60)).result() == "time_limit"


def test_a_queue_that_stands_still_refuses_at_once(hall):
    hall = hall(max_wait_seconds=100)
    release = hall.hold()
    waiting = hall.send(lambda _: "done", limit=100)
    hall.admissions[-1].since -= 60
    with pytest.raises(UnavailableError):
        hall.scheduler.admit(None)
    release.set()
    assert waiting.result() == "done"


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_requests_keeps_to_the_turns_the_budget_and_the_lock(hall, seed):
    hall, chance, lock, holder = (
        hall(concurrency=3, api_keys="a,b"),
        random.Random(seed),
        threading.Lock(),
        [],
    )

    def work(control):
        for _ in range(4):
            control.reserve(chance.choice([0, 1, 50, 250]) * MIB)
            with control.holding(lock):
                holder[:] = [control]
                control.reserve(chance.choice([0, 20]) * MIB)
                time.sleep(0.001)
                assert holder == [control]
            if chance.random() < 0.1:
                chance.choice(hall.admissions).stop(CancelledError())
            with hall.scheduler.mutex:
                assert len(hall.scheduler.running) <= 3
                assert hall.scheduler.held.total() <= 1024 * MIB

    sent = []
    for _ in range(40):
        with suppress(UnavailableError):  # At the door, while the others hold all the memory.
            sent.append(hall.send(work, chance.choice("ab")))
    assert None in [outcome.result(12) for outcome in sent]
    assert not lock.locked()


def test_a_crowd_is_admitted_whatever_its_number(serve, monkeypatch):
    client, release, descend = serve(concurrency=1), threading.Event(), fitting.descend
    monkeypatch.setattr(
        fitting, "descend", lambda *arguments: release.wait(30) and descend(*arguments)
    )
    connections = [raw_post(client, json.dumps(LINE).encode()) for _ in range(200)]
    client.get("/healthz")
    release.set()
    for connection in connections:
        with connection:
            assert connection.recv(12) == b"HTTP/1.1 200"


def test_past_the_budget_a_fit_is_sent_to_jobs_and_succeeds_there(serve):
    client, request = (
        serve(memory_budget_bytes=8 * MIB),
        {"dataset": {"synthetic": {"rows": 200_000}}},
    )
    refusal = client.post("/v1/fit", json=request).json()
    assert (refusal["status"], refusal["code"]) == (422, "memory_limit")
    job = client.post(
        refusal["fix"]["endpoint"], json=request, headers={"prefer": "wait=60"}
    ).json()
    assert job["result"]["converged"]


def test_a_stage_without_a_result_so_far_is_stopped_and_cannot_hide_why(serve, monkeypatch):
    def blame_the_data(subject, source, context):
        try:
            endless(current())
        except Exception:
            raise ValueError from None

    monkeypatch.setattr(analysis, "prepare", blame_the_data)
    refusal = serve(time_limit=0.01).post("/v1/analyze", json=LINE).json()
    assert (refusal["status"], refusal["code"], "fix" in refusal) == (422, "time_limit", False)
    assert "DOWNSLOPE_TIME_LIMIT" in refusal["detail"]


def test_a_reply_holds_its_memory_until_its_reader_is_dropped(tmp_path):
    app = create_app(Settings(data_dir=tmp_path, stall_seconds=1))
    scheduler = app.state.scheduler
    with (
        in_thread(app) as client,
        raw_post(client, LARGE_REPLY, path="/v1/synthetic") as connection,
    ):
        assert connection.recv(12) == b"HTTP/1.1 200"
        assert scheduler.held.total() > 20 * 10**6
        wait_until(lambda: not scheduler.held.total())
        assert len(connection.makefile("rb").read()) < 20 * 10**6


def test_a_slow_reader_gets_its_whole_reply(serve):
    with serve(stall_seconds=1).stream(
        "POST", "/v1/synthetic", json=json.loads(LARGE_REPLY)
    ) as response:
        chunks = [(chunk, time.sleep(0.1))[0] for chunk in response.iter_bytes(MIB)]
    assert len(json.loads(b"".join(chunks))["y"]) == 600_000


def test_a_reply_that_is_never_read_does_not_hold_up_a_shutdown(tmp_path):
    with (
        in_process(
            data_dir=tmp_path, embedded_worker=False, time_limit=1000, stall_seconds=1000
        ) as server,
        raw_post(server.client, LARGE_REPLY, path="/v1/synthetic") as connection,
    ):
        connection.recv(12)
        server.process.terminate()
        assert server.process.wait(25) == 0


def test_giving_way_inside_a_cached_property_blocks_nobody(hall):
    class Data:
        def __init__(self, work, control):
            self.work, self.control = work, control

        @cached_property
        def value(self):
            return self.work(self.control)

    hall = hall()
    hall.send(lambda control: Data(endless, control).value)
    assert hall.send(lambda control: Data(lambda _: "done", control).value).result(20) == "done"
