"""Jobs that go on from where they were."""

import io
import json
import struct

import numpy as np
import pytest

from downslope.api.jobs import child, results
from downslope.api.jobs.checkpoints import JobCheckpoints
from downslope.api.jobs.service import JobService
from downslope.api.workspace import Workspace
from downslope.settings import Settings
from tests.jobs.calls import ENDLESS, QUICK, SLOW, ended, submit
from tests.servers import wait_until


@pytest.fixture
def job(tmp_path):
    workspace = Workspace(Settings(data_dir=tmp_path, storage_quota_bytes=1000))
    context = workspace.context()
    service = JobService(workspace)
    return (
        service.store,
        service.prepare("a" * 32, bytearray(json.dumps(QUICK).encode()), context),
        context,
    )


def test_the_latest_sound_checkpoint_counts_and_a_woken_worker_cannot_replace_it(job, tmp_path):
    store, ticket, _ = job
    first, second = (JobCheckpoints(store, ticket.stem, attempt, 1) for attempt in (1, 2))
    first.save(b"first")
    second.save(b"second")
    first.save(b"woken")
    second.save(bytes(1000))  # Past the quota.
    assert JobCheckpoints(store, ticket.stem, 3, 1).load() == b"second"
    for attempt, left in ((2, b"woken"), (1, None)):
        (path,) = tmp_path.glob(f"jobs/*.{attempt}.checkpoint")
        path.write_bytes(path.read_bytes()[:-1] + b"!")
        assert JobCheckpoints(store, ticket.stem, 3, 1).load() == left
    store.delete(ticket.stem, 2)
    first.save(b"late")
    assert store.disk.used_bytes() == 0


def test_a_lack_of_memory_is_named(job, monkeypatch):
    monkeypatch.setattr(results, "make_result", lambda *_: bytearray(2**62))
    error = child.outcome(job[0], job[1], 1, job[2]).failure.error()
    assert (error.status, error.code) == (503, "out_of_memory")


@pytest.mark.parametrize("fleet", ["sqlite"], indirect=True)
def test_a_killed_job_goes_on_from_its_checkpoint_with_the_time_that_it_has_left(
    fleet, front, slow_result
):
    def saved(attempt):
        """The seconds and the step in that attempt's checkpoint."""
        data = wait_until(
            lambda: next(fleet.folder.glob(f"data/jobs/*.{attempt}.checkpoint"), None)
        ).read_bytes()
        with np.load(io.BytesIO(data[12:])) as arrays:
            return struct.unpack("<d", data[4:12])[0], arrays["0/next_step"]

    fleet.settings |= {
        "job_checkpoint_seconds": 0.05,
        "job_lease_seconds": 3600,
        "compiled": False,
    }  # Short stretches
    worker, location = fleet.worker(), submit(front, SLOW)
    for attempt in (1, 2):
        step = wait_until(
            lambda attempt=attempt: (step := saved(attempt)[1]) > 20_000 * attempt and step
        )
        worker.fits()[0].kill()
        assert saved(attempt + 1)[1] > step
    job = ended(front, location)
    assert (job["attempts"], job["result"]) == (3, slow_result)

    location = submit(front, ENDLESS)
    wait_until(lambda: saved(1)[0] > 1)
    worker.kill_all()
    step = saved(1)[1]
    fleet.worker(job_time_limit=1)
    result = ended(front, location)["result"]
    assert result["stop_reason"] == "time_limit"
    assert step <= result["steps"] < step + 5000
    assert not list(fleet.folder.glob("data/jobs/*.checkpoint"))
