"""The compiler in a live service: who waits for it, and what is kept."""

import os
import subprocess
import sys
import textwrap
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
    script = """
        import sys
        downslope.fit(range(500), range(500), optimizer={"method": "sgd"})
        print(*sys.modules)
    """
    loaded, _ = output_of(script)
    assert "downslope.compiled.engine" in loaded
    assert "numba" not in loaded


@pytest.fixture
def slow_compiler(monkeypatch):
    """It has begun once the first event is set, and goes on once the second is."""
    begun, release, compile = threading.Event(), threading.Event(), variant._compile
    monkeypatch.setattr(variant._compiler, "_results", {})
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


def output_of(script, **environment):
    """Run a script that has the fit `LARGE` as `large`, and return its output and its log."""
    preamble = f"import downslope\nlarge = lambda: downslope.fit(**{LARGE})\n"
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", preamble + textwrap.dedent(script)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split(), done.stderr.splitlines()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system cannot fork.")
def test_a_child_can_compile_whether_it_is_forked_during_a_compilation_or_after(tmp_path):
    script = """
        import multiprocessing, threading
        from numba.core import event
        from downslope.threads import in_parallel

        def work(method):
            optimizer = {"method": method, "epochs": 100, "learning_rate": 1e-3}
            result = downslope.fit(range(1000), range(1000), optimizer=optimizer)
            return result.diagnostics.engine, sum(in_parallel(abs, range(5)))

        def in_child(method):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                print(*pool.apply_async(work, [method]).get(120))

        class Compiling(event.Listener):
            begun = threading.Event()
            on_start = on_end = lambda self, _: self.begun.set()

        event.register("numba:compile", Compiling())
        first = threading.Thread(target=work, args=["sgd"])
        first.start()
        assert Compiling.begun.wait(120)
        in_child("sgd")
        first.join()
        in_child("saga")
        print(large().diagnostics.engine)
    """
    output, _ = output_of(script, NUMBA_CACHE_DIR=str(tmp_path))
    assert output == ["compiled", "10", "compiled", "10", "compiled"]


@pytest.mark.parametrize(("package", "error"), [("numba", "ImportError"), ("llvmlite", "OSError")])
def test_a_numba_that_cannot_be_imported_leaves_the_work_to_numpy(tmp_path, package, error):
    (tmp_path / f"{package}.py").write_text(f"raise {error}('It is broken.\\nReinstall it.')")
    script = f"""
        import sys
        sys.path.insert(0, {str(tmp_path)!r})
        print(large().diagnostics.engine, large().diagnostics.engine)
    """
    output, log = output_of(script)
    assert output == ["lanes", "lanes"]
    assert len(log) == 1
    assert "Numba cannot be imported" in log[0]
    assert "It is broken." in log[0]
