"""Uploading and fitting a CSV file."""

import time

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from sklearn.linear_model import LinearRegression

import downslope
from benchmarks.harness import Row, agree, timed
from benchmarks.service import fresh

ROWS, FEATURES = 1_000_000, 20
CHUNK_BYTES = 2**20


def write_csv(path, rows):
    """Every number has all its digits, as `DataFrame.to_csv` writes them."""
    random = np.random.default_rng(0)
    x = random.normal(size=(FEATURES, rows))
    y = random.uniform(1, 5, FEATURES) @ x + random.normal(size=rows)
    pyarrow.csv.write_csv(
        pa.table({f"x{index}": column for index, column in enumerate(x, 1)} | {"y": y}), path
    )
    return path


def with_peers(path):
    frame = pd.read_csv(path)
    model = LinearRegression().fit(frame.drop(columns="y"), frame["y"])
    return [model.intercept_, *model.coef_]


def fit(bench, id):
    return orjson.loads(bench.post("/v1/fit", {"dataset": {"id": id, "target": "y"}}))["parameters"]


def upload(bench, path):
    with path.open("rb") as file:
        chunks = iter(lambda: file.read(CHUNK_BYTES), b"")
        headers = {"content-length": str(path.stat().st_size)}
        return (
            bench.service.client.post("/v1/datasets", content=chunks, headers=headers)
            .raise_for_status()
            .json()["id"]
        )


def upload_and_fit(bench, path, pause=0):
    """The table is deleted within the time, as the peers' frame is freed within theirs."""
    id = upload(bench, path)
    time.sleep(pause)
    parameters = fit(bench, id)
    bench.service.client.delete(f"/v1/datasets/{id}").raise_for_status()
    return parameters


def through_endpoint(plain, path):
    with path.open("rb") as file:
        return (
            plain.service.client.post("/v1/upload", files={"file": file}).raise_for_status().json()
        )


def run(bench):
    small, large = (write_csv(bench.scratch / f"{rows}.csv", rows) for rows in (ROWS // 10, ROWS))
    shape, peer = f"{ROWS:,}×{FEATURES}", "`read_csv` and `LinearRegression`"

    tenth, _ = timed(lambda: upload_and_fit(bench, small), budget=3)
    # A table that is opened as soon as it is written is mapped, and so counted, twice.
    memory = bench.peak_memory(lambda: upload_and_fit(bench, large, pause=0.05))
    ours, parameters = timed(lambda: upload_and_fit(bench, large), budget=6)
    theirs, expected = timed(lambda: with_peers(large), budget=6)
    local, result = timed(lambda: downslope.fit(large, "y"), budget=6)
    with fresh(bench, "benchmarks.plain_service") as plain:
        through_endpoint(plain, small)
        endpoint, answered = timed(lambda: through_endpoint(plain, large), budget=6)
    id = upload(bench, large)
    fit(bench, id)
    again, repeated = timed(lambda: fit(bench, id))
    for found in (parameters, repeated, result.parameters, answered):
        agree(found, expected, 1e-6)

    work = f"Upload and fit a {shape} CSV ({large.stat().st_size / 1e6:.0f} MB)"
    yield Row(work, ours, f"a FastAPI endpoint with {peer}", endpoint, 2)
    yield Row("`downslope.fit(path)` on that file", local, peer, theirs, 1)
    yield Row("Fit it again", again, peer, theirs, 20)
    yield Row(
        "Peak memory of the server", memory, "3 × the numbers", 3 * 8 * ROWS * FEATURES, 1, "bytes"
    )
    yield Row(f"Upload and fit {shape}", ours, "10 × the time for a tenth of the rows", 10 * tenth)
