"""No API key can take everything, and one alone can use nearly everything."""

from contextlib import ExitStack

from tests.jobs.calls import (
    ANN,
    BOB,
    CAT,
    ENDLESS,
    HOUSES,
    KEYS,
    QUICK,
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


def test_a_flood_leaves_a_slot_for_other_keys_and_keeps_its_own_order(fleet, serve):
    client = serve(**fleet.settings, embedded_worker=False, api_keys=KEYS)
    client.headers.update(ANN)
    flood = [submit(client, ENDLESS) for _ in range(6)]

    def statuses():
        return [client.get(job, headers=ANN).json()["status"] for job in flood]

    fleet.worker()
    for job in flood[:2]:
        under_way(client, job)
    for key in (BOB, CAT):
        client.headers.update(key)
        assert ended(client, submit(client, QUICK))["status"] == "succeeded"
    assert statuses() == ["running"] * 2 + ["queued"] * 4

    under_way(client, submit(client, ENDLESS))
    client.headers.update(BOB)
    late = submit(client, QUICK)  # Ann has two slots and Cat the spare one, so this must wait.
    client.headers.update(ANN)
    assert client.get(late, headers=BOB | {"Prefer": "wait=1"}).json()["status"] == "queued"

    for job in flood[:2]:
        client.post(f"{job}/cancel")
    wait_until(lambda: statuses()[2] == "running")
    assert statuses()[4:] == ["queued"] * 2
    wait_until(lambda: not list(fleet.folder.glob(f"data/jobs/{flood[0][-32:]}*.checkpoint")))
