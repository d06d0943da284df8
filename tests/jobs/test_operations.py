import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from downslope.settings import Settings
from tests.jobs.calls import ENDLESS, QUICK, ended, refusal, submit, under_way, upload
from tests.servers import connect, environment, free_port, wait_until

ROOT = Path(__file__).parents[2]


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        (s.name, *(s.labels[key] for key in sorted(s.labels))): s.value
        for f in families
        for s in f.samples
    }


def test_readiness_needs_the_data_directory_and_direct_fits_do_not(idle, tmp_path):
    (tmp_path / "data").touch()
    client = idle()
    for response in (client.get("/readyz"), client.post("/v1/jobs", json=QUICK)):
        assert "DOWNSLOPE_DATA_DIR" in refusal(response, 503)
    assert client.post("/v1/fit", json=QUICK).is_success
    assert samples(client)["downslope_database_up",] == 0
    (tmp_path / "data").unlink()
    assert client.get("/readyz").json() == {"status": "ok"}


def test_the_queue_depth_is_that_of_the_database(idle):
    client = idle()
    first, *_ = (submit(client, QUICK) for _ in range(3))
    client.post(f"{first}/cancel")
    assert samples(idle())["downslope_queue_depth",] == 2


@pytest.mark.parametrize("fleet", ["sqlite"], indirect=True)
def test_several_api_processes_share_one_worker_and_one_set_of_metrics(fleet):
    api = fleet.api("--workers", "2").ready()
    wait_until(lambda: fleet.logs().count("startup complete") == 2, 120)

    def visit(_):
        with connect(
            api.client.base_url.port
        ) as client:  # A new connection, which either process may take.
            client.post("/v1/fit", json=QUICK | {"optimizer": {"method": "sgd", "max_steps": 3}})
            client.get(f"/v1/datasets/{upload(client)}")
            return ended(client, submit(client, QUICK))["status"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(visit, range(16))) == ["succeeded"] * 16
    assert len(api.running("--attached")) == 1
    seen = samples(api.client)
    assert seen["downslope_requests_total", "POST", "/v1/fit", "200"] == 16
    assert seen["downslope_requests_total", "GET", "/v1/datasets/{id}", "200"] == 16
    assert seen["downslope_fits_total", "sgd", "max_steps", "direct"] == 16
    assert seen["downslope_fits_total", "batch", "relative_cost_gap", "job"] == 16
    assert (
        seen["downslope_solve_seconds_count", "direct"]
        == seen["downslope_solve_seconds_count", "job"]
        == 16
    )
    api.process.terminate()
    assert api.process.wait(60) == 0
    wait_until(lambda: not api.family())
    assert not list(fleet.folder.glob("downslope-metrics-*"))


def test_retention_removes_only_jobs_that_have_ended_and_a_worker_has_metrics(fleet, front):
    port = free_port()
    done = submit(front, {"dataset": {"id": upload(front), "target": "price"}})
    endless = submit(front, QUICK | {"optimizer": {"method": "adam", "max_steps": 10**11}})
    front.post(f"{(cancelled := submit(front, QUICK))}/cancel")
    fleet.worker("--metrics-port", str(port), job_retention_seconds=1)
    wait_until(lambda: front.get(done).status_code == front.get(cancelled).status_code == 404, 120)
    assert front.get(endless).json()["status"] == "running"
    assert [path.name[:32] for path in (fleet.folder / "data/jobs").glob("*.*")] == [endless[-32:]]
    with connect(port) as worker:
        assert worker.get("/healthz").status_code == 200  # The compose file relies on it.
        assert samples(worker)["downslope_solve_seconds_count", "job"] == 1


@pytest.mark.parametrize(
    "line", ["serve --port 65536", "serve --workers 0", "worker --metrics-port -1"]
)
def test_a_number_out_of_range_is_refused_before_anything_starts(line, tmp_path):
    command = [sys.executable, "-m", "downslope", *line.split()]
    done = subprocess.run(
        command, env=environment(data_dir=tmp_path), capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 2
    assert f"not {command[-1]}" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("fleet", ["sqlite"], indirect=True)
def test_the_pipe_that_the_embedded_worker_reads_is_nobodys_standard_input(fleet):
    api = fleet.api().ready()
    under_way(api.client, submit(api.client, ENDLESS))
    (worker,) = api.running("--attached")
    family = [worker, *worker.children(recursive=True)]
    assert set(api.fits()) < set(family)
    assert {str(Path(f"/proc/{each.pid}/fd/0").readlink()) for each in family} == {os.devnull}


def test_the_default_concurrency_counts_the_cores_that_the_process_may_use(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 2, 4, 6, 8, 10}, raising=False)
    assert (Settings().concurrency, Settings().job_concurrency) == (6, 6)


def test_compose_allows_each_container_the_time_that_it_needs_to_stop():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    del services["postgres"]
    for service in services.values():
        drain = float(service["environment"]["DOWNSLOPE_DRAIN_SECONDS"])
        allowed = float(service["stop_grace_period"].removesuffix("s"))
        assert allowed >= drain + 2 * Settings().time_limit + 5


def test_the_manual_lists_every_setting():
    listed = re.findall(
        r"^\| `DOWNSLOPE_(\w+)`", (ROOT / "docs/deployment.md").read_text(), re.MULTILINE
    )
    assert sorted(listed) == sorted(name.upper() for name in Settings.model_fields)
