import io
import sys
from email.utils import formatdate
from time import time
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

import downslope
from downslope.interface import client as module
from downslope.interface import progress
from tests.jobs.calls import ENDLESS
from tests.oracles import noisy_plane
from tests.servers import free_port
from tests.tables.samples import houses

X, Y = noisy_plane(40, 2)


class Line(httpx.HTTPTransport):
    """A transport that notes each request.

    `faults` are responses to give instead, or errors to raise once the service has answered.
    """

    def __init__(self):
        super().__init__()
        self.sent, self.faults = [], []

    def handle_request(self, request):
        self.sent.append(f"{request.method} {request.url.path.split('/')[2]}")
        fault = self.faults.pop(0) if self.faults else None
        if isinstance(fault, httpx.Response):
            request.read()
            return fault
        response = super().handle_request(request)
        if fault:
            response.close()
            raise fault
        return response


@pytest.fixture
def line():
    return Line()


@pytest.fixture
def remote(serve, line):
    with downslope.Client(
        str(serve(api_keys="key").base_url), api_key="key", transport=line, retries=2
    ) as connected:
        yield connected


@pytest.fixture
def pauses(monkeypatch):
    slept = []
    monkeypatch.setattr(
        module, "time", type("Clock", (), vars(module.time) | {"sleep": slept.append})
    )
    return slept


def held(remote, what):
    return remote._http.get(f"/v1/{what}").json()["items"]


def refusal(call, *data, **fields):
    with pytest.raises(downslope.DownslopeError) as caught:
        call(*data, **fields)
    return caught.value


@pytest.mark.parametrize(
    ("x", "names"),
    [
        (X, None),
        (np.column_stack([np.ones(40), np.arange(40)]), ["id", "Unnamed: 0"]),
        (X, [" padded", "A"]),
        (X, ["y", "weights"]),
        (20200101 + np.arange(40) % 20 + np.arange(40) // 20 * 100, ["date"]),
        (43861 + np.arange(40), ["shipped"]),
    ],
)
def test_large_arrays_give_the_same_answer_and_leave_nothing_behind(
    remote, line, monkeypatch, x, names
):
    fields = {
        "feature_names": names,
        "weights": np.arange(40),
        "predict": x[:2],
        "model": {"degree": 2},
    }
    inline = remote.fit(x, Y, **fields)
    monkeypatch.setattr(module, "BINARY_NUMBERS", 10)
    large = remote.fit(x, Y, **fields)
    assert (large.parameter_names, large.data, large.warnings) == (
        inline.parameter_names,
        inline.data,
        inline.warnings,
    )
    assert large.closed_form.parameters == pytest.approx(inline.closed_form.parameters, rel=1e-12)
    assert large.predictions.closed_form == pytest.approx(inline.predictions.closed_form)
    assert names or line.sent == ["POST fit", "POST datasets", "POST fit", "DELETE datasets"]
    assert held(remote, "datasets") == []


def test_an_upload_is_removed_after_a_refusal_but_kept_if_it_was_asked_for(remote):
    assert "price" in refusal(remote.fit, houses(), "prize").detail
    table = remote.upload(houses(), name="houses")
    assert (
        [item["name"] for item in held(remote, "datasets")]
        == [remote.dataset(table.id).name]
        == ["houses"]
    )
    assert remote.fit(table, "price").cost == pytest.approx(downslope.fit(houses(), "price").cost)
    remote.delete(table)
    assert (
        refusal(remote.fit, table, "price").status
        == refusal(remote.delete, "../jobs").status
        == 404
    )


def test_it_waits_as_retry_after_says_and_then_gives_up(remote, line, pauses):
    line.faults = [
        httpx.Response(503, headers={"Retry-After": after})
        for after in ("7", formatdate(time() + 60))
    ]
    assert remote.fit(houses(), "price").converged
    assert pauses == [7, pytest.approx(60, abs=5)]

    line.faults = [httpx.Response(503, headers={"Retry-After": "1"})] * 3 + [
        httpx.Response(502, text="<html>")
    ]
    assert refusal(remote.fit, X, Y).status == 503
    assert (refusal(remote.fit, X, Y).code, pauses[2:]) == ("unexpected_reply", [1, 1])


def test_a_service_that_is_not_there(pauses):
    with downslope.Client(f"http://127.0.0.1:{free_port()}", retries=2, trust_env=False) as remote:
        assert (refusal(remote.fit, X, Y).code, pauses) == ("unreachable", [0.1, 0.2])


def test_a_job_whose_answer_was_lost_is_made_once_and_predicts_and_draws(remote, line, pauses):
    line.faults = [None, httpx.ReadError("reset")]
    job = remote.submit(houses(), "price", optimizers=[{}, {"method": "adam"}])
    assert line.sent == ["POST datasets", "POST jobs", "POST jobs", "DELETE datasets"]
    assert [item["id"] for item in held(remote, "jobs")] == [job.id]
    result, here = remote.job(job.id).result(), downslope.fit(houses(), "price", predict=houses())
    assert isinstance(result, downslope.CompareResult)
    assert job.predict(houses()).runs[0].optimizer == pytest.approx(here.predictions.optimizer)
    assert result.plot("cost").content.startswith(b"\x89PNG")
    job.delete()
    assert refusal(job.status).status == 404


def test_waiting_shows_a_bar_and_tells_each_way_that_a_job_ends(remote, monkeypatch):
    assert refusal(remote.submit([1, 2, 3], [1e200, -1e200, 1e200]).result).status == 422
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    job = remote.submit(**ENDLESS)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        assert refusal(job.result, timeout=2).code == "timed_out"
    assert "%" in terminal.getvalue()
    job.cancel()
    assert refusal(job.result).code == "cancelled"


def test_waiting_pauses_when_the_service_does_not_wait(monkeypatch):
    now = [0.0]
    asked_at = []

    def sleep(seconds):
        now[0] += seconds

    def answer_at_once(request):
        asked_at.append(now[0])
        assert len(asked_at) < 100
        job = {"id": "a", "kind": "fit", "status": "queued", "attempts": 0, "progress": None}
        times = {"created_at": "2024-01-01T00:00:00Z", "finished_at": None}
        return httpx.Response(200, json=job | times)

    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: now[0], sleep=sleep))
    with downslope.Client(transport=httpx.MockTransport(answer_at_once)) as client:
        assert refusal(client.job("a").result, timeout=1.75).code == "timed_out"
    assert asked_at == [0, 0.5, 1, 1.5, 1.75]
