"""The compiler in a live service: who waits for it, and what is kept."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from downslope.compiled import variant
from downslope.control import CancelledError, Control, using
from tests.servers import in_process, wait_until

pytest.importorskip("numba")

LARGE = {
    "dataset": {"synthetic": {"rows": 1000, "features": 2}},
    "optimizer": {"method": "sgd", "epochs": 100},
}


def test_what_is_compiled_is_kept_for_jobs_and_restarts(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(cache := tmp_path / "cache"))
    with in_process(data_dir=tmp_path / "data") as service:
        direct = service.client.post("/v1/fit", json=LARGE).json()
        kept = {path: path.stat().st_mtime_ns for path in cache.rglob("*.nb?")}
    with in_process(data_dir=tmp_path / "data") as service:
        assert service.client.post("/v1/fit", json=LARGE).json() == direct
        job = service.client.post("/v1/jobs", json=LARGE).headers["location"]
        wait_until(lambda: service.client.get(job).json()["status"] == "succeeded")
        assert service.client.get(job).json()["result"] == direct
    assert (direct["diagnostics"]["engine"], len(kept)) == ("compiled", 2)
    assert {path: path.stat().st_mtime_ns for path in cache.rglob("*.nb?")} == kept


def test_a_damaged_cache_is_mended_and_a_disabled_compiler_is_left_alone(tmp_path):
    def engine(**environment):
        script = f"import downslope; print(downslope.fit(**{LARGE}).diagnostics.engine, end='')"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)} | environment
        return subprocess.run(
            [sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE, text=True
        ).stdout

    assert engine(NUMBA_DISABLE_JIT="1") == "lanes"
    assert engine() == "compiled"
    for pattern in ("*.nbc", "*.nbi"):
        (path,) = tmp_path.rglob(pattern)
        path.write_bytes(path.read_bytes()[:200])
        assert engine() == "compiled"
        assert path.stat().st_size > 200


def test_a_small_fit_does_not_load_the_compiler():
    script = "import sys, downslope; downslope.fit(range(500), range(500), optimizer={'method': 'sgd'}); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "downslope.compiled.engine" in loaded
    assert "numba" not in loaded


@pytest.fixture
def slow_compiler(monkeypatch):
    """It has begun once the first event is set, and goes on once the second is."""
    begun, release, compile = threading.Event(), threading.Event(), variant._compile
    monkeypatch.setattr(variant, "_loops", {})
    monkeypatch.setattr(
        variant, "_compile", lambda wanted: (begun.set(), release.wait(60), compile(wanted))[-1]
    )
    yield begun, release
    release.set()


def test_waiting_for_the_compiler_holds_up_nobody_and_costs_no_steps(serve, slow_compiler):
    client, (begun, release) = serve(time_limit=1, concurrency=1), slow_compiler
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(client.post, "/v1/fit", json=LARGE)
        assert begun.wait(30)
        assert client.post("/v1/fit", json={"dataset": {"x": [1, 2], "y": [1, 3]}}).json()[
            "converged"
        ]
        threading.Timer(2, release.set).start()
        assert waiting.result().json()["stop_reason"] == "max_steps"


def test_a_wait_for_the_compiler_can_be_cancelled(slow_compiler):
    with using(Control(cancelled=True)), pytest.raises(CancelledError):
        variant.loop_for("any")
