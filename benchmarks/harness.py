"""What every suite shares: a live service, timing, and the rows of the report."""

import io
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson
import psutil

from tests.servers import Running


@dataclass(frozen=True)
class Row:
    """One measurement beside its peer's from the same run. Less is better for both."""

    work: str
    ours: float
    peer: str
    theirs: float
    target: float | None = None
    """The least ratio theirs / ours that meets the goal. It is 1 if `theirs` is a budget."""
    unit: str = "s"
    """s, bytes, or % of a core."""
    plain: float | None = None
    """What a plain install takes, where `ours` is with the extra."""


@dataclass(frozen=True)
class Bench:
    service: Running
    scratch: Path

    def post(self, path, request):
        """Return the body of the reply, which is unzipped but not parsed."""
        body = request if isinstance(request, bytes) else as_json(request)
        response = self.service.client.post(
            path, content=body, headers={"content-type": "application/json"}
        )
        assert response.is_success, response.text
        return response.content

    def store(self, x, y):
        """Upload a table, and return the `dataset` that names it."""
        buffer = io.BytesIO()
        np.save(buffer, np.column_stack([x, y]))
        response = self.service.client.post("/v1/datasets", content=buffer.getvalue())
        assert response.status_code == 201, response.text
        names = [column["name"] for column in response.json()["columns"]]
        return {"id": response.json()["id"], "target": names[-1], "features": names[:-1]}

    def peak_memory(self, work):
        """Return the server's greatest resident size, with its mapped files, during the work."""
        server = psutil.Process(self.service.process.pid)
        with ThreadPoolExecutor(1) as pool:
            peak, running = server.memory_info().rss, pool.submit(work)
            while not running.done():
                peak = max(peak, server.memory_info().rss)
                time.sleep(0.002)
        running.result()
        return peak


def as_json(request):
    return orjson.dumps(request, option=orjson.OPT_SERIALIZE_NUMPY)


def timed(work, repeats=5, budget=1.5):
    """The best time of several calls, fewer if they are slow, and the last result."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return min(times), result


def agree(ours, theirs, tolerance=1e-9):
    """No time is reported for different answers."""
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max())
