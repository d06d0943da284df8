"""No API key can take everything, and one alone can use nearly everything."""

import random
from collections import Counter
from contextlib import ExitStack

import psutil
import pytest

from downslope.api.jobs.records import Beat, Record
from downslope.api.jobs.turns import Place, due_swap, next_priority
from tests.jobs.calls import (
    ANN,
    BOB,
    CAT,
    ENDLESS,
    HOUSES,
    KEYS,
    QUICK,
    SLOW,
    ended,
    submit,
    under_way,
    upload,
)
from tests.servers import wait_until


def taken(attempt, status):
    """How often it succeeds before it is refused for the key's share."""
    for count in range(100):
        if not (response := attempt()).is_success:
            response.read()
            assert (response.status_code, response.json()["code"]) == (status, "share_used_up")
            return count
    return None


def test_each_key_leaves_room_in_the_queue_and_for_streams(idle):
    client = idle(api_keys=KEYS, max_queued_jobs=16, max_job_watchers=8)
    jobs = [
        taken(lambda key=key: client.post("/v1/jobs", json=QUICK, headers=key), 503)
        for key in (ANN, BOB)
    ]
    assert jobs == [12, 3]
    with ExitStack() as streams:

        def watch(key):
            id = client.get("/v1/jobs", headers=key).json()["items"][0]["id"]
            return streams.enter_context(client.stream("GET", f"/v1/jobs/{id}/events", headers=key))

        assert [taken(lambda key=key: watch(key), 503) for key in (ANN, BOB)] == [6, 1]
    submit(client, QUICK, **CAT)
    assert client.post("/v1/jobs", json=QUICK, headers=CAT).json()["code"] == "queue_full"


def test_the_only_key_has_everything(idle):
    client = idle(api_keys="first-secret-key", max_queued_jobs=8, storage_quota_bytes=5000)
    upload(client, **ANN)
    assert len({submit(client, QUICK, **ANN) for _ in range(8)}) == 8


def test_tables_and_the_jobs_that_keep_them_count_against_their_keys_share_of_the_quota(idle):
    client = idle(
        api_keys=KEYS, storage_quota_bytes=8.5 * 4240
    )  # A table of houses takes 4,240 bytes.
    client.headers.update(ANN)
    keeper = submit(client, {"dataset": {"id": (id := upload(client)), "target": "price"}})
    client.delete(f"/v1/datasets/{id}")
    assert taken(lambda: client.post("/v1/datasets", content=HOUSES), 507) == 5
    large = {"dataset": {"x": list(range(500)), "y": list(range(500))}}
    assert taken(lambda: client.post("/v1/jobs", json=large), 507) == 0
    client.delete(keeper)
    upload(client)
    upload(client, **BOB)


def test_keys_take_turns_in_the_queue_and_each_keeps_its_own_order():
    chance, line, started = random.Random(0), [], []
    for number in range(600):
        owner = chance.choices("abc", [20, 4, 1])[0]
        place = Place(number, owner, False, next_priority(line, owner), 0)
        own = sum(other.owner == owner for other in line)
        line = sorted([*line, place], key=lambda other: other.priority)
        ahead = Counter(other.owner for other in line[: line.index(place)])
        assert max(ahead.values(), default=0) <= own + 2
        if chance.random() < 0.5:
            started.append(line.pop(0))
    for owner in "abc":
        ids = [place.id for place in started + line if place.owner == owner]
        assert ids == sorted(ids)


@pytest.mark.parametrize(
    ("waiting", "seconds", "saved", "next_"),
    [
        ("A1 A0 C0", 2, True, "C0"),  # A newcomer goes before a key that has had a turn.
        ("A1 A0 C0", 2, False, None),
        ("A1 A0", 2, True, None),
        ("A1 A0", 61, True, "A1"),
        ("B0", 61, True, None),
    ],
)
def test_the_only_slot_goes_round(waiting, seconds, saved, next_):
    """Bob's job has run this long. Those that wait are named by their key and their attempts."""
    line = [Place("B", "B", True, 1, 1)]
    line += [
        Place(name, name[0], False, round, int(name[1]))
        for round, name in enumerate(waiting.split(), 2)
    ]
    running = Record(
        "B", "B", "running", 1, "worker", None, (0, 0), None, Beat(1, 4 * seconds, 1, None, saved)
    )
    swap = due_swap(line, lambda: [running])
    assert (swap and swap.waiting.id) == next_
    assert not swap or swap.front < 2 < swap.waiting.priority + 1 <= 1 + swap.rounds


def test_a_flood_gives_up_a_slot_for_each_other_key_and_loses_nothing(fleet, serve, slow_result):
    worker = fleet.worker(job_attempts=1, job_checkpoint_seconds=0.1)
    client = serve(**fleet.settings, embedded_worker=False, api_keys=KEYS)
    client.headers.update(ANN)
    oldest, second, *rest = (submit(client, ENDLESS) for _ in range(6))
    under_way(client, oldest), under_way(client, second)

    client.headers.update(BOB)  # Ann has two slots, and gives up the newer.
    under_way(client, bobs := submit(client, ENDLESS))
    assert [client.get(job, headers=ANN).json()["status"] for job in (oldest, second)] == [
        "running",
        "queued",
    ]
    threads = psutil.Process(worker.process.pid).num_threads()

    client.headers.update(CAT)  # Each has one, and the job that has run longest gives way.
    assert ended(client, submit(client, SLOW))["result"] == slow_result
    client.headers.update(ANN)
    wait_until(lambda: client.get(oldest).json()["attempts"] == 2)
    assert under_way(client, oldest)["progress"]["step"] > 20_000
    assert [client.get(job).json()["attempts"] for job in rest] == [0] * 4
    assert client.get(bobs, headers=BOB).json()["attempts"] == 1
    wait_until(lambda: psutil.Process(worker.process.pid).num_threads() <= threads + 1)

    client.post(f"{second}/cancel")
    assert not list(fleet.folder.glob(f"data/jobs/{second[-32:]}*.checkpoint"))
